// Package lower translates graphs to StableHLO text.
//
// A module has static shapes, so a graph is lowered for the values that it is actually run on, one Part at a time. A
// part is the longest run of nodes that a device can compute without the host. It records what it assumed of the values
// that it reads: always their types, and the contents of those that steer shapes. Whoever runs the graph keeps the
// parts, and uses one again whenever its assumptions hold.
package lower

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// Slot names a value that exists before a part runs. One of Edge, Const and Draw is set.
type Slot struct {
	Edge     graph.Edge
	Const    dense.Tensor
	Draw     func() dense.Tensor // gives the state of a random stream for one run, and advances the stream
	Variable bool                // the value is not that handle, but what its variable holds
}

// Source describes the values that exist before a part runs.
type Source interface {
	// Type returns the type of a slot, which is the zero Type for a variable without a value.
	Type(Slot) (Type, error)
	// Value returns the contents of an edge.
	Value(graph.Edge) (dense.Tensor, error)
}

// Guard is one assumption of a part.
type Guard struct {
	Slot
	Type  Type
	Value dense.Tensor // valid if the contents matter
}

// Result says where to find an edge that later nodes read: in From if that is set, or else in an output.
type Result struct {
	Edge   graph.Edge
	From   *Slot
	Output int
}

// Write says that an output is the new value of a variable. It never takes the old value's memory, since a launch that
// fails or is abandoned must leave that intact.
type Write struct {
	Variable Slot
	Output   int
}

// Step is a node that a part covers.
type Step struct {
	Node   *graph.Node
	Folded bool  // the host computed it while lowering
	FLOPs  int64 // see FLOPs; the body of a loop counts once
}

// Part is the nodes of a graph from some start up to End.
type Part struct {
	End  int
	Stop error // why node End is not included; UNIMPLEMENTED unless that node is invalid

	// The part holds for any values that pass the guards, provided that the variables among them are all different.
	Guards []Guard

	Text    string // a module with a function main; empty if there is nothing to compute
	Params  []Slot
	Outputs []Type
	Results []Result
	Writes  []Write
	Steps   []Step

	// Checked says that the last output is a bool. If that is false, an index was out of range or the like, and the
	// other outputs are void: the host's kernels must run the nodes, and their results or their error stand.
	Checked bool
}

// Lowerer lowers the parts of one function, and holds the random streams that they share.
type Lowerer struct {
	// TensorFloat32 lets float32 products and convolutions round their operands as the device prefers.
	TensorFloat32 bool

	streams sync.Map // from *op.Node to *stream
}

// lowering is the state of one call of Lowerer.Part.
type lowering struct {
	builder
	owner  *Lowerer
	source Source
	part   *Part
	guards map[*value]int // the place in part.Guards of each parameter that is an edge
	nested int            // how many regions are open

	cells     []*cell
	variables map[*op.Variable]*cell
	ok        *cell            // whether every check has passed
	written   map[*cell]*value // the cells that have changed
}

// Part lowers as many nodes of g as it can, from the one at start. The graph must be linked, and free of Switch.
func (o *Lowerer) Part(g *graph.Graph, start int, source Source) *Part {
	p := &Part{End: start}
	l := &lowering{
		owner: o, source: source, part: p, guards: map[*value]int{},
		variables: map[*op.Variable]*cell{}, written: map[*cell]*value{},
	}
	if l.precision = "HIGHEST"; o.TensorFloat32 {
		l.precision = "DEFAULT"
	}
	l.ok = &cell{initial: l.constant(dense.Scalar(true))}
	l.cells = []*cell{l.ok}
	values := scope{}
	for ; p.End < len(g.Nodes); p.End++ {
		if n := g.Nodes[p.End]; !n.Is("Const", "Placeholder") {
			if p.Stop = l.attempt(func() { l.visit(values, n) }); p.Stop != nil {
				break
			}
		}
	}
	l.finish(values, liveOut(g, start, p.End))
	return p
}

// attempt calls f, and undoes what that emitted if it fails.
func (l *lowering) attempt(f func()) (err error) {
	undo := l.checkpoint()
	defer func() {
		if p := recover(); p != nil {
			undo()
			err = status.Recovered(p)
		}
	}()
	f()
	return nil
}

func (l *lowering) checkpoint() (undo func()) {
	lines, steps, nested, written := len(l.lines), len(l.part.Steps), l.nested, l.written
	return func() {
		l.lines, l.part.Steps, l.nested, l.written = l.lines[:lines], l.part.Steps[:steps], nested, written
	}
}

// liveOut returns the outputs of the nodes in [start, end) that are needed after them.
func liveOut(g *graph.Graph, start, end int) (edges []graph.Edge) {
	needed := map[graph.Edge]bool{}
	for _, e := range g.Outputs {
		needed[e] = true
	}
	for _, n := range g.Nodes[end:] {
		for _, e := range n.In {
			needed[e] = true
		}
	}
	for _, n := range g.Nodes[start:end] {
		if !n.Is("Const", "Placeholder") {
			edges = append(edges, slices.DeleteFunc(n.Outs(), func(e graph.Edge) bool { return !needed[e] })...)
		}
	}
	return edges
}

// finish fills in the part's results and text.
func (l *lowering) finish(values scope, live []graph.Edge) {
	p := l.part
	var outputs []*value
	for _, e := range live {
		switch v := values[e]; {
		case v.slot != nil && !v.slot.Variable:
			p.Results = append(p.Results, Result{Edge: e, From: v.slot})
		case v.known.Valid():
			p.Results = append(p.Results, Result{Edge: e, From: &Slot{Const: v.known}})
		default:
			p.Results = append(p.Results, Result{Edge: e, Output: len(outputs)})
			outputs = append(outputs, v)
		}
	}
	ok := l.written[l.ok]
	for _, c := range l.changed(nil) {
		if v := l.written[c]; c != l.ok {
			p.Writes = append(p.Writes, Write{*c.initial.slot, len(outputs)})
			outputs = append(outputs, v)
		}
	}
	if p.Checked = ok != nil; p.Checked {
		outputs = append(outputs, ok)
	}
	if len(outputs) == 0 {
		return
	}
	l.emitAll("func.return", nil, nil, "", outputs...)
	params := join(l.params, (*value).declaration)
	p.Params, p.Outputs = xslices.Map(l.params, func(v *value) Slot { return *v.slot }), typesOf(outputs)
	p.Text = fmt.Sprintf("module @runnel {\nfunc.func public @main(%s) -> (%s) {\n%s\n}\n}\n",
		params, join(outputs, (*value).text), strings.Join(slices.Concat(l.prologue, l.lines), "\n"))
}

// parameter returns the value of a slot, and guards its type.
func (l *lowering) parameter(s Slot) *value {
	v := &value{Type: op.Must(l.source.Type(s)), b: &l.builder, slot: &s}
	l.guards[v] = len(l.part.Guards)
	l.part.Guards = append(l.part.Guards, Guard{Slot: s, Type: v.Type})
	return v
}

// cell is state that nodes change: a variable, or the outcome of the checks.
type cell struct {
	handle  *value
	initial *value
}

func (l *lowering) read(c *cell) *value {
	if v := l.written[c]; v != nil {
		return v
	}
	if c.initial.DType == dense.Invalid {
		panic(status.Errorf(status.FailedPrecondition,
			"the variable has no value: it was never initialized, or was deleted"))
	}
	return c.initial
}

// write replaces the map rather than change it, so that keeping the old one is a checkpoint.
func (l *lowering) write(c *cell, v *value) {
	v.text() // declines what a device cannot hold
	l.written = maps.Clone(l.written)
	l.written[c] = v
}

// changed returns the cells that were written since l.written was before.
func (l *lowering) changed(before map[*cell]*value) []*cell {
	return slices.DeleteFunc(slices.Clone(l.cells), func(c *cell) bool { return l.written[c] == before[c] })
}

// variable returns the cell of the variable that a handle refers to, and its declaration.
func (l *lowering) variable(handle *value) (*cell, *op.Variable) {
	slot := Slot{Const: handle.known}
	t := handle.known
	if handle.slot != nil {
		slot = *handle.slot
		t = op.Must(l.source.Value(slot.Edge))
	}
	v := op.Must(op.VariableOf(t))
	c := l.variables[v]
	if c == nil {
		slot.Variable = true
		c = &cell{handle, l.parameter(slot)}
		l.variables[v], l.cells = c, append(l.cells, c)
	} else if c.handle != handle { // the part holds only while both refer to this variable
		l.resolve(handle)
		l.resolve(c.handle)
	}
	return c, v
}

// require makes the part's results depend on every element of cond being true.
func (l *lowering) require(cond *value) {
	l.write(l.ok, l.read(l.ok).and(cond.reduce(applying("and"), 1, span(0, cond.rank())...)))
}
