package rows

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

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

// either returns what holds for a tensor that is one of two.
func (p *Proof) either(a, b Value) Value {
	switch {
	case a.Kind == Mixed, b.Kind == blank, p.Fixed && a.Kind == Apart && b.Kind == Shared && !b.drawn:
		return a
	case b.Kind == Mixed, a.Kind == blank, p.Fixed && a.Kind == Shared && b.Kind == Apart && !a.drawn:
		return b
	case a.Kind != b.Kind || a.Axis != b.Axis || a.tiles != b.tiles || !slices.Equal(a.sizes, b.sizes):
		return mixed
	case a.block != b.block:
		a.block = unknown
	}
	if a.drawn = a.drawn || b.drawn; !a.doubled.Valid() {
		a.doubled = b.doubled
	}
	return a
}

// elements returns the value of a new list whose elements have the given shape.
func (p *Proof) elements(shape graph.Edge) Value {
	sizes, _ := p.sizesOf(shape)
	switch {
	case p.Of(shape).Kind != Shared:
		return p.filled(shape)
	case slices.Contains(sizes, open):
		return Value{Kind: blank}
	}
	return Value{}
}

// read returns the value of a list's elements, when they are asked for in a shape.
func (p *Proof) read(list, shape graph.Edge) Value {
	v, asked := p.Of(list), p.elements(shape)
	if v.Kind == blank {
		v = Value{}
	}
	sizes, _ := p.sizesOf(shape)
	if v.Kind == Apart && asked.Kind == blank && v.Axis < len(sizes) && sizes[v.Axis] != open {
		asked = Value{}
	}
	return p.either(v, asked)
}

func listFromTensor(p *Proof, n *graph.Node) Value {
	v := p.Of(n.In[0])
	if v.Axis--; v.Kind != Apart || v.Axis < 0 {
		return mixed
	}
	return v
}

func listSetItem(p *Proof, n *graph.Node) Value {
	if item := p.Of(n.In[2]); p.Of(n.In[1]).Kind == Shared && (item.Kind == Shared || item.Kind == Apart) {
		return p.either(p.Of(n.In[0]), item)
	}
	return mixed
}

func listGetItem(p *Proof, n *graph.Node) Value {
	if p.Of(n.In[1]).Kind != Shared {
		return mixed
	}
	return p.read(n.In[0], n.In[2])
}

func listStack(p *Proof, n *graph.Node) Value {
	v := p.read(n.In[0], n.In[1])
	if v.Kind == Apart {
		v.Axis++
	}
	return v
}
