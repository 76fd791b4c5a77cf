package optimize

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// minAdamWeight is the least weight of a new sample that survives, to four digits, being passed as 1 - weight.
const minAdamWeight = 3e-4

// recogniseAdam makes one pass over memory of Adam's three assignments, as Keras 3 writes them:
//
//	m += (g - m) * a
//	v += (g*g - v) * b
//	w -= m * rate / (sqrt(v) + epsilon)
func recogniseAdam(r *rewriter, n *node) []edge {
	step := r.sole(n.In[1], "RealDiv")
	if step == nil || !isFloat32(step) || !step.Out(0).Shape().Known() {
		return nil
	}
	top, rate := r.withScalar(step.In[0], "Mul")
	bottom, epsilon := r.withScalar(step.In[1], "Add", "AddV2")
	if top == nil || bottom == nil || bottom.Op != "Sqrt" {
		return nil
	}
	if r.uses[bottom.In[0]] > 1 { // the updates are put off until now, so any other user would see the old value
		return r.decline("the second moment has other users")
	}
	m, v := r.movingAverage(top), r.movingAverage(bottom.In[0].Node)
	if m == nil || v == nil || !isSquareOf(v.sample, m.sample) {
		return nil
	}
	for _, shape := range []edge{m.read, v.read, m.sample} {
		if !shape.Shape().Equal(n.In[0].HeldShape()) {
			return nil
		}
	}
	if m.handle == v.handle || m.handle == n.In[0] || v.handle == n.In[0] {
		return nil
	}
	for _, average := range []*average{m, v} {
		if weight, ok := numberOf(average.weight); ok && weight < minAdamWeight {
			return r.decline("float32 cannot hold 1 - %g closely enough", weight)
		}
	}
	for _, average := range []*average{m, v} {
		average.update.Node, average.update.In = op.Must(op.Bind("NoOp", nil, nil)), nil
	}
	zero, unit := r.constant(dense.Scalar(float32(0))), r.constant(dense.Scalar(float32(1)))
	r.emit("ResourceApplyAdam", nil, n.In[0], m.handle, v.handle, zero, zero, rate,
		r.op("Sub", unit, m.weight), r.op("Sub", unit, v.weight), epsilon, m.sample)
	return []edge{}
}

// withScalar takes apart a commutative op of a tensor and a scalar.
func (r *rewriter) withScalar(e edge, ops ...string) (tensor *node, scalar edge) {
	n := r.sole(e, ops...)
	for i := 0; n != nil && i < 2; i++ {
		if n.In[1-i].Shape().Rank() == 0 && n.In[i].Shape().Rank() > 0 && r.uses[n.In[i]] <= 1 {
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
	update                       *node
	handle, read, sample, weight edge
}

// movingAverage returns the update that was the last thing to happen to the variable that read reads. From the start of
// that update until now nothing else may have touched the variable, so that the update can be put off until now.
func (r *rewriter) movingAverage(read *node) *average {
	if read.Op != "ReadVariableOp" {
		return nil
	}
	a := &average{handle: read.In[0], read: read.Out(0)}
	var difference *node
	for _, n := range slices.Backward(r.g.Nodes) {
		switch {
		case n == read || !mayTouch(n, a.handle):
		case a.update == nil:
			if n.Op != "AssignAddVariableOp" || n.In[0] != a.handle || r.position[n] > r.position[read] {
				return nil
			}
			if difference, a.weight = r.withScalar(n.In[1], "Mul"); difference == nil || difference.Op != "Sub" {
				return nil
			}
			a.update, a.sample = n, difference.In[0]
		case n.Op == "ReadVariableOp" && n.In[0] == a.handle && n == difference.In[1].Node:
			return a
		default:
			return nil
		}
	}
	return nil
}

// mayTouch reports whether n might read or write the variable. Two arguments of a function count as two variables,
// since traces capture each once.
func mayTouch(n *node, handle edge) bool {
	return slices.ContainsFunc(n.In, func(e edge) bool {
		if v := variableOf(e); v != nil && variableOf(handle) != nil {
			return v == variableOf(handle)
		}
		return e.DType() == dense.Resource && (e == handle || e.Node.Op != "Placeholder" || handle.Node.Op != "Placeholder")
	}) || (n.Form() != graph.Plain && variableOf(handle) != nil)
}
