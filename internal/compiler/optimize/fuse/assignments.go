package fuse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// An assignment is a write to a variable, with the element-wise ops that compute nothing but its value.
type assignment struct {
	write    *node
	variable *op.Variable
	ops      []*node // in order
	leaves   []edge  // what those and the write read besides
}

// maxAssigned bounds the ops of one assignment, so that the inputs of several fit in one program.
const maxAssigned = fused.MaxProgramInputs / fused.MaxApplied / 2

// assigner joins the assignments of one graph.
type assigner struct {
	*rewrite.Engine
	g       *graph.Graph
	uses    map[edge]int
	current map[*node]*op.Variable // the reads among the leaves of an assignment that no write comes after before it
	waiting map[*node]bool         // nodes that are left out until their assignment
	group   []*assignment          // which have been put off
}

// Assignments computes the new values of variables in place, and in one pass for a weight and its optimizer's slots.
// An assignment is put off to join the next only across nodes that can neither fail nor see its variable.
func Assignments(o *rewrite.Engine, g *graph.Graph) {
	if len(g.Targets) == 0 || g.Conditional() != nil {
		return
	}
	a := &assigner{Engine: o, g: g, uses: rewrite.CountUses(g), current: map[*node]*op.Variable{}, waiting: map[*node]bool{}}
	nodes, found, fresh := g.Nodes, map[*node]*assignment{}, map[*node]bool{}
	for _, n := range nodes {
		if as := a.assignmentAt(n, fresh); as != nil {
			found[n] = as
		}
		if n.Op == "ReadVariableOp" && accessCannotFail(n) && o.Rewritable(n) {
			fresh[n] = true
		} else if n.MustRun() {
			for read := range fresh {
				if rewrite.MayTouch(n, read.In[0]) {
					delete(fresh, read)
				}
			}
		}
	}
	if len(found) == 0 {
		return
	}
	g.Nodes = nil
	for _, n := range nodes {
		switch {
		case a.waiting[n]:
		case found[n] != nil:
			a.add(found[n])
		default:
			touches := func(as *assignment) bool { return rewrite.MayTouch(n, as.write.In[0]) }
			if len(a.group) > 0 && (n.MustRun() || slices.ContainsFunc(a.group, touches) || !accessCannotFail(n) && !o.Infallible(n)) {
				a.flush()
			}
			g.Nodes = append(g.Nodes, n)
		}
	}
	a.flush()
	g.Targets = slices.DeleteFunc(slices.Clone(g.Nodes), func(n *node) bool { return !n.MustRun() })
	g.Prune()
}

// assignmentAt returns nil unless n is an assignment that may be made in place. Fresh has the reads that still hold.
func (a *assigner) assignmentAt(n *node, fresh map[*node]bool) *assignment {
	if !n.Is("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp") || !accessCannotFail(n) ||
		!n.In[1].DType().IsFloat() || !a.Rewritable(n) {
		return nil
	}
	as, room := &assignment{write: n, variable: rewrite.VariableOf(n.In[0])}, maxAssigned
	var visit func(e edge)
	visit = func(e edge) {
		m := e.Node
		if room == 0 || a.uses[e] > 1 || len(m.In) > 2 || !e.Shape().Equal(n.In[1].Shape()) || !fused.Fusable(m.Node) ||
			!a.Infallible(m) {
			as.leaves = append(as.leaves, e)
			return
		}
		room--
		for _, in := range m.In {
			visit(in)
		}
		as.ops = append(as.ops, m)
	}
	visit(n.In[1])
	readsOwn := false
	for _, e := range as.leaves {
		if e.Node.Op == "ReadVariableOp" && !fresh[e.Node] { // which, held until now, would make a write copy
			return nil
		}
		readsOwn = readsOwn || fresh[e.Node] && rewrite.VariableOf(e.Node.In[0]) == as.variable
	}
	if n.Op == "AssignVariableOp" && (!readsOwn || len(as.ops) == 0) {
		return nil
	}
	for _, m := range as.ops {
		a.waiting[m] = true
	}
	for _, e := range as.leaves {
		if fresh[e.Node] {
			a.current[e.Node], a.waiting[e.Node] = rewrite.VariableOf(e.Node.In[0]), a.uses[e] == 1
		}
	}
	return as
}

// slot returns the place in the group of the variable whose present value e is, or -1.
func (a *assigner) slot(e edge) int {
	return slices.IndexFunc(a.group, func(as *assignment) bool { return as.variable == a.current[e.Node] })
}

// add puts off an assignment: with the group if it shares a tensor with that, and otherwise as the start of a new one.
func (a *assigner) add(as *assignment) {
	shape, shares, clashes := as.write.In[1].Shape(), false, len(a.group) == fused.MaxApplied
	for _, earlier := range a.group {
		clashes = clashes || earlier.variable == as.variable || !earlier.write.In[1].Shape().Equal(shape)
		for _, e := range earlier.leaves {
			clashes = clashes || a.current[e.Node] == as.variable
			shares = shares || e.Shape().Equal(shape) && slices.Contains(as.leaves, e)
		}
	}
	if clashes || !shares && !slices.ContainsFunc(as.leaves, func(e edge) bool { return a.slot(e) >= 0 }) {
		a.flush()
	}
	a.group = append(a.group, as)
	for _, e := range as.leaves {
		if a.waiting[e.Node] && a.slot(e) < 0 {
			a.g.Nodes = append(a.g.Nodes, e.Node)
		}
	}
}

// flush emits the group.
func (a *assigner) flush() {
	if len(a.group) == 0 {
		return
	}
	defer func() { a.group = nil }()
	var in []edge
	for _, as := range a.group {
		in = append(in, as.write.In[0])
	}
	for _, as := range a.group {
		for _, e := range as.leaves {
			if a.slot(e) < 0 && !slices.Contains(in, e) {
				in = append(in, e)
			}
		}
	}
	program, computed := fused.Program{Inputs: len(in)}, map[edge]int{}
	values := make([]int, len(a.group)) // of the variables, so far
	for i := range values {
		values[i] = i
	}
	valueOf := func(e edge) int {
		if v, ok := computed[e]; ok {
			return v
		}
		if slot := a.slot(e); slot >= 0 {
			return values[slot]
		}
		return slices.Index(in, e)
	}
	for i, as := range a.group {
		for _, m := range as.ops {
			computed[m.Out(0)] = program.Add(m.Node, xslices.Map(m.In, valueOf)...)
		}
		value := as.write.In[1]
		if name := map[string]string{"AssignAddVariableOp": "AddV2", "AssignSubVariableOp": "Sub"}[as.write.Op]; name != "" {
			values[i] = program.Add(rewrite.NewNode(as.write, name, nil, value, value).Node, i, valueOf(value))
		} else {
			values[i] = valueOf(value)
		}
	}
	attrs := program.Attrs(values...).Only("program")
	attrs["N"], attrs["Tin"] = len(a.group), graph.Types(in[len(a.group):])
	a.g.Nodes = append(a.g.Nodes, rewrite.NewNode(a.group[len(a.group)-1].write, "_ApplyProgram", attrs, in...))
}
