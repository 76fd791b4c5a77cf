//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/op"
)

// loops holds what the loops under construction are for, by their cond_graph.
var loops sync.Map

type loop struct {
	parent *graphObject
	inputs []C.TF_Output
}

// parameter adds a placeholder.
func (g *graphObject) parameter(name string, dtype dense.DType, shape op.Shape) C.TF_Output {
	d := g.describe("Placeholder", name)
	d.set("dtype", dtype)
	d.set("shape", shape)
	return d.finish().port(0)
}

// newLoopGraph returns a graph with one placeholder for each loop variable.
func newLoopGraph(variables []graph.Edge) (C.runnel_ref, *C.TF_Output) {
	g, inputs := newGraph(), make([]C.TF_Output, len(variables))
	for i, e := range variables {
		inputs[i] = g.parameter("loop_input"+strconv.Itoa(i), e.DType(), op.Shape{})
	}
	return C.runnel_ref(newRef(g)), export(inputs)
}

//export TF_NewWhile
func TF_NewWhile(g ref, inputs *C.TF_Output, count int32, s *C.TF_Status) (p C.TF_WhileParams) {
	defer report(s)
	l := &loop{deref[graphObject](g), listOf(inputs, count)}
	if count == 0 {
		invalid("a loop needs at least one input")
	}
	variables := xslices.Map(l.inputs, edgeOf)
	p.count, p.cond_output.index = C.int(count), -1
	p.cond_graph, p.cond_inputs = newLoopGraph(variables)
	p.body_graph, p.body_inputs = newLoopGraph(variables)
	p.body_outputs = export(slices.Repeat([]C.TF_Output{p.cond_output}, len(variables)))
	loops.Store(p.cond_graph, l)
	return p
}

// lift adds a graph of the loop to its parent, as a function.
func (l *loop) lift(name string, from C.runnel_ref, inputs, outputs []C.TF_Output) op.Func {
	g := deref[graphObject](ref(from))
	cut := graphdef.Cut{Name: name, Feeds: xslices.Map(inputs, g.tensorName)}
	for _, o := range outputs {
		if o.oper == 0 {
			invalid("an output of the %s is not set", name)
		}
		cut.Fetches = append(cut.Fetches, g.tensorName(o))
	}
	def := withHash(must(g.source().Excerpt(graphdef.Excerpt{Cut: cut})))
	l.parent.addFunctions(append(g.functions(), def)...)
	return op.Func{Name: def.GetSignature().GetName()}
}

// The loop becomes one While node, which is what the runtime makes of TensorFlow 1's frames too.
//
//export TF_FinishWhile
func TF_FinishWhile(p *C.TF_WhileParams, s *C.TF_Status, results *C.TF_Output) {
	defer report(s)
	found, ok := loops.Load(p.cond_graph)
	if !ok {
		invalid("the loop was not made by TF_NewWhile, or has ended")
	}
	defer TF_AbortWhile(p)
	l := found.(*loop)
	d := l.parent.describe("While", goString(p.name))
	d.inputs = l.inputs
	d.set("cond", l.lift("cond", p.cond_graph, array(p.cond_inputs, p.count), []C.TF_Output{p.cond_output}))
	d.set("body", l.lift("body", p.body_graph, array(p.body_inputs, p.count), array(p.body_outputs, p.count)))
	if dtype := edgeOf(p.cond_output).DType(); dtype != dense.Bool {
		invalid("the condition is %s, and must be bool", dtype)
	}
	for i, o := range array(p.body_outputs, p.count) {
		if from, to := edgeOf(l.inputs[i]).DType(), edgeOf(o).DType(); from != to {
			invalid("the body turns variable %d from %s into %s", i, from, to)
		}
	}
	o := d.finish()
	for i := range l.inputs {
		array(results, p.count)[i] = o.port(i)
	}
}

//export TF_AbortWhile
func TF_AbortWhile(p *C.TF_WhileParams) {
	defer contain()
	if _, ok := loops.LoadAndDelete(p.cond_graph); !ok {
		return
	}
	TF_DeleteGraph(ref(p.cond_graph))
	TF_DeleteGraph(ref(p.body_graph))
	for _, list := range []*C.TF_Output{p.cond_inputs, p.body_inputs, p.body_outputs} {
		C.free(unsafe.Pointer(list))
	}
}
