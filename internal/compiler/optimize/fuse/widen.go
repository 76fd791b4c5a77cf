package fuse

import (
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// minWidened is the size of a constant that costs more to convert in every run than the Casts cost as steps.
const minWidened = 512

// Widening returns the stage that writes, as Casts, the conversions that a kernel makes of half-precision operands.
// Those of constants then fold, and the op between them can become a layer.
func Widening() *rewrite.Stage {
	return &rewrite.Stage{Name: "widening", Needs: widensConstant, Rules: []rewrite.Rule{
		rewrite.On("widen-halves", widener{}.widen),
	}}
}

func widensConstant(n *node) bool {
	return n.Def != nil && n.Def.Widen&op.Halves != 0 && slices.ContainsFunc(n.In, func(e edge) bool {
		return e.DType().IsHalf() && e.Fact().Value.Len() >= minWidened
	}) && n.Pure()
}

// A widener holds the wide form of each constant, so that all its readers share one.
type widener map[conversion]dense.Tensor

type conversion struct {
	data     unsafe.Pointer
	n        int
	from, to dense.DType
}

func (w widener) widen(r *rewriter, n *node) []edge {
	if !widensConstant(n) {
		return nil
	}
	wide := n.Widened()
	if wide == nil {
		return nil
	}
	in := make([]edge, len(n.In))
	for i, e := range n.In {
		in[i] = w.cast(r, e, wide.InTypes[i])
	}
	out := slices.Clone(r.Emit(n.Op, wide.Attrs, in...))
	for i, e := range out {
		out[i] = w.cast(r, e, n.OutTypes[i])
	}
	return out
}

func (w widener) cast(r *rewriter, e edge, to dense.DType) edge {
	if e.DType() == to {
		return e
	}
	value, constant := e.Value()
	key := conversion{value.Pointer(), value.Len(), value.DType(), to}
	if known := w[key]; known.Valid() {
		return r.Constant(known.Reshape(value.Shape()))
	}
	e = r.Emit("Cast", op.Attrs{"DstT": to}, e)[0]
	if constant {
		w[key] = e.Fact().Value
	}
	return e
}
