package optimize

import (
	"math"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/vec"
)

// Libraries spell an activation in many ways: GELU alone comes with Erf, Erfc or Tanh, and with its constants in any
// order. So it is recognised by what it computes. A small expression of one tensor and scalar constants is evaluated
// on probes and compared with each known function. Its ops are all continuous, so no difference can hide between probes.

var (
	linearOps    = []string{"Add", "AddV2", "Sub", "Mul", "RealDiv", "Neg"}
	nonlinearOps = []string{
		"Square", "Sigmoid", "Tanh", "Erf", "Erfc", "Relu", "Relu6", "Maximum", "Minimum", "ClipByValue",
	}
	compositeActivations = []string{"swish", "hard_swish", "gelu", "gelu_tanh"}
)

const maxActivationOps = 12

var probes = sync.OnceValue(func() []float32 {
	var x []float32
	for v := float32(-8); v <= 8; v += 0.125 {
		x = append(x, v)
	}
	for v := float32(1e-3); v < 1e12; v *= 3 {
		x = append(x, v, -v)
	}
	return x
})

func recogniseActivation(r *rewriter, n *node) []edge {
	if !isFloat32(n) {
		return nil
	}
	// The region grows backwards, latest node first; whenever a single edge feeds it, it is a function of that edge.
	var region []*node
	reads := map[edge]int{}
	for next := n; len(region) < maxActivationOps; {
		region = append(region, next)
		for _, e := range next.In {
			if _, scalar := numberOf(e); !scalar {
				reads[e]++
			} else if e.Shape().Rank() > 0 {
				return nil
			}
		}
		var latest edge
		for e := range reads {
			if latest.Node == nil || r.position[e.Node] > r.position[latest.Node] {
				latest = e
			}
		}
		if len(reads) == 1 && reads[latest] > 1 {
			if name := identify(region, latest); name != "" {
				return r.emit("_Activation", op.Attrs{"activation": name}, latest)
			}
		}
		if latest.Node == nil || r.uses[latest] > reads[latest] ||
			(r.producer(latest, linearOps...) == nil && r.producer(latest, nonlinearOps...) == nil) {
			break
		}
		next = latest.Node
		delete(reads, latest)
	}
	return nil
}

// identify returns the name of the activation that region, listed from its output backwards, computes from x.
func identify(region []*node, x edge) string {
	if !slices.ContainsFunc(region, func(n *node) bool { return n.Is(nonlinearOps...) }) {
		return ""
	}
	values := map[edge]dense.Tensor{x: dense.Of(probes())}
	for _, n := range slices.Backward(region) {
		in := make([]dense.Tensor, len(n.In))
		for i, e := range n.In {
			if in[i] = values[e]; !in[i].Valid() {
				in[i] = e.Fact().Value
			}
		}
		out, err := n.Eval(foldEnv, in)
		if err != nil {
			return ""
		}
		values[n.Out(0)] = out[0]
	}
	got, want := dense.Data[float32](values[region[0].Out(0)]), make([]float32, len(probes()))
	for _, name := range compositeActivations {
		op.Must(vec.ParseActivation(name, 0, 0)).Apply(want, probes())
		if slices.EqualFunc(got, want, func(g, w float32) bool { return math.Abs(float64(g-w)) <= 2e-6*(1+math.Abs(float64(w))) }) {
			return name
		}
	}
	return ""
}

// recogniseClamp merges clipping by constants, in any of its spellings, into one activation.
func recogniseClamp(r *rewriter, n *node) []edge {
	x, low, high, ok := clampOf(n)
	if !ok || !isFloat32(n) {
		return nil
	}
	if inner := r.sole(x, "Relu", "Relu6", "_Activation"); inner != nil {
		if a := activationOf(inner); a.Str("activation") == "clamp" && a.Float("alpha") <= high && low <= a.Float("beta") {
			x, low, high = inner.In[0], max(low, a.Float("alpha")), min(high, a.Float("beta"))
		}
	}
	return r.emit("_Activation", op.Attrs{"activation": "clamp", "alpha": low, "beta": high}, x)
}

func clampOf(n *node) (x edge, low, high float32, ok bool) {
	bounds := [2]float64{math.Inf(-1), math.Inf(1)}
	for i, e := range n.In[1:] {
		if n.Op == "Minimum" {
			i = 1
		}
		if bounds[i], ok = numberOf(e); !ok || e.Shape().Rank() > 0 {
			return x, 0, 0, false
		}
	}
	return n.In[0], float32(bounds[0]), float32(bounds[1]), bounds[0] <= bounds[1]
}
