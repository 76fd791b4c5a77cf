package graph

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// Inferred returns the outputs of a pure node if [Node.Infer] has worked them all out, as it can a shape, or else nil.
func (n *Node) Inferred() []dense.Tensor {
	if len(n.In) == 0 || len(n.Facts) == 0 || slices.ContainsFunc(n.Facts, isOpen) || !n.Pure() {
		return nil
	}
	return xslices.Map(n.Facts, func(f op.Fact) dense.Tensor { return f.Value })
}

func isOpen(f op.Fact) bool { return !f.Value.Valid() }

// Foldable reports whether n can be run ahead of time: it is pure, and takes constants and gives what a Const can hold.
// Whether that is worth its time and memory is for the caller to say.
func (n *Node) Foldable() bool {
	return len(n.In) > 0 && len(n.OutTypes) > 0 &&
		!slices.ContainsFunc(n.In, func(e Edge) bool { return isOpen(e.Fact()) }) && n.Pure() && n.Def.Kernel != nil &&
		!slices.Contains(n.InTypes, dense.Resource) && !slices.Contains(n.OutTypes, dense.Variant)
}

// Fold runs a Foldable node, in env if that is not nil. It returns nil if the node fails, as it will again when it runs.
func (n *Node) Fold(env *op.Env) []dense.Tensor {
	outputs, err := n.Eval(env, xslices.Map(n.In, func(e Edge) dense.Tensor { return e.Fact().Value }))
	if err != nil {
		return nil
	}
	return outputs
}

// FoldSmall returns the outputs of n if they are known to have at most the given number of elements each, and are
// inferred or follow from constants that are as small. Otherwise it returns nil.
func (n *Node) FoldSmall(elements int) []dense.Tensor {
	large := func(f op.Fact) bool {
		count, err := dense.CheckShape(dense.Bool, f.Shape.Dims)
		return !f.Shape.Known() || err != nil || count > elements
	}
	if slices.ContainsFunc(n.Facts, large) {
		return nil
	}
	if outputs := n.Inferred(); outputs != nil || !n.Foldable() || slices.ContainsFunc(n.InFacts(), large) {
		return outputs
	}
	return n.Fold(nil)
}
