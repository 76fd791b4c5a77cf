package optimize

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// visitBodies sweeps the bodies of n, with what is known of its arguments, and learns n's facts from them.
func (r *rewriter) visitBodies(n *node, s *stage, pinned bool) {
	switch {
	case !pinned && r.Disable&Inline == 0 && inlinable(n) != nil:
	case !s.infer:
		for _, body := range n.Bodies {
			r.changed = r.rewrite(body, s) || r.changed
		}
	case n.Form() == graph.Loop:
		r.visitLoop(n, s, pinned)
	default:
		r.visitBranches(n, s, pinned)
	}
}

// shapeFact returns what e's fact says of shapes, without the value.
func shapeFact(e edge) op.Fact {
	return op.Fact{Shape: e.Shape(), Held: e.HeldShape(), Blank: e.Fact().Blank}
}

// relax returns the most that can be said of a value of which one of two shape facts holds.
func relax(a, b op.Fact) op.Fact {
	if a.Blank {
		a, b = b, a
	}
	if a.Shape = a.Shape.Relax(b.Shape); !b.Blank {
		a.Held = a.Held.Relax(b.Held)
	}
	return a
}

// copyOf returns a new constant with the value of e, for use in a body.
func copyOf(e edge) *node { return graph.NewConst(e.Node.Name, e.Fact().Value) }

func (r *rewriter) visitBranches(n *node, s *stage, pinned bool) {
	for b, body := range n.Bodies {
		for i, arg := range n.Args() {
			body.Inputs[i].Facts[0] = shapeFact(arg)
			if isConstant(arg) && !pinned && r.Disable&Fold == 0 {
				body.FixInputs(map[int]*node{i: copyOf(arg)})
			}
		}
		r.rewrite(body, s)
		for i, e := range body.Outputs {
			if b == 0 {
				n.Facts[i] = shapeFact(e)
			} else {
				n.Facts[i] = relax(n.Facts[i], shapeFact(e))
			}
		}
	}
}

// invariant reports whether the loop passes state i on unchanged, or sets it to the constant that it began as.
func invariant(n *node, i int) bool {
	body := n.Bodies[1]
	e := body.Outputs[i]
	for e.Node.Op == "Identity" {
		e = e.Node.In[0]
	}
	return e.Node == body.Inputs[i] || sameConstant(e, n.In[i])
}

// visitLoop supposes that the state keeps the shapes it starts with, and supposes less until the body agrees.
func (r *rewriter) visitLoop(n *node, s *stage, pinned bool) {
	facts := make([]op.Fact, len(n.In))
	for i, e := range n.In {
		facts[i] = shapeFact(e)
		if isConstant(e) && !pinned && r.Disable&Fold == 0 && invariant(n, i) {
			n.Bodies[0].FixInputs(map[int]*node{i: copyOf(e)})
			n.Bodies[1].FixInputs(map[int]*node{i: copyOf(e)})
		}
	}
	assume := func(body *graph.Graph) *graph.Graph {
		for i, in := range body.Inputs {
			in.Facts[0] = facts[i]
		}
		r.rewrite(body, s)
		return body
	}
	for settled := false; !settled; {
		body := assume(n.Bodies[1].Clone())
		settled = true
		for i, e := range body.Outputs {
			looser := relax(facts[i], shapeFact(e))
			settled = settled && looser.Shape.Equal(facts[i].Shape) && looser.Held.Equal(facts[i].Held) &&
				looser.Blank == facts[i].Blank
			facts[i] = looser
		}
		if settled {
			n.Bodies[1] = body
		}
	}
	assume(n.Bodies[0])
	copy(n.Facts, facts)
}

// inlinable returns the one body that n is known to run once, or nil.
func inlinable(n *node) *graph.Graph {
	var body *graph.Graph
	switch {
	case n.Bodies == nil:
	case n.Form() == graph.Call:
		body = n.Bodies[0]
	case n.Form() == graph.Branch && isConstant(n.In[0]):
		if chosen, err := n.Choose(n.In[0].Fact().Value); err == nil {
			body = n.Bodies[chosen]
		}
	}
	if body == nil || body.Conditional() != nil {
		return nil
	}
	return body
}

func inline(r *rewriter, n *node) []edge {
	body := inlinable(n)
	if body == nil {
		return nil
	}
	for i, in := range body.Inputs {
		r.replaced[in] = n.Args()[i : i+1]
	}
	for _, m := range body.Nodes {
		if m.Device == "" {
			m.Device = n.Device
		}
		r.resolveAll(m.In)
	}
	r.resolveAll(body.Outputs)
	r.splice(body, false)
	r.resolveAll(body.Outputs)
	for _, e := range body.Outputs {
		r.uses[e]--
	}
	return append([]edge{}, body.Outputs...)
}

// needs marks the inputs of a body that its effects, or the wanted outputs, depend on.
func needs(body *graph.Graph, wanted func(output int) bool, inputs []bool) {
	view := &graph.Graph{Nodes: slices.Clone(body.Nodes), Targets: body.Targets}
	for i, e := range body.Outputs {
		if wanted(i) {
			view.Outputs = append(view.Outputs, e)
		}
	}
	view.Prune()
	live := map[*node]bool{}
	for _, n := range view.Nodes {
		live[n] = true
	}
	for i, in := range body.Inputs {
		inputs[i] = inputs[i] || live[in]
	}
}

func kept[T any](items []T, keep []bool) []T {
	var result []T
	for i, item := range items {
		if keep[i] {
			result = append(result, item)
		}
	}
	return result
}

// pruneBodies removes the results of a node with bodies that nothing reads, and the arguments that nothing needs. What
// a loop leaves unchanged is read from before the loop.
func pruneBodies(r *rewriter, n *node) []edge {
	if n.Bodies == nil {
		return nil
	}
	loop := n.Form() == graph.Loop
	args, results := make([]bool, len(n.Args())), r.readOutputs(n)
	replacement := make([]edge, len(results))
	if loop {
		for i := range results {
			if invariant(n, i) && results[i] {
				replacement[i], results[i] = n.In[i], false
			}
		}
		copy(args, results)
		needs(n.Bodies[0], func(int) bool { return true }, args)
		for results = nil; !slices.Equal(results, args); {
			results = slices.Clone(args)
			needs(n.Bodies[1], func(i int) bool { return results[i] }, args)
		}
	} else {
		for _, body := range n.Bodies {
			needs(body, func(i int) bool { return results[i] }, args)
		}
	}
	if !slices.Contains(args, false) && !slices.Contains(results, false) &&
		!slices.ContainsFunc(replacement, func(e edge) bool { return e.Node != nil }) {
		return nil
	}
	for b, body := range n.Bodies {
		if body.Inputs = kept(body.Inputs, args); !loop || b == 1 {
			body.Outputs = kept(body.Outputs, results)
		}
		body.Prune()
	}
	outputs := r.rebuild(n, kept(n.Args(), args), kept(n.Facts, results))
	for i := range replacement {
		if results[i] {
			if replacement[i].Node == nil {
				replacement[i] = outputs[0]
			}
			outputs = outputs[1:]
		}
	}
	return replacement
}

// readOutputs says which outputs of n are read. Unlike the counts of uses it is exact, as n's users are not yet visited.
func (r *rewriter) readOutputs(n *node) []bool {
	read := make([]bool, len(n.OutTypes))
	for i := range read {
		read[i] = r.uses[n.Out(i)] > 0
	}
	return read
}

// rebuild adds a node like n, whose bodies have been changed to take args, and returns its outputs.
func (r *rewriter) rebuild(n *node, args []edge, facts []op.Fact) []edge {
	attrs := n.Only("f", "then_branch", "else_branch", "branches", "cond", "body")
	if n.Form() != graph.Loop {
		attrs["Tout"] = graph.Types(n.Bodies[0].Outputs)
	}
	if n.Form() == graph.Branch {
		args = append([]edge{n.In[0]}, args...)
	}
	m := op.Must(graph.NewNode(n.Name, n.Op, attrs, args...))
	m.Device, m.Site, m.Bodies, m.Facts = n.Device, n.Site, n.Bodies, facts
	r.use(m.In...)
	r.keep(m)
	return m.Outs()
}
