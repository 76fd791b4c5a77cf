// Package dataflow runs one device's part of a function, which waits for other devices.
//
// A plan runs its steps in one order, so a _Recv or a collective in it would hold up the _Send that another task is
// waiting for. Here the nodes that wait or that decide deadness are gates. The others are grouped by the gates that
// they depend on; each group is an ordinary plan, and starts as soon as its inputs are there.
package dataflow

import (
	"math/big"
	"slices"

	"github.com/runnel-ml/runnel/cluster/internal/collective"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/op"
)

// Program is a part that is ready to run, from any number of goroutines.
type Program struct {
	whole *plan.Function // set if there are no gates

	units   []*unit
	slots   int // the first hold the arguments
	args    int
	results []int
}

// unit is a gate or a group.
type unit struct {
	index     int
	gate      *graph.Node // nil for a group
	plan      *plan.Function
	in, out   []int   // slots
	after     []*unit // control inputs, whose deadness it shares
	waits     int     // units that must finish first
	followers []*unit

	part *graph.Part // until it is compiled
}

// planless reports whether n is a gate that the executor runs itself.
func planless(n *graph.Node) bool {
	return n.Transfers() || n.Is("Switch", "Merge", "ControlTrigger")
}

func waits(n *graph.Node) bool {
	return n.Transfers() || collective.Is(n.Op) ||
		slices.ContainsFunc(n.Bodies, func(g *graph.Graph) bool { return slices.ContainsFunc(g.Nodes, waits) })
}

type compiler struct {
	*Program
	unitOf map[*graph.Node]*unit
	slotOf map[graph.Edge]int
	groups map[string]*unit
	// gates holds, for each node of a group, the outputs of gates that reach it without passing another gate. Nodes
	// with the same set are ready together and dead together.
	gates map[*graph.Node]*big.Int
	bits  map[graph.Edge]int
}

// Compile prepares a linked graph. The library serves recursive calls.
func Compile(g *graph.Graph, options plan.Options) (p *Program, err error) {
	p = &Program{slots: len(g.Inputs), args: len(g.Inputs)}
	if !slices.ContainsFunc(g.Nodes, waits) {
		p.whole, err = plan.New(g, options)
		return p, err
	}
	c := &compiler{
		Program: p, unitOf: map[*graph.Node]*unit{}, slotOf: map[graph.Edge]int{}, groups: map[string]*unit{},
		gates: map[*graph.Node]*big.Int{}, bits: map[graph.Edge]int{},
	}
	for i, in := range g.Inputs {
		c.slotOf[in.Out(0)] = i
	}
	for _, n := range g.Nodes {
		if !slices.Contains(g.Inputs, n) {
			c.add(n)
		}
	}
	for _, n := range g.Targets {
		c.keep(n)
	}
	for _, e := range g.Outputs {
		p.results = append(p.results, c.slot(e))
	}
	for _, u := range p.units {
		if u.part != nil {
			if u.plan, err = plan.New(u.part.Graph, options); err != nil {
				return nil, err
			}
		}
		u.part = nil
	}
	return p, nil
}

func (c *compiler) newUnit(name string) *unit {
	u := &unit{index: len(c.units), part: graph.NewPart(name)}
	c.units = append(c.units, u)
	return u
}

func (c *compiler) add(n *graph.Node) {
	var u *unit
	if planless(n) || waits(n) {
		u = c.newUnit(n.Name)
		u.gate = n
	} else {
		u = c.group(n)
	}
	c.unitOf[n] = u
	if planless(n) {
		u.part = nil
		for _, e := range n.In {
			u.in = append(u.in, c.use(e, u))
		}
		for _, e := range n.Outs() {
			u.out = append(u.out, c.newSlot(e))
		}
	} else {
		c.copy(n, u)
	}
	for _, before := range n.Control {
		if from := c.unitOf[before]; from != nil && from != u {
			c.keep(before)
			u.follow(from)
			u.after = append(u.after, from)
		}
	}
	if u.gate != nil {
		c.keep(n)
	}
}

func (c *compiler) group(n *graph.Node) *unit {
	set := new(big.Int)
	note := func(e graph.Edge) {
		if u := c.unitOf[e.Node]; u != nil && u.gate == nil {
			set.Or(set, c.gates[e.Node])
		} else if u != nil {
			if _, ok := c.bits[e]; !ok {
				c.bits[e] = len(c.bits)
			}
			set.SetBit(set, c.bits[e], 1)
		}
	}
	for _, e := range n.In {
		note(e)
	}
	for _, before := range n.Control {
		note(graph.Edge{Node: before, Index: -1})
	}
	key := string(set.Bytes())
	if c.gates[n] = set; c.groups[key] == nil {
		c.groups[key] = c.newUnit(n.Name)
	}
	return c.groups[key]
}

func (c *compiler) copy(n *graph.Node, u *unit) {
	u.part.Copy(n, func(e graph.Edge) graph.Edge {
		if e.Node.Op == "Const" && len(e.Node.Control) == 0 {
			return u.part.Copy(e.Node, nil).Out(0)
		}
		u.in = append(u.in, c.use(e, u))
		return u.part.AddInput(e.Node.Name, e.DType(), op.Shape{})
	})
}

// keep makes sure that n runs with its unit.
func (c *compiler) keep(n *graph.Node) {
	if u := c.unitOf[n]; u != nil && u.part != nil {
		u.part.Keep(n)
	}
}

func (c *compiler) newSlot(e graph.Edge) int {
	c.slotOf[e] = c.slots
	c.slots++
	return c.slotOf[e]
}

// slot returns the slot of e, which makes it an output of its unit.
func (c *compiler) slot(e graph.Edge) int {
	if _, ok := c.slotOf[e]; !ok {
		u := c.unitOf[e.Node]
		u.out = append(u.out, c.newSlot(e))
		u.part.Export(e)
	}
	return c.slotOf[e]
}

// use is slot for an input of u.
func (c *compiler) use(e graph.Edge, u *unit) int {
	if from := c.unitOf[e.Node]; from != nil {
		u.follow(from)
	}
	return c.slot(e)
}

func (u *unit) follow(before *unit) {
	if !slices.Contains(before.followers, u) {
		before.followers = append(before.followers, u)
		u.waits++
	}
}

// Waits reports whether the program involves other devices.
func (p *Program) Waits() bool { return p.whole == nil }
