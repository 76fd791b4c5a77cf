package fuse

import (
	"math"

	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

var clamps = []string{"Maximum", "Minimum", "ClipByValue", "Relu", "Relu6", "_Activation"}

// recogniseClamp merges clipping by constants, in any of its spellings, into one activation.
func recogniseClamp(r *rewriter, n *node) []edge {
	x, low, high, ok := clampOf(n)
	if !ok || !rewrite.IsFloat32(n) {
		return nil
	}
	x, low, high = within(r, x, low, high)
	return emitActivation(r, vec.Activation{Kind: vec.KindClamp, Alpha: float32(low), Beta: float32(high)}, x)
}

// clamped returns what e clamps and to which bounds, or e and the infinities.
func clamped(r *rewriter, e edge) (x edge, low, high float64) {
	return within(r, e, math.Inf(-1), math.Inf(1))
}

// within takes into a clamp of e the clamps that compute e and nothing else.
func within(r *rewriter, e edge, low, high float64) (edge, float64, float64) {
	for n := r.Sole(e, clamps...); n != nil; n = r.Sole(e, clamps...) {
		x, innerLow, innerHigh, ok := clampOf(n)
		if !ok || innerLow > high || innerHigh < low {
			break
		}
		e, low, high = x, max(low, innerLow), min(high, innerHigh)
	}
	return e, low, high
}

// clampOf takes apart one of clamps, if its bounds are constant scalars.
func clampOf(n *node) (x edge, low, high float64, ok bool) {
	if a := activationOf(n); n.Is("Relu", "Relu6", "_Activation") {
		return n.In[0], float64(a.Alpha), float64(a.Beta), a.Kind == vec.KindClamp
	}
	bounds := [2]float64{math.Inf(-1), math.Inf(1)}
	for i, e := range n.In[1:] {
		if n.Op == "Minimum" {
			i = 1
		}
		if bounds[i], ok = rewrite.ScalarOf(e); !ok {
			return x, 0, 0, false
		}
	}
	return n.In[0], bounds[0], bounds[1], bounds[0] <= bounds[1]
}
