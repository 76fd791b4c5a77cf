package fuse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// recogniseAdam makes one pass over memory of Adam's three assignments, as Keras 3 writes them:
//
//	m += (g - m) * a
//	v += (g*g - v) * b
//	w -= m * rate / (sqrt(v) + epsilon)
//
// The first two are put off until the third, so nothing in between may see the moments or fail. The rule has a stage to
// itself, in which the counts of uses are exact.
func recogniseAdam(r *rewriter, n *node) []edge {
	step := r.Sole(n.In[1], "RealDiv")
	if step == nil || !rewrite.IsFloat32(step) || !step.Out(0).Shape().Known() {
		return nil
	}
	top, rate := withScalar(r, step.In[0], "Mul")
	bottom, epsilon := withScalar(r, step.In[1], "Add", "AddV2")
	if top == nil || bottom == nil || bottom.Op != "Sqrt" {
		return nil
	}
	if r.Uses(bottom.In[0]) > 1 {
		return r.Decline("the second moment has other users")
	}
	m, v := movingAverage(r, top), movingAverage(r, bottom.In[0].Node)
	if m == nil || v == nil || !isSquareOf(v.sample, m.sample) || !m.sample.Shape().Equal(step.Out(0).Shape()) {
		return nil
	}
	var variables []*op.Variable
	for _, handle := range []edge{n.In[0], m.handle, v.handle} {
		if !holds(handle, m.sample) || slices.Contains(variables, rewrite.VariableOf(handle)) {
			return r.Decline("the weights and the moments may not be three variables of the gradient's shape")
		}
		variables = append(variables, rewrite.VariableOf(handle))
	}
	for _, between := range r.Visited()[min(r.Position(m.update), r.Position(v.update)):] {
		if !r.Infallible(between) && !accessCannotFail(between) {
			return r.Decline("%s may fail between the updates", between.Name)
		}
	}
	rewrite.Become(m.update, "NoOp", nil)
	rewrite.Become(v.update, "NoOp", nil)
	r.Emit("_ApplyAdam", nil, n.In[0], m.handle, v.handle, rate, m.weight, v.weight, epsilon, m.sample)
	return []edge{}
}

// holds reports whether handle is known to be an initialized variable with the dtype and the shape of like.
func holds(handle, like edge) bool {
	v := rewrite.VariableOf(handle)
	return v != nil && v.Initialized() && v.DType == like.DType() && like.Shape().Known() && v.Shape.Equal(like.Shape())
}

// accessCannotFail reports whether n is a read or an update of a variable that is sure to succeed.
func accessCannotFail(n *node) bool {
	switch n.Op {
	case "ReadVariableOp":
		return holds(n.In[0], n.Out(0))
	case "AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp":
		return holds(n.In[0], n.In[1])
	}
	return n.Is("NoOp", "_ApplyAdam")
}

// withScalar takes apart a commutative op of a tensor and a scalar.
func withScalar(r *rewriter, e edge, ops ...string) (tensor *node, scalar edge) {
	n := r.Sole(e, ops...)
	for i := 0; n != nil && i < 2; i++ {
		if n.In[1-i].Shape().Rank() == 0 && n.In[i].Shape().Rank() > 0 && r.Uses(n.In[i]) <= 1 {
			return n.In[i].Node, n.In[1-i]
		}
	}
	return nil, edge{}
}

func isSquareOf(square, x edge) bool {
	n := square.Node
	return n.Is("Square", "Mul") && n.In[0] == x && n.In[len(n.In)-1] == x
}

// average is the update variable += (sample - variable) * weight.
type average struct {
	update                 *node
	handle, sample, weight edge
}

// movingAverage returns the update that was the last thing to happen to the variable that read reads. From the start of
// that update until now nothing else may have touched the variable, so that the update can be put off until now.
func movingAverage(r *rewriter, read *node) *average {
	if read.Op != "ReadVariableOp" || rewrite.VariableOf(read.In[0]) == nil {
		return nil
	}
	a := &average{handle: read.In[0]}
	isOwn := func(n *node, name string) bool {
		return n.Op == name && rewrite.VariableOf(n.In[0]) == rewrite.VariableOf(a.handle)
	}
	var difference *node
	for _, n := range slices.Backward(r.Visited()) {
		switch {
		case n == read || !rewrite.MayTouch(n, a.handle):
		case a.update == nil:
			if !isOwn(n, "AssignAddVariableOp") || r.Position(n) > r.Position(read) {
				return nil
			}
			if difference, a.weight = withScalar(r, n.In[1], "Mul"); difference == nil || difference.Op != "Sub" {
				return nil
			}
			a.update, a.sample = n, difference.In[0]
		case isOwn(n, "ReadVariableOp") && n == difference.In[1].Node:
			return a
		default:
			return nil
		}
	}
	return nil
}
