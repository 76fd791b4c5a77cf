// Package rows proves from a graph that the rows of a batch leave each other alone: that running the batch gives what
// running its parts and joining their results would, unless it fails. It follows the batch through each node, and knows
// a fixed set of ops. Whatever it cannot follow counts as mixed.
package rows

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// Kind is how a tensor depends on the batch.
type Kind uint8

// The kinds.
const (
	Shared Kind = iota // not at all, nor on its number of rows
	Apart              // one axis has an equal block for each row, in order, which depends on no other row
	Mixed              // in some other way
	sized              // a few integers, of which some are multiples of the number of rows
	blank              // a list that nothing has been written to
)

// Value is what is known of a tensor, or of a list's elements. The zero Value is Shared.
type Value struct {
	Kind  Kind
	Axis  int         // of Apart
	Cause *graph.Node // of Mixed: where the batch was lost

	block size   // of Apart: the length of a row's block
	tiles int    // of Apart: how many copies of the batch follow each other after SpaceToBatchND, or 0
	sizes []size // of sized

	drawn   bool         // of Shared in a Fixed graph: it comes from random numbers
	doubled dense.Tensor // of the same, if it comes from the batch's shape: what twice the rows would give
}

// Input is the value of a batch itself.
var Input = Value{Kind: Apart, block: size{n: 1, exact: true}}

// InOrder reports whether joining the tensor's parts along its Axis gives the whole.
func (v Value) InOrder() bool { return v.Kind == Apart && v.tiles == 0 }

var mixed = Value{Kind: Mixed}

// Proof holds the values of a graph's edges.
type Proof struct {
	// Fixed says that the graph was made for one number of rows, so that its constants may stand for that number.
	Fixed bool
	// Miscount is the first node of a Fixed graph that takes that number for something other than a shape.
	Miscount *graph.Node

	values map[graph.Edge]Value
	check  *graph.Node // the first that may fail, branch or have an effect, and does not keep rows apart
	steps  int
}

// maxSteps bounds the work on loops within loops.
const maxSteps = 1 << 22

// Of returns the value of an edge, which is Shared unless the proof has been told or has found otherwise.
func (p *Proof) Of(e graph.Edge) Value { return p.values[e] }

// Set gives an edge a value.
func (p *Proof) Set(e graph.Edge, v Value) {
	if p.values == nil {
		p.values = map[graph.Edge]Value{}
	}
	if v.Kind == Mixed && v.Cause == nil {
		v.Cause = e.Node
	}
	p.values[e] = v
}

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
