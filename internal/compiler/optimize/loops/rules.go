// Package loops holds the rules that move work and lists out of While loops.
package loops

import (
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
)

type (
	node     = graph.Node
	edge     = graph.Edge
	rewriter = rewrite.Rewriter
)

// The rules. Lists come late, because the other rules recognise a sequence by its list.
var (
	Hoisting = []rewrite.Rule{rewrite.On("hoist-from-loop", hoistFromLoop, rewrite.Whiles...)}
	Lists    = []rewrite.Rule{
		rewrite.On("lists-to-tensors", listsToTensors, rewrite.Whiles...),
		rewrite.On("stack-of-list", stackOfList, "TensorListStack"),
	}
	Splitting = []rewrite.Rule{rewrite.On("split-loop", splitLoop, rewrite.Whiles...)}
)
