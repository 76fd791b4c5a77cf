package optimize

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/kernels/elementwise"
	"github.com/runnel-ml/runnel/internal/op"
)

var readsVariable = graph.VariableReads

// pure reports whether n's outputs depend on its inputs alone. The signatures of ops that read files do not say.
func pure(n *node) bool {
	return !n.Sig.Stateful && n.Form() == graph.Plain && n.Def != nil && !n.Is("Placeholder", "ReadFile", "MatchingFiles")
}

// checkedByShape lists ops that refuse an input only for its shape, whatever its dtype. The element-wise ops on floats do
// so too.
var checkedByShape = slices.Concat(views, convolutions, batchNorms, layerOps, batchedProducts, elementwise.Reductions,
	[]string{
		"Const", "Add", "AddV2", "Sub", "Mul", "Neg", "AddN", "Cast", "LogicalNot", "Select", "SelectV2", "_Activation",
		"_Elementwise", "MatMul", "_DenseGroup", "_SeparableConv", "_Attention", "Softmax", "BiasAdd", "BiasAddGrad",
		"Conv2DBackpropInput", "Conv2DBackpropFilter", "DepthwiseConv2dNativeBackpropInput",
		"DepthwiseConv2dNativeBackpropFilter", "FusedBatchNormGradV3", "MaxPool", "MaxPoolGrad", "_ZeroPaddedMaxPool",
		"AvgPool", "AvgPoolGrad", "Transpose", "Split", "Unpack", "Pack", "ConcatV2", "Tile", "Fill", "BroadcastTo", "Pad",
		"Slice", "StridedSlice", "StridedSliceGrad", "ZerosLike",
	})

// infallible reports whether n is pure and sure to succeed, memory allowing, so that it may run at any time.
func (o *optimizer) infallible(n *node) bool {
	onFloats := elementwise.Defined(n.Op) && !slices.ContainsFunc(n.InTypes, dense.DType.IsInteger)
	if !pure(n) || (!onFloats && !n.Is(checkedByShape...)) || o.invalid[n] || (o.Foreign != nil && o.Foreign(n)) {
		return false
	}
	_, final, err := n.InferShapes(n.InFacts())
	return final && err == nil
}

// hasEffects reports whether n must run even if nothing reads its outputs.
func hasEffects(n *node) bool {
	if n.Bodies != nil {
		return slices.ContainsFunc(n.Bodies, func(g *graph.Graph) bool { return len(g.Targets) > 0 })
	}
	return (n.Sig.Stateful || n.Form() != graph.Plain) && n.Op != "VarHandleOp" && !n.Is(readsVariable...)
}

// dropControlEdges leaves the order of g's nodes to say what its control edges said. Only those that can carry
// deadness remain. The first sweep then makes a target of each node with effects.
func dropControlEdges(g *graph.Graph) {
	conditional := g.Conditional()
	for _, n := range g.Nodes {
		n.Control = slices.DeleteFunc(n.Control, func(c *node) bool { return !conditional[c] })
	}
}

// freeze picks the variables that become constants: those whose handles reach nothing but ops that read.
func (o *optimizer) freeze() bool {
	if o.Freeze == nil || o.Disable&Fold != 0 {
		return false
	}
	var read []*op.Variable
	written := map[*op.Variable]bool{}
	note := func(e edge, reads bool) {
		if v := variableOf(e); v != nil && reads {
			read = append(read, v)
		} else if v != nil {
			written[v] = true
		}
	}
	blind := false // whether some handle is made in a way that this analysis cannot follow
	o.graph.Walk(func(g *graph.Graph) {
		for _, n := range g.Nodes {
			blind = blind || n.Op == "VarHandleOp" || (n.Form() != graph.Plain && n.Bodies == nil)
			for _, e := range n.In {
				passed := g == o.graph && e.Node.Op == "Placeholder" && e.DType() == dense.Resource // it may be any variable
				blind = blind || (passed && !n.Is(readsVariable...))
				note(e, n.Is(readsVariable...))
			}
		}
		for _, e := range g.Outputs {
			note(e, false)
		}
	})
	o.frozen = map[*op.Variable]dense.Tensor{}
	for _, v := range read {
		if !blind && !written[v] && !o.frozen[v].Valid() {
			if value, ok := o.Freeze(v); ok {
				o.frozen[v] = value
			}
		}
	}
	return len(o.frozen) > 0
}

// variableOf returns the variable that e is a constant handle of, or nil.
func variableOf(e edge) *op.Variable {
	if t, ok := e.Value(); ok && t.DType() == dense.Resource && t.Len() == 1 {
		v, _ := dense.Data[any](t)[0].(*op.Variable)
		return v
	}
	return nil
}

func resolveHandle(r *rewriter, n *node) []edge {
	if r.Env == nil || op.IsAnonymous(n.Str("shared_name")) {
		return nil
	}
	handle, err := n.Eval(r.Env, nil)
	if err != nil {
		return nil
	}
	return one(r.constant(handle[0]))
}

func readFrozen(r *rewriter, n *node) []edge {
	value := r.frozen[variableOf(n.In[0])]
	if !value.Valid() {
		return nil
	}
	switch {
	case n.Op == "VariableShape":
		return one(r.constant(dense.OfInts(n.OutTypes[0], value.Shape())))
	case n.Op == "VarIsInitializedOp":
		return one(r.constant(dense.Scalar(true)))
	case value.DType() != n.OutTypes[0]:
		return nil
	case n.Op == "ResourceGather" && n.Int("batch_dims") >= 0:
		axis := r.constant(dense.Scalar(int32(n.Int("batch_dims"))))
		return r.emit("GatherV2", n.Only("batch_dims"), r.constant(value), n.In[1], axis)
	case n.Op == "ReadVariableOp":
		return one(r.constant(value))
	}
	return nil
}
