// Package attrconv converts attributes between the types that the root package lists and the runtime's own.
package attrconv

import (
	"cmp"
	"context"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Types names the root package's types, which this package cannot import. Tensor and Function must be defined as
// tensor.Handle and eager.Function.
type Types[DType ~uint8, Shape ~[]int, Tensor, Function any, Name ~string] struct{}

// Internal converts public attributes, and waits for any tensors among them.
func (Types[DType, Shape, Tensor, Function, Name]) Internal(
	ctx context.Context, a map[string]any,
) (converted op.Attrs, err error) {
	if len(a) == 0 {
		return nil, nil
	}
	converted = make(op.Attrs, len(a))
	hostValue := func(t *Tensor) dense.Tensor {
		value, failure := (*tensor.Handle)(unsafe.Pointer(t)).Host(ctx)
		err = cmp.Or(err, failure)
		return value
	}
	for name, value := range a {
		switch v := value.(type) {
		case DType:
			value = dense.DType(v)
		case []DType:
			value = xslices.Map(v, func(d DType) dense.DType { return dense.DType(d) })
		case Shape:
			value = InternalShape(v)
		case []Shape:
			value = xslices.Map(v, InternalShape)
		case *Tensor:
			value = hostValue(v)
		case []*Tensor:
			value = xslices.Map(v, hostValue)
		case *Function:
			value = functionAttr(v)
		case []*Function:
			value = xslices.Map(v, functionAttr)
		case Name:
			value = nameAttr(v)
		case []Name:
			value = xslices.Map(v, nameAttr)
		case nil:
			err = status.Invalidf("attribute %s is nil", name)
		}
		converted[name] = value
	}
	return converted, err
}

// Public returns a copy of bound attributes, in the public types.
func (t Types[_, _, _, _, _]) Public(attrs op.Attrs) map[string]any {
	public := make(map[string]any, len(attrs))
	for name, value := range attrs {
		public[name] = t.public(value)
	}
	return public
}

func (Types[DType, Shape, Tensor, Function, Name]) public(value any) any {
	lend := func(t dense.Tensor) *Tensor { return (*Tensor)(unsafe.Pointer(tensor.Wrap(t.Retain()))) }
	function := func(f op.Func) *Function { return (*Function)(unsafe.Pointer(eager.FunctionOf(f))) }
	switch v := value.(type) {
	case dense.DType:
		return DType(v)
	case []dense.DType:
		return xslices.Map(v, func(d dense.DType) DType { return DType(d) })
	case op.Shape:
		return PublicShape[Shape](v)
	case []op.Shape:
		return xslices.Map(v, PublicShape[Shape])
	case dense.Tensor:
		return lend(v)
	case []dense.Tensor:
		return xslices.Map(v, lend)
	case op.Func:
		if f := function(v); f != nil {
			return f
		}
		return Name(v.Name)
	case []op.Func:
		if !slices.ContainsFunc(v, func(f op.Func) bool { return eager.FunctionOf(f) == nil }) {
			return xslices.Map(v, function)
		}
		return xslices.Map(v, func(f op.Func) Name { return Name(f.Name) })
	case []int:
		return slices.Clone(v)
	case []float32:
		return slices.Clone(v)
	case []bool:
		return slices.Clone(v)
	case []string:
		return slices.Clone(v)
	}
	return value
}

// InternalShape converts a public shape, which is nil if its rank is open.
func InternalShape[Shape ~[]int](s Shape) op.Shape {
	return op.Shape{Ranked: s != nil, Dims: slices.Clone([]int(s))}
}

// PublicShape undoes InternalShape.
func PublicShape[Shape ~[]int](s op.Shape) Shape {
	if !s.Ranked {
		return nil
	}
	return append(Shape{}, s.Dims...)
}

func functionAttr[Function any](f *Function) op.Func {
	if f == nil {
		return op.Func{}
	}
	return (*eager.Function)(unsafe.Pointer(f)).Attr()
}

func nameAttr[Name ~string](name Name) op.Func { return op.Func{Name: string(name)} }
