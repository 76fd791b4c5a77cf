package plan

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
)

// openInputs picks the inputs whose shapes are not worth a program of their own: the parts of sparse and ragged values,
// whose lengths differ in every call and tell nothing of the shapes that the layers see. They are recognised by reaching
// the results only through ops that count their output from their input's values.
func openInputs(g *graph.Graph) []bool {
	shaping := map[*graph.Node]bool{}
	for _, n := range g.Targets {
		shaping[n] = n.Op != "Assert"
	}
	for _, e := range g.Outputs {
		shaping[e.Node] = true
	}
	for _, n := range slices.Backward(g.Nodes) {
		if shaping[n] && !countsFromValues(n) {
			for _, e := range n.In {
				shaping[e.Node] = true
			}
		}
	}
	return xslices.Map(g.Inputs, func(in *graph.Node) bool { return !shaping[in] })
}

func countsFromValues(n *graph.Node) bool {
	return !n.Is("SparseSoftmaxCrossEntropyWithLogits") && slices.ContainsFunc(
		[]string{"Sparse", "Ragged", "Segment", "Unique", "Where", "StringSplit"},
		func(prefix string) bool { return strings.HasPrefix(n.Op, prefix) })
}
