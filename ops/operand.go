// Package ops has the common ops, in the form that Go code reads best. Package ops/raw has all the others.
//
// Every op takes a scope first, and returns only tensors: a failure poisons them, and whatever is computed from them.
// An [Operand] may be a tensor, a variable or a Go number. Element-wise ops broadcast as NumPy's do, and a negative
// axis counts from the end.
//
//	y := ops.Relu(s, ops.Add(s, ops.MatMul(s, x, w), 0.5))
package ops

import (
	"math"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Operand is an input of an op. A variable is read when the op is issued. A number takes the dtype of the operand
// beside it. It may be rounded to a float's precision, but poisons the result if it is out of the dtype's range or
// would round to zero. A float may stand beside an integer only if it is whole and that is an int32 or int64, and never
// in [Div]. Tensors are never converted: use [Cast].
type Operand interface {
	*runnel.Tensor | *runnel.Variable | int | int32 | int64 | float32 | float64 | complex128 | bool
}

// operand is an Operand whose Go type has been examined.
type operand struct {
	tensor   *tensor.Handle
	variable *eager.Variable
	kind     kind

	// A number has the dtype of its Go type, and is in integer if it is one or a bool.
	numberType dense.DType
	integer    int64
	real, imag float64
}

type kind uint8

const (
	isTensor kind = iota
	isVariable
	isNumber
)

func examine[A Operand](a A) operand {
	switch v := any(&a).(type) { // a number itself in an interface would be allocated
	case **runnel.Tensor:
		return operand{tensor: (*tensor.Handle)(*v)}
	case **runnel.Variable:
		return operand{variable: (*eager.Variable)(*v), kind: isVariable}
	case *int:
		return operand{kind: isNumber, numberType: dense.Int64, integer: int64(*v)}
	case *int32:
		return operand{kind: isNumber, numberType: dense.Int32, integer: int64(*v)}
	case *int64:
		return operand{kind: isNumber, numberType: dense.Int64, integer: *v}
	case *float32:
		return operand{kind: isNumber, numberType: dense.Float32, real: float64(*v)}
	case *float64:
		return operand{kind: isNumber, numberType: dense.Float64, real: *v}
	case *complex128:
		return operand{kind: isNumber, numberType: dense.Complex128, real: real(*v), imag: imag(*v)}
	}
	x := operand{kind: isNumber, numberType: dense.Bool}
	if *any(&a).(*bool) {
		x.integer = 1
	}
	return x
}

// number returns a number as a scalar of its own dtype.
func (x *operand) number() dense.Tensor {
	switch {
	case x.numberType.IsComplex():
		return dense.Scalar(complex(x.real, x.imag))
	case x.numberType.IsFloat():
		return dense.Scalar(x.real).As(x.numberType)
	}
	return dense.Scalar(x.integer).As(x.numberType)
}

func (x *operand) dtype() dense.DType {
	switch x.kind {
	case isVariable:
		return x.variable.DType()
	case isNumber:
		return x.numberType
	}
	return x.tensor.DType()
}

// resolve returns the operand as a tensor. A number becomes one of the given dtype, if that is valid.
func (x *operand) resolve(s *eager.Scope, dtype dense.DType) *tensor.Handle {
	switch {
	case x.kind == isTensor:
		return x.tensor
	case x.kind == isVariable:
		x.tensor = x.variable.Read(s)
		return x.tensor
	case !dtype.Valid():
		dtype = x.numberType
	}
	if h := x.quickly(dtype); h != nil {
		return h
	}
	return convert(x.number(), dtype)
}

// quickly is convert for the common dtypes, where the number plainly fits, and otherwise returns nil.
func (x *operand) quickly(dtype dense.DType) *tensor.Handle {
	const exact = 1 << 24 // in a float32
	value := x.real
	if x.numberType.IsInteger() && -exact <= x.integer && x.integer <= exact {
		value = float64(x.integer)
	} else if !x.numberType.IsFloat() {
		return nil
	}
	switch size := math.Abs(value); {
	case dtype == dense.Float32 && (size == 0 || math.SmallestNonzeroFloat32 <= size && size <= math.MaxFloat32):
		return tensor.Number(dtype, float32(value))
	case dtype == dense.Float64:
		return tensor.Number(dtype, value)
	case dtype == dense.Int32 && x.numberType.IsInteger():
		return tensor.Number(dtype, int32(x.integer))
	case dtype == dense.Int64 && x.numberType.IsInteger():
		return tensor.Number(dtype, x.integer)
	}
	return nil
}

// done lets go of a value that was read, so that the variable's next update need not copy it.
func (x *operand) done() {
	if x.kind == isVariable {
		x.tensor.Release()
	}
}

// convert returns a number as a constant of another dtype, or a failure if that would make it a different number.
func convert(number dense.Tensor, dtype dense.DType) *tensor.Handle {
	from := number.DType()
	switch {
	case from == dtype:
		return tensor.Literal(number)
	case !dtype.Valid() || dtype.IsBoxed() || dtype == dense.Bool || from == dense.Bool:
	case from.IsComplex() && !dtype.IsComplex():
	case dtype.IsFloat() || dtype.IsComplex():
		if converted := number.As(dtype); onlyRounded(number, converted) {
			return tensor.Literal(converted)
		}
	case from.IsFloat() && dtype != dense.Int32 && dtype != dense.Int64: // the result could well wrap around
		return tensor.Failed(dtype, floatBesideInteger(number, dtype))
	default:
		if converted := number.As(dtype); converted.Float(0) == number.Float(0) {
			return tensor.Literal(converted)
		}
	}
	return tensor.Failed(dtype, status.Invalidf("the number %s is not a value of %s", number, dtype))
}

func floatBesideInteger(number dense.Tensor, dtype dense.DType) error {
	return status.Invalidf(
		"the number %s is a float, but the operand beside it is %s: Cast that, or write an integer", number, dtype)
}

// onlyRounded reports whether a conversion made no part of a number infinite or zero.
func onlyRounded(number, converted dense.Tensor) bool {
	kept := func(a, b float64) bool { return math.IsInf(a, 0) == math.IsInf(b, 0) && (a == 0) == (b == 0) }
	if !converted.DType().IsComplex() {
		return kept(number.Float(0), converted.Float(0))
	}
	widen := func(t dense.Tensor) complex128 { return dense.Data[complex128](t.As(dense.Complex128))[0] }
	a, b := widen(number), widen(converted)
	return kept(real(a), real(b)) && kept(imag(a), imag(b))
}

// commonType returns the dtype that numbers take: that of the first tensor or variable, or else the widest kind.
func commonType(operands []operand) (dtype dense.DType) {
	for i := range operands {
		switch d := operands[i].dtype(); {
		case operands[i].kind != isNumber:
			return d
		case i == 0 || d.IsComplex() || d.IsFloat() && dtype.IsInteger():
			dtype = d
		}
	}
	return dtype
}

// apply issues an op with one output. Its inputs are those in before, the operands, and those in after.
func apply(
	s *runnel.Scope, o *eager.Op, before *runnel.Tensor, operands []operand, after ...*runnel.Tensor,
) *runnel.Tensor {
	scope, dtype := (*eager.Scope)(s), commonType(operands)
	in := make([]*tensor.Handle, 0, 4)
	if before != nil {
		in = append(in, (*tensor.Handle)(before))
	}
	for i := range operands {
		in = append(in, operands[i].resolve(scope, dtype))
	}
	out := scope.One(o, append(in, tensor.Cast[tensor.Handle](after)...)...)
	for i := range operands {
		operands[i].done()
	}
	return (*runnel.Tensor)(out)
}

// issue is apply for tensors alone.
func issue(s *runnel.Scope, o *eager.Op, in ...*runnel.Tensor) *runnel.Tensor {
	return (*runnel.Tensor)((*eager.Scope)(s).One(o, tensor.Cast[tensor.Handle](in)...))
}

// issueMany is issue for an op with n outputs.
func issueMany(s *runnel.Scope, o *eager.Op, n int, in ...*runnel.Tensor) []*runnel.Tensor {
	n = eager.ListLength(n)
	out, err := (*eager.Scope)(s).Run(o, make([]*tensor.Handle, 0, n), tensor.Cast[tensor.Handle](in)...)
	for len(out) < n {
		out = append(out, tensor.Failed(dense.Invalid, err))
	}
	return tensor.Cast[runnel.Tensor](out)
}

// unary issues an op on an operand and any further tensors.
func unary[A Operand](s *runnel.Scope, o *eager.Op, x A, after ...*runnel.Tensor) *runnel.Tensor {
	if t, ok := any(&x).(**runnel.Tensor); ok {
		return issue(s, o, append(append(make([]*runnel.Tensor, 0, 3), *t), after...)...)
	}
	return apply(s, o, nil, []operand{examine(x)}, after...)
}

func binary[A, B Operand](s *runnel.Scope, o *eager.Op, a A, b B) *runnel.Tensor {
	if x, ok := any(&a).(**runnel.Tensor); ok {
		if y, ok := any(&b).(**runnel.Tensor); ok {
			return issue(s, o, *x, *y)
		}
	}
	return apply(s, o, nil, []operand{examine(a), examine(b)})
}

// tensorOf returns an operand as a tensor that may be used more than once.
func tensorOf[A Operand](s *runnel.Scope, x A) *runnel.Tensor {
	if t, ok := any(&x).(**runnel.Tensor); ok {
		return *t
	}
	examined := examine(x)
	return (*runnel.Tensor)(examined.resolve((*eager.Scope)(s), dense.Invalid))
}

// rankOf waits only if the rank is not known yet, which under a trace it may never be.
func rankOf[A Operand](x A) int {
	switch v := any(x).(type) {
	case *runnel.Tensor:
		if rank := (*tensor.Handle)(v).Rank(); rank != op.Unknown {
			return rank
		}
		return v.Shape().Rank()
	case *runnel.Variable:
		return (*eager.Variable)(v).Shape().Rank()
	}
	return 0
}

func dtypeOf[A Operand](x A) dense.DType {
	if t, ok := any(x).(*runnel.Tensor); ok {
		return (*tensor.Handle)(t).DType()
	}
	examined := examine(x)
	return examined.dtype()
}

// with returns an op whose attributes vary from call to call.
func with(name string, attrs op.Attrs) *eager.Op { return &eager.Op{Name: name, Attrs: attrs} }

// ints returns a constant vector of sizes or axes.
func ints(values ...int) *runnel.Tensor { return literal(values, []int{len(values)}) }

// integer is ints for a scalar.
func integer(value int) *runnel.Tensor {
	if int(int32(value)) == value {
		return (*runnel.Tensor)(tensor.Int32(value))
	}
	return literal([]int{value}, nil)
}

func literal(values, shape []int) *runnel.Tensor { return (*runnel.Tensor)(tensor.Ints(values, shape)) }

func invalid(format string, args ...any) *runnel.Tensor {
	return runnel.Poison(status.Invalidf(format, args...))
}
