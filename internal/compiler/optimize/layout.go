package optimize

import (
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/op"
)

// Every tuned kernel wants channels last. An NCHW op becomes an NHWC one between two transposes; the second sinks
// through element-wise ops until it meets the first one of the next layer, and the two cancel.

var toChannelsLast, toChannelsFirst = []int{0, 2, 3, 1}, []int{0, 3, 1, 2}

func channelsFirst(n *node) bool { return n.Str("data_format") == "NCHW" }

// permute reorders a list that has the same number of entries for each axis.
func permute(list, perm []int) []int {
	var result []int
	for _, axis := range perm {
		per := len(list) / len(perm)
		result = append(result, list[axis*per:(axis+1)*per]...)
	}
	return result
}

func runChannelsLast(r *rewriter, n *node) []edge {
	if !isFloat32(n) || !channelsFirst(n) || n.In[0].Shape().Rank() != 4 || n.Bool("is_training") ||
		!r.onlyFirstOutput(n) {
		return nil
	}
	attrs := maps.Clone(n.Attrs)
	attrs["data_format"] = "NHWC"
	for name := range n.Only("strides", "dilations", "ksize", "explicit_paddings") {
		attrs[name] = permute(n.Ints(name), toChannelsLast)
	}
	in := append(one(r.op("Transpose", n.In[0], r.ints(toChannelsLast...))), n.In[1:]...)
	return firstOutput(n, r.op("Transpose", r.emit(n.Op, attrs, in...)[0], r.ints(toChannelsFirst...)))
}

// sinkTranspose applies an element-wise op or a Pad before the transposes to NCHW that feed it.
func sinkTranspose(r *rewriter, n *node) []edge {
	source := func(e edge) *node {
		if t := r.producer(e, "Transpose"); t != nil {
			if perm, _ := permutation(t); slices.Equal(perm, toChannelsFirst) {
				return t
			}
		}
		return nil
	}
	if !slices.ContainsFunc(n.In, func(e edge) bool { return source(e) != nil }) || n.Out(0).Shape().Rank() != 4 ||
		slices.ContainsFunc(n.In, func(e edge) bool { return source(e) == nil && !isConstant(e) }) {
		return nil
	}
	in := slices.Clone(n.In)
	for i, e := range in {
		switch rank := e.Shape().Rank(); {
		case source(e) != nil:
			in[i] = source(e).In[0]
		case n.Op == "Pad":
			in[i] = r.emit("GatherV2", op.Attrs{}, e, r.ints(toChannelsLast...), r.reshape(r.ints(0)))[0]
		case rank > 0:
			full := r.reshape(e, append(slices.Repeat([]int{1}, 4-rank), e.Shape().Dims...)...)
			in[i] = r.op("Transpose", full, r.ints(toChannelsLast...))
		}
	}
	return one(r.op("Transpose", r.again(n, in...)[0], r.ints(toChannelsFirst...)))
}
