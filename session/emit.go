package session

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/op"
)

// emitter collects the nodes and functions of a backward pass, which join the graph together or not at all. Its first
// failure sticks.
type emitter struct {
	graph *Graph
	nodes *graph.Builder
	added graphdef.Addition // but for the nodes
	scope string            // starts the names of new nodes
	taken map[string]bool
}

func (e *emitter) commit() error {
	if err := e.nodes.Err(); err != nil {
		return err
	}
	e.added.Nodes = e.nodes.Nodes
	return e.graph.source().Add(e.added)
}

func (e *emitter) node(name string, attrs op.Attrs, inputs []op.Value) *graph.Node {
	e.nodes.Label = e.graph.freeName(e.scope+"/"+name, e.taken)
	return e.nodes.Node(name, attrs, xslices.Map(inputs, func(v op.Value) graph.Edge { return v.(graph.Edge) })...)
}

func (e *emitter) op(name string, inputs ...op.Value) op.Value {
	return e.node(name, nil, inputs).Out(0)
}

// Emit implements op.Builder.
func (e *emitter) Emit(name string, attrs op.Attrs, inputs ...op.Value) ([]op.Value, error) {
	outputs := e.node(name, attrs, inputs).Outs()
	return xslices.Map(outputs, func(out graph.Edge) op.Value { return out }), e.nodes.Err()
}

// Const implements op.Builder.
func (e *emitter) Const(t dense.Tensor) op.Value {
	e.nodes.Label = e.graph.freeName(e.scope+"/Const", e.taken)
	return e.nodes.Const(t)
}

// Constant implements op.Builder.
func (e *emitter) Constant(v op.Value) (dense.Tensor, bool) { return v.(graph.Edge).Value() }
