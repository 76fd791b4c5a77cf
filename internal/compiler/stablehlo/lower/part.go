package lower

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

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

// attempt calls f, and undoes what that emitted if it fails.
func (l *lowering) attempt(f func()) (err error) {
	undo := l.checkpoint()
	defer func() {
		if err != nil {
			undo()
		}
	}()
	defer status.Catch(&err)
	f()
	return nil
}

func (l *lowering) checkpoint() (undo func()) {
	lines, steps, nested, written := len(l.lines), len(l.part.Steps), l.nested, l.written
	return func() {
		l.lines, l.part.Steps, l.nested, l.written = l.lines[:lines], l.part.Steps[:steps], nested, written
	}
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

// maxFolded is the number of elements up to which the host computes with a tensor while lowering.
const maxFolded = 256

func isSmall(v *value) bool { return v.count() <= maxFolded && !v.List }

func isUnknown(v *value) bool { return !v.known.Valid() }

func evaluate(n *graph.Node, in []dense.Tensor) []dense.Tensor {
	return op.Must(n.Eval(op.NewEnv(context.Background()), in))
}

// resolve tries to learn the contents of v. The parameters that those depend on are guarded.
func (l *lowering) resolve(v *value) bool {
	if !v.knowable(map[*value]bool{}) {
		return false
	}
	switch {
	case v.known.Valid():
	case v.slot != nil:
		v.known = op.Must(l.source.Value(v.slot.Edge))
		l.part.Guards[l.guards[v]].Value = v.known
	default:
		in := xslices.Map(v.from.in, func(x *value) dense.Tensor { l.resolve(x); return x.known })
		v.known = evaluate(v.from.node, in)[v.from.index]
	}
	return true
}

// knowable reports whether the host can work out v from constants and small parameters.
func (v *value) knowable(seen map[*value]bool) bool {
	switch {
	case v.known.Valid() || seen[v]:
		return true
	case v.slot != nil:
		return v.slot.Edge.Node != nil && !v.slot.Variable && !v.List
	}
	seen[v] = true
	return v.from != nil && !slices.ContainsFunc(v.from.in, func(x *value) bool {
		return isUnknown(x) && (!isSmall(x) || !x.knowable(seen))
	})
}
