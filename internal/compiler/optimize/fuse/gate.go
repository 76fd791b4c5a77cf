package fuse

import (
	"maps"
	"reflect"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// gateHalves matches a gated activation of the two halves of one tensor's rows.
func gateHalves(r *rewriter, n *node) []edge {
	half := func(e edge) (edge, vec.Kind) {
		if m := r.Sole(e, "Sigmoid", "Tanh", "_Activation"); m != nil {
			return m.In[0], activationOf(m).Kind
		}
		return e, vec.KindNone
	}
	return operands(n, func(a, b edge) []edge {
		var gating vec.Gating
		a, gating.Value = half(a)
		b, gating.Gate = half(b)
		split := r.Sole(a, "Split")
		if split == nil || r.Sole(b, "Split") != split || a == b || len(split.OutTypes) != 2 || !r.Infallible(split) || !gating.Valid() {
			return nil
		}
		if axis, _ := rewrite.NumberOf(split.In[0]); axis != -1 && int(axis) != a.Shape().Rank()-1 {
			return nil
		}
		gating.GateFirst = b.Index == 0
		return r.Emit("_Gate", op.Attrs{"gating": gating}, split.In[1])
	})
}

// gateConvolutions makes one layer of two small convolutions of an image, of which one gates the other.
func gateConvolutions(r *rewriter, n *node) []edge {
	conv := func(e edge) *node {
		if view := r.Sole(e, rewrite.Views...); view != nil && r.Infallible(view) {
			e = view.In[0]
		}
		m := r.Sole(e, "_Conv")
		if m == nil || !r.Infallible(m) || !rewrite.IsConstant(m.In[1]) || m.In[1].Shape().Dims[2] != rewrite.LastDim(m.In[0]) {
			return nil
		}
		if epilogue := fused.EpilogueOf(m.Node); epilogue.Residual || epilogue.Scale != nil || !epilogue.Bias || !rewrite.IsConstant(m.In[2]) {
			return nil
		}
		return m
	}
	return operands(n, func(a, b edge) []edge {
		value, gate := conv(a), conv(b)
		if value == nil || gate == nil || value == gate || value.In[0] != gate.In[0] || !a.Shape().Equal(b.Shape()) ||
			!value.In[1].Shape().Equal(gate.In[1].Shape()) || !value.In[2].Shape().Equal(op.Dims(rewrite.LastDim(value.In[1]))) ||
			!value.In[2].Shape().Equal(gate.In[2].Shape()) {
			return nil
		}
		gating := vec.Gating{Value: fused.EpilogueOf(value.Node).Activation.Kind, Gate: fused.EpilogueOf(gate.Node).Activation.Kind}
		window := []string{"strides", "padding", "explicit_paddings", "dilations"}
		if !gating.Valid() || !reflect.DeepEqual(value.Only(window...), gate.Only(window...)) {
			return nil
		}
		attrs, last := maps.Clone(value.Attrs), r.Constant(dense.Scalar(int32(-1)))
		attrs["epilogue"] = fused.Epilogue{Bias: true}
		both := r.Emit("_Conv", attrs, value.In[0],
			r.Op("ConcatV2", value.In[1], gate.In[1], last), r.Op("ConcatV2", value.In[2], gate.In[2], last))
		return []edge{r.Reshape(r.Emit("_Gate", op.Attrs{"gating": gating}, both...)[0], a.Shape().Dims...)}
	})
}
