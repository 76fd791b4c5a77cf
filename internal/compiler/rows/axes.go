package rows

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
)

// lost is where an axis goes if the op works across it.
const lost = -1

// follow is the rule for an op that carries some axes of its data to its outputs, and treats the places along them
// alike and apart. To says where an axis of one of the data goes. The other inputs must be shared.
func (p *Proof) follow(n *graph.Node, data []graph.Edge, to func(input, axis int) int) Value {
	var out Value
	for i, e := range data {
		v := p.Of(e)
		if v.Kind == Shared {
			continue
		}
		if v.Kind != Apart || v.Axis >= e.Shape().Rank() || e.DType() == dense.Variant {
			return mixed
		}
		if v.Axis = to(i, v.Axis); v.Axis < 0 || out.Kind == Apart && (v.Axis != out.Axis || v.tiles != out.tiles) {
			return mixed
		}
		if out.Kind == Shared || !out.block.exact {
			out = v
		}
	}
	others := 0 // that are not shared; counted, since an edge may be both data and not
	for _, e := range n.In {
		if p.Of(e).Kind != Shared {
			others++
		}
	}
	for i, e := range data {
		if p.Of(e).Kind != Shared {
			others--
		} else if !p.alike(e, out.Axis, func(axis int) int { return to(i, axis) }) {
			return mixed
		}
	}
	if others > 0 || out.Kind != Apart {
		return mixed
	}
	return out
}

// alike reports whether a shared tensor gives all rows the same: whichever of its axes goes to theirs has one place.
func (p *Proof) alike(e graph.Edge, rowAxis int, to func(axis int) int) bool {
	for axis, d := range e.Shape().Dims {
		if to(axis) == rowAxis && d != 1 && (!p.Fixed || p.Of(e).drawn) {
			return false
		}
	}
	return e.Shape().Ranked
}

func same(_, axis int) int { return axis }

// keep leaves the axes in place that the op does not work across.
func keep(kept func(axis int) bool) func(input, axis int) int {
	return func(_, axis int) int {
		if kept(axis) {
			return axis
		}
		return lost
	}
}

// remove takes axes out.
func remove(axes ...int) func(input, axis int) int {
	return func(_, axis int) int {
		if slices.Contains(axes, axis) {
			return lost
		}
		to := axis
		for earlier := range axis {
			if slices.Contains(axes, earlier) {
				to--
			}
		}
		return to
	}
}

// insert makes room for an axis.
func insert(at int) func(input, axis int) int {
	return func(_, axis int) int {
		if axis >= at {
			return axis + 1
		}
		return axis
	}
}

func rank(e graph.Edge) int { return e.Shape().Rank() }

// positive returns axes counted from the first of rank.
func positive(rank int, axes ...int) []int {
	axes = slices.Clone(axes)
	for i, axis := range axes {
		if axis < 0 {
			axes[i] += rank
		}
	}
	return axes
}

// axesOf returns the axes that a constant names.
func axesOf(e graph.Edge, rank int) ([]int, bool) {
	t, ok := e.Value()
	if !ok {
		return nil, false
	}
	return positive(rank, t.Ints()...), true
}
