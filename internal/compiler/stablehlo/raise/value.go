package raise

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/bytecode"
	"github.com/runnel-ml/runnel/internal/op"
)

// value is a tensor of the module. StableHLO spells out every broadcast, whereas our ops broadcast for themselves, so a
// broadcast is put off until an op needs all the elements.
type value struct {
	edge     edge
	dims     []int
	shape    edge // if set, edge has yet to be broadcast to this
	expanded edge // the result of that, once it has been emitted
}

func whole(e edge) *value { return &value{edge: e, dims: dims(e)} }

func (v *value) deferred() bool { return v.shape.Node != nil }

// spread returns e broadcast to shape, of which sizes are known.
func (b *builder) spread(e, shape edge, sizes []int) *value {
	if e.Shape().Known() && slices.Equal(dims(e), sizes) {
		return whole(e)
	}
	return &value{edge: e, dims: sizes, shape: shape}
}

// blank stands for a result that cannot be computed, in a graph that will not be used.
func (b *builder) blank(t bytecode.Type) *value {
	return whole(b.AddInput("blank", dtypeOf(t), op.Dims(t.Dims...)))
}

// token returns a value that only orders side effects. Before they had a type of their own, those were empty tensors.
func (b *builder) token(t bytecode.Type) *value {
	return whole(b.Const(dense.New(dense.Bool, make([]int, len(t.Dims))...)))
}

func (b *builder) full(v *value) edge {
	if !v.deferred() {
		return v.edge
	}
	if v.expanded.Node == nil {
		if n := dense.Count(v.dims); n >= 0 && n == dense.Count(dims(v.edge)) {
			v.expanded = b.op("Reshape", v.edge, v.shape)
		} else {
			v.expanded = b.op("BroadcastTo", v.edge, v.shape)
		}
		assume(v.expanded, v.dims)
	}
	return v.expanded
}

func (b *builder) edges(values []*value) []edge { return xslices.Map(values, b.full) }

func (b *builder) sizeOfValue(v *value, axis int) edge {
	if v.deferred() {
		return b.element(v.shape, axis)
	}
	return b.size(v.edge, axis)
}

// assume adds sizes to what is known of e.
func assume(e edge, sizes []int) {
	shape := op.Dims(sizes...)
	if !shape.Compatible(e.Shape()) {
		invalid("a tensor of shape %s is declared to have shape %s", e.Shape(), shape)
	}
	e.Node.Facts[e.Index].Shape = shape.Merge(e.Shape())
}

// declare checks v against the type that the module gives it, and learns from that.
func (b *builder) declare(v *value, t bytecode.Type) {
	if len(b.missing) > 0 && v.edge.DType() != dtypeOf(t) {
		*v = *b.blank(t)
	}
	switch declared := op.Dims(t.Dims...); {
	case v.edge.DType() != dtypeOf(t) || !declared.Compatible(op.Dims(v.dims...)):
		invalid("it gives %s%s, but declares %s%s", v.edge.DType(), op.Dims(v.dims...), t.DType, declared)
	case b.onElements:
	case v.deferred():
		v.dims = declared.Merge(op.Dims(v.dims...)).Dims
	default:
		assume(v.edge, t.Dims)
		v.dims = dims(v.edge)
	}
}

// broadcast makes axis i of v axis axes[i] of a tensor of the given shape.
func (b *builder) broadcast(v *value, axes []int, shape edge, sizes []int) *value {
	if len(axes) != len(v.dims) || len(others(len(sizes), axes...)) != len(sizes)-len(axes) {
		invalid("cannot broadcast %s along the axes %v of %s", op.Dims(v.dims...), axes, op.Dims(sizes...))
	}
	x := v.edge
	if axes = axes[len(axes)-len(dims(x)):]; len(axes) == 0 {
		return b.spread(x, shape, sizes)
	}
	x = b.transpose(x, ranking(axes))
	first := slices.Min(axes)
	added := others(len(sizes)-first, xslices.Map(axes, func(axis int) int { return axis - first })...)
	if kept, ok := b.keepingAxes(x, added); ok {
		return b.spread(kept, shape, sizes)
	}
	return b.spread(b.expand(x, added...), shape, sizes)
}
