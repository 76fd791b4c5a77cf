package simplify

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// Freeze picks the variables that become constants: those whose handles reach nothing but ops that read.
func (f *Folder) Freeze(main *graph.Graph, valueOf func(*op.Variable) (dense.Tensor, bool)) bool {
	var read []*op.Variable
	written := map[*op.Variable]bool{}
	note := func(e edge, reads bool) {
		if v := rewrite.VariableOf(e); v != nil && reads {
			read = append(read, v)
		} else if v != nil {
			written[v] = true
		}
	}
	blind := false // whether some handle is made in a way that this analysis cannot follow
	main.Walk(func(g *graph.Graph) {
		for _, n := range g.Nodes {
			blind = blind || n.Op == "VarHandleOp" || (n.Calls() && n.Bodies == nil)
			for _, e := range n.In {
				passed := g == main && e.Node.Op == "Placeholder" && e.DType() == dense.Resource // it may be any variable
				blind = blind || (passed && n.Effect() != op.Reads)
				note(e, n.Effect() == op.Reads)
			}
		}
		for _, e := range g.Outputs {
			note(e, false)
		}
	})
	f.Frozen = map[*op.Variable]dense.Tensor{}
	for _, v := range read {
		if !blind && !written[v] && !f.Frozen[v].Valid() {
			if value, ok := valueOf(v); ok {
				f.Frozen[v] = value
			}
		}
	}
	return len(f.Frozen) > 0
}

func (f *Folder) resolveHandle(r *rewriter, n *node) []edge {
	if f.Env == nil || op.IsAnonymous(n.Str("shared_name")) {
		return nil
	}
	handle, err := n.Eval(f.Env, nil)
	if err != nil {
		return nil
	}
	return []edge{r.Constant(handle[0])}
}

func (f *Folder) readFrozen(r *rewriter, n *node) []edge {
	value := f.Frozen[rewrite.VariableOf(n.In[0])]
	if !value.Valid() {
		return nil
	}
	switch {
	case n.Op == "VariableShape":
		return []edge{r.Constant(dense.OfInts(n.OutTypes[0], value.Shape()))}
	case n.Op == "VarIsInitializedOp":
		return []edge{r.Constant(dense.Scalar(true))}
	case value.DType() != n.OutTypes[0]:
		return nil
	case n.Op == "ResourceGather" && n.Int("batch_dims") >= 0:
		axis := r.Constant(dense.Scalar(int32(n.Int("batch_dims"))))
		return r.Emit("GatherV2", n.Only("batch_dims"), r.Constant(value), n.In[1], axis)
	case n.Op == "ReadVariableOp":
		return []edge{r.Constant(value)}
	}
	return nil
}
