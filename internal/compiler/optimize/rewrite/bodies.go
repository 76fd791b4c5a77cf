package rewrite

import (
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// visitBodies sweeps the bodies of n, with what is known of its arguments, and learns n's facts from them.
func (r *Rewriter) visitBodies(n *node, s *Stage, pinned bool) {
	switch {
	case !pinned && r.Inlines && inlinable(n) != nil:
	case !s.Infer:
		for _, body := range n.Bodies {
			r.changed = r.rewrite(body, s) || r.changed
		}
	case n.Form() == graph.Plain: // only the kernel knows what it passes
		for _, body := range n.Bodies {
			for _, in := range body.Inputs {
				in.Facts[0] = op.Fact{}
			}
			r.rewrite(body, s)
		}
	case n.Form() == graph.Loop:
		r.visitLoop(n, s, pinned)
	default:
		r.visitBranches(n, s, pinned)
	}
}

// ShapeFact returns what e's fact says of shapes, without the value.
func ShapeFact(e edge) op.Fact {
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

func (r *Rewriter) visitBranches(n *node, s *Stage, pinned bool) {
	for b, body := range n.Bodies {
		for i, arg := range n.Args() {
			body.Inputs[i].Facts[0] = ShapeFact(arg)
			if IsConstant(arg) && !pinned && r.Folds {
				body.FixInputs(map[int]*node{i: copyOf(arg)})
			}
		}
		r.rewrite(body, s)
		for i, e := range body.Outputs {
			if b == 0 {
				n.Facts[i] = ShapeFact(e)
			} else {
				n.Facts[i] = relax(n.Facts[i], ShapeFact(e))
			}
		}
	}
}

// Invariant reports whether the loop passes state i on unchanged, or sets it to the constant that it began as.
func Invariant(n *node, i int) bool {
	body := n.Bodies[1]
	e := body.Outputs[i].SkipIdentities()
	return e.Node == body.Inputs[i] || sameConstant(e, n.In[i])
}

// visitLoop supposes that the state keeps the shapes it starts with, and supposes less until the body agrees.
func (r *Rewriter) visitLoop(n *node, s *Stage, pinned bool) {
	facts := make([]op.Fact, len(n.In))
	for i, e := range n.In {
		facts[i] = ShapeFact(e)
		if IsConstant(e) && !pinned && r.Folds && Invariant(n, i) {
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
			looser := relax(facts[i], ShapeFact(e))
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
	case n.Form() == graph.Branch && IsConstant(n.In[0]):
		if chosen, err := n.Choose(n.In[0].Fact().Value); err == nil {
			body = n.Bodies[chosen]
		}
	}
	if body == nil || body.Conditional() != nil {
		return nil
	}
	return body
}

// Inline is the rule that replaces n by the one body that it is known to run.
func (r *Rewriter) Inline(n *node) []edge {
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

// ReadOutputs says which outputs of n are read. Unlike the counts of uses it is exact, as n's users are not yet visited.
func (r *Rewriter) ReadOutputs(n *node) []bool {
	read := make([]bool, len(n.OutTypes))
	for i := range read {
		read[i] = r.uses[n.Out(i)] > 0
	}
	return read
}

// Rebuild adds a node like n, whose bodies have been changed to take args, and returns its outputs.
func (r *Rewriter) Rebuild(n *node, args []edge, facts []op.Fact) []edge {
	attrs := n.Only("f", "then_branch", "else_branch", "branches", "cond", "body")
	if n.Form() != graph.Loop {
		attrs["Tout"] = graph.Types(n.Bodies[0].Outputs)
	}
	if n.Form() == graph.Branch {
		args = append([]edge{n.In[0]}, args...)
	}
	m := NewNode(n, n.Op, attrs, args...)
	m.Bodies, m.Facts = n.Bodies, facts
	r.use(m.In...)
	r.keep(m)
	return m.Outs()
}
