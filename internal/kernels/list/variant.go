package list

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// The methods in this file are what AddN and ZerosLike look for in a variant. Like kernels, they may unwind.

// AddVariant adds two lists item by item.
func (l *tensorList) AddVariant(env *op.Env, other any) (any, error) {
	m, ok := other.(*tensorList)
	if !ok || l.dtype != m.dtype || l.length != m.length {
		return nil, status.Invalidf("cannot add a %s and a %v", l, other)
	}
	return &tensorList{l.merge(m.items, (&adder{env: env}).add), l.dtype, merged(l.shape, m.shape), unlimited}, nil
}

// ZerosLike returns a list of the same length, whose items are zeros.
func (l *tensorList) ZerosLike(env *op.Env) (any, error) {
	zeros := &tensorList{items{}.resize(l.length), l.dtype, l.shape, unlimited}
	if l.shape.Known() && l.dtype != dense.Variant {
		return zeros, nil // unset items read as zeros
	}
	var last dense.Tensor
	zeros.items = l.merge(l.items, func(t, _ dense.Tensor) dense.Tensor {
		if !last.Valid() || l.dtype == dense.Variant || !slices.Equal(last.Shape(), t.Shape()) {
			last = zerosLike(env, t)
		}
		return last
	})
	return zeros, nil
}

// AddVariant adds two optionals, of which both or neither have a value.
func (o *optional) AddVariant(env *op.Env, other any) (any, error) {
	p, ok := other.(*optional)
	if !ok || len(o.components) != len(p.components) {
		return nil, status.Invalidf("cannot add %s and %v", o, other)
	}
	sum, a := &optional{make([]dense.Tensor, len(o.components))}, adder{env: env}
	for i, t := range o.components {
		sum.components[i] = a.add(t, p.components[i])
	}
	return sum, nil
}

// ZerosLike returns an optional whose value, if any, is zeros.
func (o *optional) ZerosLike(env *op.Env) (any, error) {
	return &optional{xslices.Map(o.components, func(t dense.Tensor) dense.Tensor { return zerosLike(env, t) })}, nil
}

// adder adds tensors of one shape, and fails the running kernel if it cannot.
type adder struct {
	env  *op.Env
	node *op.Node // for the latest dtype
}

func (a *adder) add(x, y dense.Tensor) dense.Tensor {
	if x.DType() != y.DType() || !slices.Equal(x.Shape(), y.Shape()) {
		op.Failf("cannot add %s and %s", x.Type(), y.Type())
	}
	if a.node == nil || a.node.InTypes[0] != x.DType() {
		a.node = op.Must(op.Bind("AddN", nil, []dense.DType{x.DType(), x.DType()}))
	}
	return op.Must(a.node.Eval(a.env, []dense.Tensor{x, y}))[0]
}

func zerosLike(env *op.Env, t dense.Tensor) dense.Tensor {
	if t.DType() == dense.Variant {
		return op.Must(op.Eval(env, "ZerosLike", nil, t))[0]
	}
	limit.Block(t.Len(), t.DType().Size())
	return dense.New(t.DType(), t.Shape()...)
}
