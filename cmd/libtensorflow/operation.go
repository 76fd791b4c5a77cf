//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/session"
)

// refOffset is what TensorFlow adds to the number of a dtype for a reference to it.
const refOffset = 100

// operation is a TF_Operation.
type operation struct {
	self  ref
	graph *graphObject
	def   *graphdef.NodeDef
	name  *C.char

	firstOutput string // its name, which each run of a session would otherwise build
}

func (o *operation) port(index int) C.TF_Output {
	return C.TF_Output{oper: C.runnel_ref(o.self), index: C.int(index)}
}

func (o *operation) node() *session.Node { return o.graph.Node(o.def.Name) }

func (o *operation) described() *graph.Node { return must(o.graph.source().Describe(o.def)) }

func edgeOf(port C.TF_Output) graph.Edge {
	g := deref[operation](ref(port.oper)).graph
	return must(g.source().DescribeTensor(g.tensorName(port)))
}

// portType returns the TF_DataType of the tensor at a flat index among args.
func portType(n *graph.Node, args []op.Arg, dtypes []dense.DType, index C.int) int32 {
	rest := int(index)
	for _, arg := range args {
		if rest -= n.Length(arg); rest < 0 && arg.Ref {
			return int32(dtypes[index]) + refOffset
		} else if rest < 0 {
			break
		}
	}
	return int32(dtypes[index])
}

//export TF_OperationName
func TF_OperationName(oper ref) *C.char {
	defer contain()
	return deref[operation](oper).name
}

//export TF_OperationOpType
func TF_OperationOpType(oper ref) *C.char {
	defer contain()
	return intern(deref[operation](oper).def.Op)
}

//export TF_OperationDevice
func TF_OperationDevice(oper ref) *C.char {
	defer contain()
	return intern(deref[operation](oper).def.Device())
}

//export TF_OperationToNodeDef
func TF_OperationToNodeDef(oper ref, result *C.TF_Buffer, s *C.TF_Status) {
	defer report(s)
	fill(result, deref[operation](oper).node().NodeDef())
}

//export TF_OperationNumOutputs
func TF_OperationNumOutputs(oper ref) int32 {
	defer contain()
	return int32(len(deref[operation](oper).described().OutTypes))
}

//export TF_OperationOutputType
func TF_OperationOutputType(port C.TF_Output) int32 {
	defer contain()
	n := deref[operation](ref(port.oper)).described()
	return portType(n, n.Sig.Outputs, n.OutTypes, port.index)
}

//export TF_OperationOutputListLength
func TF_OperationOutputListLength(oper ref, name *C.char, s *C.TF_Status) (length int32) {
	defer report(s)
	length = -1
	n := deref[operation](oper).described()
	return argumentLength(n.Sig.Outputs, n.Attrs, goString(name))
}

//export TF_OperationNumInputs
func TF_OperationNumInputs(oper ref) int32 {
	defer contain()
	return int32(len(deref[operation](oper).node().Inputs()))
}

//export TF_OperationInputType
func TF_OperationInputType(port C.TF_Input) int32 {
	defer contain()
	n := deref[operation](ref(port.oper)).described()
	return portType(n, n.Sig.Inputs, n.InTypes, port.index)
}

//export TF_OperationInputListLength
func TF_OperationInputListLength(oper ref, name *C.char, s *C.TF_Status) (length int32) {
	defer report(s)
	length = -1
	n := deref[operation](oper).described()
	return argumentLength(n.Sig.Inputs, n.Attrs, goString(name))
}

//export TF_OperationInput
func TF_OperationInput(port C.TF_Input) C.TF_Output {
	defer contain()
	o := deref[operation](ref(port.oper))
	return o.graph.output(o.node().Inputs()[port.index])
}

//export TF_OperationAllInputs
func TF_OperationAllInputs(oper ref, results *C.TF_Output, room int32) {
	defer contain()
	o := deref[operation](oper)
	copy(array(results, room), xslices.Map(o.node().Inputs(), o.graph.output))
}

func consumers(port C.TF_Output) []C.TF_Input {
	g := deref[operation](ref(port.oper)).graph
	return xslices.Map(g.usesOf(g.tensorName(port)), func(u use) C.TF_Input {
		return C.TF_Input(g.operation(u.node).port(u.index))
	})
}

// deliver copies as much of a list as there is room for, and returns its whole length.
func deliver[T any](list []T, results *T, room int32) int32 {
	copy(array(results, room), list)
	return int32(len(list))
}

//export TF_OperationOutputNumConsumers
func TF_OperationOutputNumConsumers(port C.TF_Output) int32 {
	return TF_OperationOutputConsumers(port, nil, 0)
}

//export TF_OperationOutputConsumers
func TF_OperationOutputConsumers(port C.TF_Output, results *C.TF_Input, room int32) int32 {
	defer contain()
	return deliver(consumers(port), results, room)
}

//export TF_OperationNumControlInputs
func TF_OperationNumControlInputs(oper ref) int32 { return TF_OperationGetControlInputs(oper, nil, 0) }

//export TF_OperationGetControlInputs
func TF_OperationGetControlInputs(oper ref, results *ref, room int32) int32 {
	defer contain()
	o := deref[operation](oper)
	before := xslices.Map(o.node().After(), func(name string) ref { return o.graph.operation(name).self })
	return deliver(before, results, room)
}

//export TF_OperationNumControlOutputs
func TF_OperationNumControlOutputs(oper ref) int32 {
	return TF_OperationGetControlOutputs(oper, nil, 0)
}

//export TF_OperationGetControlOutputs
func TF_OperationGetControlOutputs(oper ref, results *ref, room int32) int32 {
	defer contain()
	o := deref[operation](oper)
	followers := xslices.Map(o.graph.usesOf("^"+o.def.Name), func(u use) ref { return o.graph.operation(u.node).self })
	return deliver(followers, results, room)
}
