package fuzz

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// call describes one call of an op. Running it makes its inputs anew, so no state passes between runs.
type call struct {
	sig   *op.Signature
	attrs op.Attrs
	args  [][]*input // for each argument of the signature
}

// input is a literal tensor, or the result of another call, which is how resources and variants arise.
type input struct {
	dtype  dense.DType
	shape  []int
	values []any // ints, float64s or strings, repeated to fill the shape; if there are none, seeded noise

	from   *call
	output int // of from, or firstInput
}

// firstInput stands for a call's first input after the call: a variable that has been assigned, say.
const firstInput = -1

func (c *call) inputs() []*input { return slices.Concat(c.args...) }

func (c *call) clone() *call {
	args := xslices.Map(c.args, func(arg []*input) []*input { return xslices.Map(arg, (*input).clone) })
	return &call{c.sig, maps.Clone(c.attrs), args}
}

func (in *input) clone() *input {
	twin := &input{in.dtype, slices.Clone(in.shape), slices.Clone(in.values), nil, in.output}
	if in.from != nil {
		twin.from = in.from.clone()
	}
	return twin
}

// tree returns c and all the calls that it takes inputs from.
func (c *call) tree() []*call {
	calls := []*call{c}
	for _, in := range c.inputs() {
		if in.from != nil {
			calls = append(calls, in.from.tree()...)
		}
	}
	return calls
}

// implied returns the attributes that follow from the inputs.
func (c *call) implied() op.Attrs {
	attrs := op.Attrs{}
	for i, arg := range c.sig.Inputs {
		attrs[arg.NumberAttr] = len(c.args[i])
		attrs[arg.TypeListAttr] = xslices.Map(c.args[i], func(in *input) dense.DType { return in.dtype })
		if len(c.args[i]) > 0 {
			attrs[arg.TypeAttr] = c.args[i][0].dtype
		}
	}
	delete(attrs, "")
	return attrs
}

// maxElements keeps inputs small enough that an op of cubic cost is still quick.
const maxElements = 1 << 14

// tensor makes a literal input, or reports that it is too large.
func (in *input) tensor() (dense.Tensor, bool) {
	n, err := dense.CheckShape(in.dtype, in.shape)
	if err != nil || n > maxElements {
		return dense.Tensor{}, false
	}
	noise, t := rand.New(rand.NewPCG(uint64(n), 0)), dense.New(in.dtype, in.shape...)
	value := func(i int) any {
		switch {
		case len(in.values) > 0:
			return in.values[i%len(in.values)]
		case in.dtype.IsFloat() || in.dtype.IsComplex():
			return 4*noise.Float64() - 2
		}
		return noise.IntN(2)
	}
	switch {
	case in.dtype == dense.String:
		for i := range n {
			dense.Data[string](t)[i] = fmt.Sprint(value(i))
		}
	case in.dtype.IsFloat() || in.dtype.IsComplex():
		dense.Convert(t, numbers[float64](n, value))
	case !in.dtype.IsBoxed():
		dense.Convert(t.Bitcast(in.dtype.Storage(), t.Shape()), numbers[int64](n, value))
	}
	return t, true
}

func numbers[T int64 | float64](n int, value func(int) any) dense.Tensor {
	all := make([]T, n)
	for i := range all {
		switch v := value(i).(type) {
		case int:
			all[i] = T(v)
		case float64:
			all[i] = T(v)
		}
	}
	return dense.Of(all)
}

// trim drops the values that fill no element.
func (c *call) trim() {
	for _, part := range c.tree() {
		for _, in := range part.inputs() {
			if in.values = in.values[:min(len(in.values), max(dense.Count(in.shape), 0))]; in.dtype == dense.String {
				in.values = xslices.Map(in.values, func(v any) any { return fmt.Sprint(v) })
			}
		}
	}
}

// literal describes a tensor that is small and holds numbers or strings.
func literal(t dense.Tensor) *input {
	in := &input{dtype: t.DType(), shape: slices.Clone(t.Shape())}
	for i := range t.Len() {
		if t.DType() == dense.String {
			in.values = append(in.values, dense.Data[string](t)[i])
		} else if t.DType().IsInteger() {
			in.values = append(in.values, t.Int(i))
		}
	}
	return in
}
