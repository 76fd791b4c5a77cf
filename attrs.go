package runnel

import (
	"context"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/bridge"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Attrs holds an op's attributes by name. A value is one of the following, or a slice of one:
//
//	int, float32, bool, string    other widths of number are converted
//	DType
//	Shape
//	*Tensor
//	*Function or FunctionName
type Attrs map[string]any

// FunctionName is an attribute that names a function of the runtime's library.
type FunctionName string

func (a Attrs) internal(ctx context.Context) (converted op.Attrs, err error) {
	if len(a) == 0 {
		return nil, nil
	}
	converted = make(op.Attrs, len(a))
	hostValue := func(t *Tensor) dense.Tensor {
		value, failure := t.handle().Host(ctx)
		if err == nil {
			err = failure
		}
		return value
	}
	for name, value := range a {
		switch v := value.(type) {
		case DType:
			value = dense.DType(v)
		case []DType:
			value = xslices.Map(v, func(d DType) dense.DType { return dense.DType(d) })
		case Shape:
			value = v.internal()
		case []Shape:
			value = xslices.Map(v, Shape.internal)
		case *Tensor:
			value = hostValue(v)
		case []*Tensor:
			value = xslices.Map(v, hostValue)
		case *Function:
			value = v.attr()
		case []*Function:
			value = xslices.Map(v, (*Function).attr)
		case FunctionName:
			value = v.attr()
		case []FunctionName:
			value = xslices.Map(v, FunctionName.attr)
		case nil:
			err = status.Invalidf("attribute %s is nil", name)
		}
		converted[name] = value
	}
	return converted, err
}

func init() {
	bridge.InternalAttrs = func(a map[string]any) (op.Attrs, error) { return Attrs(a).internal(context.Background()) }
	bridge.PublicAttrs = func(a op.Attrs) map[string]any { return attrsOf(a) }
}

func (n FunctionName) attr() op.Func { return op.Func{Name: string(n)} }

func attrsOf(attrs op.Attrs) Attrs {
	public := make(Attrs, len(attrs))
	for name, value := range attrs {
		public[name] = attrOf(value)
	}
	return public
}

// attrOf returns a copy of a bound attribute.
func attrOf(value any) any {
	switch v := value.(type) {
	case dense.DType:
		return DType(v)
	case []dense.DType:
		return dtypesOf(v)
	case op.Shape:
		return shapeOf(v)
	case []op.Shape:
		return xslices.Map(v, shapeOf)
	case dense.Tensor:
		return lend(v)
	case []dense.Tensor:
		return xslices.Map(v, lend)
	case op.Func:
		if f := eager.FunctionOf(v); f != nil {
			return (*Function)(f)
		}
		return FunctionName(v.Name)
	case []op.Func:
		if !slices.ContainsFunc(v, func(f op.Func) bool { return eager.FunctionOf(f) == nil }) {
			return xslices.Map(v, func(f op.Func) *Function { return (*Function)(eager.FunctionOf(f)) })
		}
		return xslices.Map(v, func(f op.Func) FunctionName { return FunctionName(f.Name) })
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

func dtypesOf(list []dense.DType) []DType {
	return xslices.Map(list, func(d dense.DType) DType { return DType(d) })
}
