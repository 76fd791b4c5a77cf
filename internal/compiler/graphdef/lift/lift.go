// Package lift turns TensorFlow 1's control flow, made of Enter, Exit, NextIteration, Switch and Merge, into While and If.
package lift

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
)

// ControlFlow returns g with its loops as Whiles and, where they nest, its Switches and Merges as Ifs. It uses g up.
// The nodes of g are in order, but for the edges from NextIteration.
func ControlFlow(g *graph.Graph) (*graph.Graph, error) {
	if slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Is("Enter", "Exit", "NextIteration") }) {
		if err := liftLoops(g); err != nil {
			return nil, err
		}
	}
	return liftBranches(g)
}
