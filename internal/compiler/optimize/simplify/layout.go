package simplify

import (
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// Every tuned kernel wants channels last. An NCHW op becomes an NHWC one between two transposes; the second sinks
// through element-wise ops until it meets the first one of the next layer, and the two cancel.

var toChannelsLast, toChannelsFirst = []int{0, 2, 3, 1}, []int{0, 3, 1, 2}

// ChannelsFirst reports whether n is an NCHW op.
func ChannelsFirst(n *node) bool { return n.Str("data_format") == "NCHW" }

func runChannelsLast(r *rewriter, n *node) []edge {
	if !rewrite.IsFloat32(n) || !ChannelsFirst(n) || n.In[0].Shape().Rank() != 4 || n.Bool("is_training") ||
		!r.OnlyFirstOutput(n) {
		return nil
	}
	attrs := maps.Clone(n.Attrs)
	attrs["data_format"] = "NHWC"
	for name := range n.Only("strides", "dilations", "ksize", "explicit_paddings") {
		attrs[name] = rewrite.Permute(n.Ints(name), toChannelsLast)
	}
	in := append([]edge{r.Op("Transpose", n.In[0], r.Ints(toChannelsLast...))}, n.In[1:]...)
	return rewrite.FirstOutput(n, r.Op("Transpose", r.Emit(n.Op, attrs, in...)[0], r.Ints(toChannelsFirst...)))
}

// sinkTranspose applies an element-wise op or a Pad before the transposes to NCHW that feed it.
func sinkTranspose(r *rewriter, n *node) []edge {
	source := func(e edge) *node {
		if t := r.Producer(e, "Transpose"); t != nil {
			if perm, _ := rewrite.Permutation(t); slices.Equal(perm, toChannelsFirst) {
				return t
			}
		}
		return nil
	}
	if !slices.ContainsFunc(n.In, func(e edge) bool { return source(e) != nil }) || n.Out(0).Shape().Rank() != 4 ||
		slices.ContainsFunc(n.In, func(e edge) bool { return source(e) == nil && !rewrite.IsConstant(e) }) {
		return nil
	}
	in := slices.Clone(n.In)
	for i, e := range in {
		switch rank := e.Shape().Rank(); {
		case source(e) != nil:
			in[i] = source(e).In[0]
		case n.Op == "Pad":
			in[i] = r.Emit("GatherV2", op.Attrs{}, e, r.Ints(toChannelsLast...), r.Reshape(r.Ints(0)))[0]
		case rank > 0:
			full := r.Reshape(e, append(slices.Repeat([]int{1}, 4-rank), e.Shape().Dims...)...)
			in[i] = r.Op("Transpose", full, r.Ints(toChannelsLast...))
		}
	}
	return []edge{r.Op("Transpose", r.Again(n, in...)[0], r.Ints(toChannelsFirst...))}
}
