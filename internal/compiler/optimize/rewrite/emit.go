package rewrite

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// add puts a new node in the graph, simplifies it, and returns its outputs.
func (r *Rewriter) add(n *node) []edge {
	r.Emitting(r, n)
	n.Device, n.Site, n.Compiled = r.root.Device, r.root.Site, r.root.Compiled
	r.use(n.In...)
	r.visit(n, r.Simplification, true)
	if edges, ok := r.replaced[n]; ok {
		return edges
	}
	return n.Outs()
}

// NewNode returns a node, in no graph yet, that has the name, the device and the site of another. A rule that makes an
// ill-formed op has a bug, which ends the optimization.
func NewNode(like *node, name string, attrs op.Attrs, in ...edge) *node {
	n := op.Must(graph.NewNode(like.Name, name, attrs, in...))
	n.Device, n.Site = like.Device, like.Site
	return n
}

// Become changes the op and the inputs of n in place, for a rule that must edit a node other than its own.
func Become(n *node, name string, attrs op.Attrs, in ...edge) {
	m := NewNode(n, name, attrs, in...)
	n.Node, n.In = m.Node, m.In
}

// Emit adds an op and returns its outputs.
func (r *Rewriter) Emit(name string, attrs op.Attrs, in ...edge) []edge {
	return r.add(NewNode(r.root, name, attrs, in...))
}

// Op emits an op with default attributes and one output.
func (r *Rewriter) Op(name string, in ...edge) edge {
	key := plainOp{name: name}
	if len(in) > len(key.inputs) {
		return r.Emit(name, nil, in...)[0]
	}
	for i, e := range in {
		key.inputs[i] = e.DType()
	}
	if r.plainOps[key] == nil {
		r.plainOps[key] = NewNode(r.root, name, nil, in...).Node
	}
	return r.add(graph.NodeOf(r.root.Name, r.plainOps[key].Twin(), in...))[0]
}

// Again emits the op of n on other inputs of the same dtypes.
func (r *Rewriter) Again(n *node, in ...edge) []edge {
	return r.add(graph.NodeOf(n.Name, n.Node, in...))
}

// Constant emits a constant.
func (r *Rewriter) Constant(t dense.Tensor) edge { return r.add(graph.NewConst(r.root.Name, t))[0] }

// Ints emits a constant int64 vector.
func (r *Rewriter) Ints(values ...int) edge { return r.Constant(dense.OfInts(dense.Int64, values)) }

// Reshape emits a Reshape, unless e has that shape already.
func (r *Rewriter) Reshape(e edge, dims ...int) edge {
	if shape := e.Shape(); shape.Known() && slices.Equal(shape.Dims, dims) {
		return e
	}
	return r.Op("Reshape", e, r.Ints(dims...))
}

// OnlyFirstOutput reports whether nothing reads the other outputs of n.
func (r *Rewriter) OnlyFirstOutput(n *node) bool { return !slices.Contains(r.ReadOutputs(n)[1:], true) }

// FirstOutput returns the replacement for a node of which only the first output is read.
func FirstOutput(n *node, e edge) []edge {
	return append([]edge{e}, make([]edge, len(n.OutTypes)-1)...)
}
