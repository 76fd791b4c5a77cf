// Package rows proves from a graph that the rows of a batch leave each other alone: that running the batch gives what
// running its parts and joining their results would, unless it fails. It follows the batch through each node, and knows
// a fixed set of ops. Whatever it cannot follow counts as mixed.
package rows

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// Independent returns why the rows of g's outputs are not known to depend only on the same rows of its first few
// inputs, or nil. It takes a linked graph, and leaves aside whether that has side effects.
func Independent(g *graph.Graph, batched int) error {
	g = g.Clone()
	var p Proof
	args := make([]known, len(g.Inputs))
	for i, in := range g.Inputs {
		if args[i].Shape = in.Shape("shape"); i < batched {
			args[i].Value = Input
		}
	}
	results := p.call(g, args)
	if p.check != nil {
		return Lost(p.check)
	}
	for i, r := range results {
		switch {
		case r.Kind == Mixed:
			return Lost(r.Cause)
		case !r.InOrder() || r.Axis != 0 || r.block.n != 1 || g.Outputs[i].DType() == dense.Variant:
			return fmt.Errorf("the output %.200q does not have a row for each row of the inputs", g.Outputs[i].Node.Name)
		}
	}
	return nil
}

// Lost returns an error that names where the batch could not be followed.
func Lost(n *graph.Node) error {
	return fmt.Errorf("%s %.200q is not known to keep the rows of a batch apart", n.Op, n.Name)
}

// Add finds the values of a node's outputs, and replaces its facts.
func (p *Proof) Add(n *graph.Node) {
	if p.steps++; n.Form() != graph.Plain {
		for i, r := range p.control(n) {
			p.Set(n.Out(i), r.Value)
			n.Facts[i] = r.Fact
		}
		return
	}
	if n.Infer() == nil {
		fold(n)
	}
	if n.Is("Identity", "IdentityN") {
		for i, e := range n.In {
			p.Set(n.Out(i), p.Of(e))
		}
		return
	}
	v := p.value(n)
	if v.Kind == Mixed && (n.IsEffect() || n.Op == "Switch") && p.check == nil {
		if p.check = v.Cause; v.Cause == nil {
			p.check = n
		}
	}
	for _, e := range n.Outs() {
		p.Set(e, v)
	}
	if v.Kind != Mixed {
		p.refine(n)
	}
	if p.Fixed {
		p.followShard(n)
	}
}

// value returns the value that a plain node's outputs have, as far as they are alike.
func (p *Proof) value(n *graph.Node) Value {
	in := n.In
	if n.Op == "Assert" { // the rest only words its message
		in = in[:1]
	}
	shared := true
	for _, e := range in {
		v := p.Of(e)
		if v.Kind == Mixed {
			return v
		}
		shared = shared && v.Kind == Shared
	}
	switch rule := rules[n.Op]; {
	case n.Op == "TensorListReserve" && p.Of(n.In[1]).Kind == Shared:
		return p.elements(n.In[0])
	case shared:
		return Value{}
	case p.countsRows(n):
		return Value{} // see refine
	case rule != nil:
		return rule(p, n)
	}
	return mixed
}

// refine sets what value and the shape function cannot.
func (p *Proof) refine(n *graph.Node) {
	switch {
	case p.countsRows(n):
		p.followSizes(n)
	case n.Op == "LookupTableFindV2" && rank(n.In[2]) == 0: // so the table holds scalars
		n.Facts[0].Shape = n.In[1].Shape()
	case isBatchNorm(n) && p.Of(n.Out(0)).Kind != Shared:
		for _, e := range n.Outs()[1:] {
			p.Set(e, mixed)
		}
	}
}

// fold computes a node whose inputs are small constants and whose outputs are a few integers, such as axes.
func fold(n *graph.Node) {
	if !slices.ContainsFunc(n.Outs(), func(e graph.Edge) bool { return !few(e) }) {
		for i, t := range n.FoldSmall(maxSizes) {
			n.Facts[i] = op.FactOf(t)
		}
	}
}

// maxSteps bounds the work on loops within loops.
const maxSteps = 1 << 22

// known is what passes into and out of a body.
type known struct {
	Value
	op.Fact
}

func (p *Proof) known(e graph.Edge) known { return known{p.Of(e), e.Fact()} }

func (p *Proof) call(g *graph.Graph, args []known) []known {
	inputs := make(map[*graph.Node]bool, len(args))
	for i, in := range g.Inputs {
		p.Set(in.Out(0), args[i].Value)
		in.Facts[0], inputs[in] = args[i].Fact, true
	}
	for _, n := range g.Nodes {
		if !inputs[n] {
			p.Add(n)
		}
	}
	return xslices.Map(g.Outputs, p.known)
}

// control returns the outputs of a call, a branch or a loop. All rows must take the same way through it.
func (p *Proof) control(n *graph.Node) []known {
	args := xslices.Map(n.Args(), p.known)
	switch form := n.Form(); {
	case n.Bodies == nil:
	case form == graph.Call:
		return p.call(n.Bodies[0], args)
	case form == graph.Branch && p.Of(n.In[0]).Kind == Shared:
		results := p.call(n.Bodies[0], args)
		for _, body := range n.Bodies[1:] {
			p.widen(results, p.call(body, args))
		}
		return results
	case form == graph.Loop:
		for p.steps < maxSteps && p.call(n.Bodies[0], args)[0].Kind == Shared {
			if !p.widen(args, p.call(n.Bodies[1], args)) {
				return args
			}
		}
	}
	if p.check == nil {
		p.check = n
	}
	return slices.Repeat([]known{{Value: mixed}}, len(n.OutTypes))
}

// widen makes each of all hold for the same one of others too, and reports whether any changed.
func (p *Proof) widen(all, others []known) (changed bool) {
	for i, a := range all {
		b := others[i]
		w := known{Value: p.either(a.Value, b.Value)}
		w.Shape, w.Held, w.Blank = a.Shape.Relax(b.Shape), a.Held.Relax(b.Held), a.Blank && b.Blank
		if a.Blank {
			w.Held = b.Held
		} else if b.Blank {
			w.Held = a.Held
		}
		if sameConstant(a.Fact.Value, b.Fact.Value) {
			w.Fact.Value = a.Fact.Value
		}
		if slices.Equal(a.Ints, b.Ints) {
			w.Ints = a.Ints
		}
		changed = changed || w.Kind != a.Kind || w.block != a.block || !w.Shape.Equal(a.Shape) || !w.Held.Equal(a.Held) ||
			w.Blank != a.Blank || w.Fact.Value.Valid() != a.Fact.Value.Valid() || len(w.Ints) != len(a.Ints) ||
			w.drawn != a.drawn || w.doubled.Valid() != a.doubled.Valid()
		all[i] = w
	}
	return changed
}

func sameConstant(a, b dense.Tensor) bool {
	return a.Valid() && b.Valid() && slices.Equal(a.Shape(), b.Shape()) &&
		(a.Pointer() == b.Pointer() || !a.DType().IsBoxed() && dense.Equal(a, b))
}
