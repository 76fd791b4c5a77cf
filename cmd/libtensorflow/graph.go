//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/session"
)

// graphObject is a TF_Graph. Its operations last until it and all of its sessions are deleted.
type graphObject struct {
	*session.Graph
	references atomic.Int32

	mu         sync.Mutex
	operations map[string]*operation // those that C has seen
	listed     []*graphdef.NodeDef   // the first nodes, in order
	uses       map[string][]use      // of each tensor, and of each "^node", by the first `indexed` nodes
	indexed    int
}

// use is an input of a node.
type use struct {
	node  string
	index int
}

func newGraph() *graphObject {
	g := &graphObject{Graph: session.NewGraph(), operations: map[string]*operation{}, uses: map[string][]use{}}
	g.references.Store(1)
	return g
}

func (g *graphObject) source() *graphdef.Source { return (*graphdef.Source)(g.Graph) }

func (g *graphObject) release() {
	if g.references.Add(-1) > 0 {
		return
	}
	for _, o := range g.operations {
		o.self.drop()
		C.free(unsafe.Pointer(o.name))
	}
}

// operation returns the node of exactly that name, or nil.
func (g *graphObject) operation(name string) *operation {
	g.mu.Lock()
	defer g.mu.Unlock()
	if o := g.operations[name]; o != nil {
		return o
	}
	def := g.source().Node(name)
	if def == nil || def.Name != name {
		return nil
	}
	o := &operation{graph: g, def: def, name: C.CString(name), firstOutput: name + ":0"}
	o.self, g.operations[name] = newRef(o), o
	return o
}

// nodesFrom returns the nodes past the first few.
func (g *graphObject) nodesFrom(position int) []*graphdef.NodeDef {
	if position >= len(g.listed) {
		g.listed = g.source().Nodes()
	}
	return g.listed[min(position, len(g.listed)):]
}

// usesOf returns the inputs that name a tensor, or a node after "^".
func (g *graphObject) usesOf(input string) []use {
	g.mu.Lock()
	defer g.mu.Unlock()
	for ; g.indexed < g.source().Len(); g.indexed++ {
		n := g.Node(g.nodesFrom(g.indexed)[0].Name)
		for i, tensor := range n.Inputs() {
			g.uses[tensor] = append(g.uses[tensor], use{n.Name(), i})
		}
		for _, before := range n.After() {
			g.uses["^"+before] = append(g.uses["^"+before], use{node: n.Name()})
		}
	}
	return g.uses[input]
}

// nodeName returns the name of an operation, which must be one of g's.
func (g *graphObject) nodeName(oper ref) string {
	o := deref[operation](oper)
	if o.graph != g {
		invalid("operation %q belongs to another graph", o.def.Name)
	}
	return o.def.Name
}

func (g *graphObject) tensorName(o C.TF_Output) string {
	if o.index < 0 {
		fail(status.OutOfRange, "%q has no output numbered %d", g.nodeName(ref(o.oper)), o.index)
	}
	name := g.nodeName(ref(o.oper))
	if o.index == 0 {
		return deref[operation](ref(o.oper)).firstOutput
	}
	return name + ":" + strconv.Itoa(int(o.index))
}

// output is the inverse of tensorName.
func (g *graphObject) output(tensor string) C.TF_Output {
	name, number, _ := strings.Cut(tensor, ":")
	index, _ := strconv.Atoi(number)
	return g.operation(name).port(index)
}

func (g *graphObject) shape(o C.TF_Output) op.Shape {
	shape := must(g.source().DescribeTensor(g.tensorName(o))).Shape()
	recorded, _ := deref[operation](ref(o.oper)).attr("_output_shapes").([]op.Shape)
	if int(o.index) < len(recorded) && shape.Compatible(recorded[o.index]) {
		return shape.Merge(recorded[o.index])
	}
	return shape
}

//export TF_NewGraph
func TF_NewGraph() ref {
	defer contain()
	return newRef(newGraph())
}

//export TF_DeleteGraph
func TF_DeleteGraph(g ref) {
	defer contain()
	if g != 0 {
		take[graphObject](g).release()
	}
}

//export TF_GraphOperationByName
func TF_GraphOperationByName(g ref, name *C.char) ref {
	defer contain()
	if o := deref[graphObject](g).operation(goString(name)); o != nil {
		return o.self
	}
	return 0
}

//export TF_GraphNextOperation
func TF_GraphNextOperation(g ref, position *int) ref {
	defer contain()
	object := deref[graphObject](g)
	object.mu.Lock()
	rest := object.nodesFrom(max(*position, 0))
	object.mu.Unlock()
	if len(rest) == 0 {
		return 0
	}
	*position++
	return object.operation(rest[0].Name).self
}

//export TF_GraphSetTensorShape
func TF_GraphSetTensorShape(g ref, o C.TF_Output, dims *int, rank int32, s *C.TF_Status) {
	defer report(s)
	object := deref[graphObject](g)
	check(object.source().Refine(object.tensorName(o), shapeOf(dims, rank)))
}

//export TF_GraphGetTensorNumDims
func TF_GraphGetTensorNumDims(g ref, o C.TF_Output, s *C.TF_Status) (rank int32) {
	defer report(s)
	rank = -1
	return int32(deref[graphObject](g).shape(o).Rank())
}

//export TF_GraphGetTensorShape
func TF_GraphGetTensorShape(g ref, o C.TF_Output, dims *int, rank int32, s *C.TF_Status) {
	defer report(s)
	shape := deref[graphObject](g).shape(o)
	if shape.Rank() != int(rank) {
		invalid("the shape is %s, and so not of rank %d", shape, rank)
	}
	copy(array(dims, len(shape.Dims)), shape.Dims)
}

//export TF_GraphToGraphDef
func TF_GraphToGraphDef(g ref, result *C.TF_Buffer, s *C.TF_Status) {
	defer report(s)
	fill(result, deref[graphObject](g).GraphDef())
}

//export TF_GraphGetOpDef
func TF_GraphGetOpDef(g ref, name *C.char, result *C.TF_Buffer, s *C.TF_Status) {
	defer report(s)
	sig := must(deref[graphObject](g).source().Signature(goString(name)))
	fill(result, encode(must(wire.SignatureProto(sig))))
}

//export TF_GraphVersions
func TF_GraphVersions(_ ref, result *C.TF_Buffer, s *C.TF_Status) {
	defer report(s)
	fill(result, encode(&tfpb.VersionDef{Producer: graphdef.Producer}))
}

//export TF_AddGradients
func TF_AddGradients(g ref, ys *C.TF_Output, ny int32, xs *C.TF_Output, nx int32, weights *C.TF_Output,
	s *C.TF_Status, results *C.TF_Output,
) {
	TF_AddGradientsWithPrefix(g, nil, ys, ny, xs, nx, weights, s, results)
}

//export TF_AddGradientsWithPrefix
func TF_AddGradientsWithPrefix(g ref, prefix *C.char, ys *C.TF_Output, ny int32, xs *C.TF_Output, nx int32,
	weights *C.TF_Output, s *C.TF_Status, results *C.TF_Output,
) {
	defer report(s)
	object, options := deref[graphObject](g), []session.GradientOption{session.GradientPrefix(goString(prefix))}
	if weights != nil {
		options = append(options, session.Cotangents(xslices.Map(array(weights, ny), object.tensorName)...))
	}
	sources := xslices.Map(array(xs, nx), object.tensorName)
	for i, name := range must(object.Gradients(xslices.Map(array(ys, ny), object.tensorName), sources, options...)) {
		if name == "" {
			invalid("no gradient reaches %q", sources[i])
		}
		array(results, nx)[i] = object.output(name)
	}
}

//export TF_TryEvaluateConstant
func TF_TryEvaluateConstant(g ref, o C.TF_Output, result **C.TF_Tensor, s *C.TF_Status) bool {
	defer report(s)
	*result = nil
	object := deref[graphObject](g)
	name := object.tensorName(o)
	if value, known := must(object.source().DescribeTensor(name)).Value(); known {
		*result = exportTensor(value.Retain())
		return true
	}
	for _, d := range must(object.source().Needed(graphdef.Cut{Fetches: []string{name}})) {
		if sig, err := op.SignatureOf(d.Op); err != nil || sig.Effect() != op.NoEffect || strings.HasPrefix(d.Op, "Placeholder") {
			return false
		}
	}
	values := must(session.New(object.Graph).Run(context.Background(), nil, []string{name}))
	*result = exportTensor(must((*tensor.Handle)(values[0]).Host(context.Background())))
	return true
}
