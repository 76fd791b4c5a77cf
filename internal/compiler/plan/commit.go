package plan

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/kernels/elementwise"
)

// A cancelled run leaves all of its updates or none. Up to its commit point it keeps an op.Journal, and is undone if
// it stops. From there on it keeps none, and cannot be stopped. A journal costs a copy of each variable that is updated
// in place, so the commit point is the earliest write after which little but writes is left: in a training step, the
// optimizer's first. It is a matter of speed alone: without one, the whole run is journaled.

const (
	// What follows the commit point may go over this many elements for each that it writes, as an optimizer that is
	// spelled out in element-wise ops does,
	workPerWrite = 16
	// and over this many more, for metrics.
	spareWork = 1 << 22
)

// commitPoint returns the index of the step from which p is not stopped, or -1.
func commitPoint(p *program, opts *Options) int {
	point, t := -1, tail{opts: opts, credit: spareWork}
	for i, s := range slices.Backward(p.steps) {
		writes := t.writes
		if !t.add(s.node) {
			break
		}
		if t.writes > writes && t.credit >= 0 {
			point = i
		}
	}
	return point
}

// tail weighs the last nodes of a graph.
type tail struct {
	opts   *Options
	writes int
	credit float64 // the work that is still allowed, in elements
}

// add counts a node, and reports whether its work is known to be linear in the size of its tensors.
func (t *tail) add(n *graph.Node) bool {
	size, known := largestTensor(n)
	switch {
	case t.opts.foreign(n):
		return false
	case n.Is("Const", "Placeholder", "VarHandleOp", "ReadVariableOp", "Identity", "IdentityN", "NoOp"):
	case updatesVariable(n.Op):
		t.writes++
		t.credit += workPerWrite * size
	case known && (elementwise.Defined(n.Op) || n.Is(onePass...)):
		t.credit -= size
	case n.Bodies != nil && (n.Form() == graph.Call || n.Form() == graph.Branch):
		for _, body := range n.Bodies {
			for _, inner := range body.Nodes {
				if !t.add(inner) {
					return false
				}
			}
		}
	default:
		return false
	}
	return true
}

// onePass lists the ops besides the element-wise ones that optimizers and metrics are made of.
var onePass = []string{
	"_Copy", "_Elementwise", "AddN", "All", "Any", "ArgMax", "ExpandDims", "Fill", "GatherV2", "L2Loss", "Max", "Mean",
	"Min", "OneHot", "Pack", "Reshape", "ResourceGather", "Shape", "Size", "Squeeze",
	"StridedSlice", "Sum", "ZerosLike",
}

func updatesVariable(name string) bool {
	return slices.ContainsFunc([]string{"ResourceApply", "ResourceSparseApply", "ResourceScatter", "_Apply"},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) }) ||
		name == "AssignVariableOp" || name == "AssignAddVariableOp" || name == "AssignSubVariableOp"
}

// largestTensor returns the most elements in an input or output of n, and whether all those sizes are known.
func largestTensor(n *graph.Node) (size float64, known bool) {
	known = true
	for _, e := range slices.Concat(n.In, n.Outs()) {
		if shape := e.Shape(); shape.Known() {
			size = max(size, float64(dense.Count(shape.Dims)))
		} else if e.DType() != dense.Resource {
			known = false
		}
	}
	return size, known
}
