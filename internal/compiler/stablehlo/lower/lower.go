// Package lower translates graphs to StableHLO text.
//
// A module has static shapes, so a graph is lowered for the values that it is actually run on, one Part at a time. A
// part is the longest run of nodes that a device can compute without the host. It records what it assumed of the values
// that it reads: always their types, and the contents of those that steer shapes. Whoever runs the graph keeps the
// parts, and uses one again whenever its assumptions hold.
package lower

import (
	"fmt"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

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
