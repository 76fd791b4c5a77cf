package optest

import (
	"math/rand/v2"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// Builder is an op.Builder that runs each op at once.
type Builder struct {
	Env  *op.Env
	Blur *rand.Rand // if set, a gradient is told as little of shapes and values as it might be in a graph
}

type value struct {
	dense.Tensor
	known op.Fact
}

func (v value) Shape() op.Shape { return v.known.Shape }

// TensorOf returns the contents of a Builder's value.
func TensorOf(v op.Value) dense.Tensor { return v.(value).Tensor }

// Saved returns an input or output of the forward op. A tape drops those that it need not keep; a graph drops none.
func (b Builder) Saved(t dense.Tensor, keep bool) op.Value {
	switch {
	case b.Blur != nil:
		return value{t, Blur(b.Blur, []dense.Tensor{t})[0]}
	case keep:
		return b.Const(t)
	}
	return op.Dropped{Type: t.DType(), Dims: t.Shape()}
}

// Emit implements op.Builder.
func (b Builder) Emit(name string, attrs op.Attrs, inputs ...op.Value) ([]op.Value, error) {
	outputs, err := op.Eval(b.Env, name, attrs, xslices.Map(inputs, TensorOf)...)
	if err != nil {
		return nil, err
	}
	n, err := op.Bind(name, attrs, xslices.Map(inputs, op.Value.DType))
	if err != nil {
		return nil, err
	}
	shapes, _, err := n.InferShapes(xslices.Map(inputs, func(v op.Value) op.Fact { return v.(value).known }))
	if err != nil {
		return nil, err
	}
	values := xslices.Map(outputs, b.Const)
	if b.Blur != nil {
		for i, t := range outputs {
			values[i] = value{t, op.Fact{Shape: shapes[i]}}
		}
	}
	return values, nil
}

// Const implements op.Builder.
func (Builder) Const(t dense.Tensor) op.Value { return value{t, op.FactOf(t)} }

// Constant implements op.Builder.
func (Builder) Constant(v op.Value) (dense.Tensor, bool) {
	t := v.(value).known.Value
	return t, t.Valid()
}
