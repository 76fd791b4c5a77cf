package fuse

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/kernels/weights"
	"github.com/runnel-ml/runnel/internal/op"
)

// A large frozen variable that only layers read becomes a weights.Matrix, so that the model holds one copy of it. That
// is the last step of General, since from then on no rule can see its elements.

// takesWeights reports whether input i of n is a matrix that its kernel reads through package weights.
func takesWeights(n *node, i int) bool {
	switch n.Op {
	case "_Dense":
		return i == 1 && !n.Bool("transpose_b")
	case "_Conv":
		return i == 1
	case "_SeparableConv":
		depthwise := 1
		if n.Bool("expand") {
			depthwise = 3
		}
		return i%2 == 1 && i != depthwise && i < 2*len(fused.EpiloguesOf(n.Node))
	}
	return false
}

// isWeights reports whether e is the same in every run.
func isWeights(e edge) bool { return rewrite.IsConstant(e) || e.Node.Op == weights.ReadOp }

// exactAttr is on the read of adopted weights if countsExactly held of them.
const exactAttr = "_counts_exactly"

// AdoptWeights takes over the memory of the frozen variables that it can.
func AdoptWeights(o *rewrite.Engine, frozen map[*op.Variable]dense.Tensor) {
	columns := weightColumns(o, frozen)
	matrices, exact := map[unsafe.Pointer]*weights.Matrix{}, map[unsafe.Pointer]bool{}
	for v, value := range frozen {
		cols := columns[value.Memory()]
		if cols <= 1 {
			continue
		}
		exact[value.Memory()] = countsExactly(dense.Data[float32](value), cols, false)
		m, _ := v.Cede(value, func(old op.Replica) op.Replica {
			if m, ok := old.(*weights.Matrix); ok && m.Cols() == cols {
				return m
			} else if old != nil {
				return nil
			}
			return weights.New(value, cols)
		}).(*weights.Matrix)
		matrices[value.Memory()] = m
	}
	var handles []*node
	for _, n := range o.Graph.Nodes {
		value := n.Tensor("value")
		if m := matrices[value.Memory()]; m != nil {
			handle := graph.NewConst(n.Name, dense.Box(dense.Resource, m))
			attrs := op.Attrs{"shape": value.Shape(), exactAttr: exact[value.Memory()]}
			read := op.Must(graph.NewNode(n.Name, weights.ReadOp, attrs, handle.Out(0)))
			n.Node, n.In, n.Facts[0] = read.Node, read.In, op.Fact{Shape: op.Dims(value.Shape()...)}
			handles = append(handles, handle)
		}
	}
	o.Graph.Nodes = append(handles, o.Graph.Nodes...)
}

// weightColumns returns the width of each large matrix, by its memory, if the graph refers to that memory only as the
// weights of layers, whole and with that one width. For any other memory it has a negative number or nothing.
func weightColumns(o *rewrite.Engine, frozen map[*op.Variable]dense.Tensor) map[unsafe.Pointer]int {
	columns, sizes := map[unsafe.Pointer]int{}, map[unsafe.Pointer]int{}
	for _, value := range frozen {
		if value.DType() == dense.Float32 { // a Bitcast of any other would share its memory
			sizes[value.Memory()] = value.Len()
		}
	}
	note := func(t dense.Tensor, asWeights bool) {
		memory := t.Memory()
		if !asWeights || t.DType() != dense.Float32 || t.Len() < largeWeights || t.Len() != sizes[memory] ||
			t.Rank() < 2 || columns[memory] != 0 && columns[memory] != t.Dim(-1) {
			columns[memory] = -1
		} else {
			columns[memory] = t.Dim(-1)
		}
	}
	o.Graph.Walk(func(g *graph.Graph) {
		for _, n := range g.Nodes {
			for i, e := range n.In {
				// Loops are left alone, because the kernels that replace them keep weights in forms of their own.
				note(e.Fact().Value, g == o.Graph && e.Node.Op == "Const" && takesWeights(n, i) && !o.Foreign(n))
			}
			for _, attr := range n.Attrs {
				if t, ok := attr.(dense.Tensor); ok && n.Op != "Const" {
					note(t, false)
				}
			}
		}
		for _, e := range g.Outputs {
			note(e.Fact().Value, false)
		}
	})
	return columns
}

// RestoreWeights gives the elements of adopted weights to a node that a later rule has made to read them.
func RestoreWeights(r *rewriter, n *node) {
	for i, e := range n.In {
		if e.Node.Op == weights.ReadOp && !takesWeights(n, i) {
			m := op.Must(op.Unbox[*weights.Matrix](e.Node.In[0].Fact().Value, "handle of weights"))
			n.In[i] = r.Constant(m.Plain().Reshape(e.Shape().Dims))
		}
	}
}
