package raise

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// StableHLO has no mean, no softmax and no reduction that keeps its axes. They are put together again here, in the
// forms that TensorFlow writes, so that the optimizer needs to know only those.

// reducedAxes returns the axes that e reduces, if it is the result of one of the given ops.
func reducedAxes(e edge, ops ...string) ([]int, bool) {
	if !e.Node.Is(ops...) {
		return nil, false
	}
	return staticInts(e.Node.In[1])
}

// keepingAxes returns x with new axes of size one, if those are just what a reduction took from it.
func (b *builder) keepingAxes(x edge, added []int) (edge, bool) {
	axes, ok := reducedAxes(x, "Sum", "Mean", "Max", "Min")
	if !ok || x.Node.Bool("keep_dims") || !slices.Equal(axes, added) {
		return x, false
	}
	return b.with(x.Node.Op, op.Attrs{"keep_dims": true}, x.Node.In...), true
}

// arithmetic emits an element-wise op. A constant goes second where the order is free.
func (b *builder) arithmetic(name string, x ...edge) edge {
	if name == "Maximum" || name == "Minimum" {
		if x[0].Node.Op == "Const" {
			x = []edge{x[1], x[0]}
		}
		if name == "Maximum" && len(dims(x[1])) == 0 && always(x[1], math.Inf(-1)) {
			return x[0]
		}
	}
	return b.op(name, x...)
}

// quotient divides floats.
func (b *builder) quotient(x, y edge) edge {
	if axes, ok := reducedAxes(x, "Sum"); ok && !x.DType().IsHalf() && len(dims(y)) == 0 {
		if n := dense.Count(pick(dims(x.Node.In[0]), axes)); n > 0 && always(y, float64(n)) {
			return b.with("Mean", x.Node.Only("keep_dims"), x.Node.In...)
		}
	}
	if x.Node.Op == "Exp" && reducesRows(y, "Sum", x) {
		if shifted := x.Node.In[0].Node; shifted.Op == "Sub" && reducesRows(shifted.In[1], "Max", shifted.In[0]) {
			return b.op("Softmax", shifted.In[0])
		}
	}
	return b.op("RealDiv", x, y)
}

// reducesRows reports whether e is the named reduction of the last axis of x, which it keeps.
func reducesRows(e edge, name string, x edge) bool {
	axes, ok := reducedAxes(e, name)
	return ok && e.Node.In[0] == x && e.Node.Bool("keep_dims") && slices.Equal(axes, []int{len(dims(x)) - 1})
}
