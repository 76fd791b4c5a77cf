//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"maps"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/session"
)

// description is a TF_OperationDescription. Its mistakes are reported when it is finished.
type description struct {
	graph  *graphObject
	def    session.Def
	inputs []C.TF_Output
	after  []ref
	lists  map[int]int // the length of each argument that is a list, by position
	given  int         // the number of arguments
}

func (g *graphObject) describe(opName, name string) *description {
	return &description{graph: g, def: session.Def{Op: opName, Name: name, Attrs: runnel.Attrs{}}, lists: map[int]int{}}
}

func (d *description) set(name string, value any) { d.def.Attrs[name] = value }

func (d *description) finish() *operation {
	sig := must(d.graph.source().Signature(d.def.Op))
	maps.DeleteFunc(d.def.Attrs, func(name string, _ any) bool { return !declares(sig, name) })
	d.def.Inputs = xslices.Map(d.inputs, d.graph.tensorName)
	d.def.After = xslices.Map(d.after, d.graph.nodeName)
	first := 0
	for i, arg := range sig.Inputs[:min(d.given, len(sig.Inputs))] {
		length, list := d.lists[i]
		switch {
		case list != arg.IsList():
			invalid("input %s of %s: TF_AddInputList is for lists, and only for them", arg.Name, sig.Name)
		case !list:
			length = 1
		case arg.NumberAttr != "":
			d.set(arg.NumberAttr, length)
		default:
			d.set(arg.TypeListAttr, xslices.Map(d.inputs[first:first+length], func(o C.TF_Output) dense.DType {
				return edgeOf(o).DType()
			}))
		}
		first += length
	}
	if d.def.Name == "" {
		invalid("a node of %s needs a name", sig.Name)
	}
	return d.graph.operation(must(d.graph.Add(d.def)).Name())
}

//export TF_NewOperation
func TF_NewOperation(g ref, opName, name *C.char) ref {
	defer contain()
	return newRef(deref[graphObject](g).describe(goString(opName), goString(name)))
}

//export TF_FinishOperation
func TF_FinishOperation(d ref, s *C.TF_Status) ref {
	defer report(s)
	return take[description](d).finish().self
}

//export TF_SetDevice
func TF_SetDevice(d ref, name *C.char) {
	defer contain()
	deref[description](d).def.Device = goString(name)
}

//export TF_AddInput
func TF_AddInput(d ref, input C.TF_Output) {
	defer contain()
	desc := deref[description](d)
	desc.inputs = append(desc.inputs, input)
	desc.given++
}

//export TF_AddInputList
func TF_AddInputList(d ref, inputs *C.TF_Output, count int32) {
	defer contain()
	desc := deref[description](d)
	desc.inputs, desc.lists[desc.given] = append(desc.inputs, array(inputs, count)...), int(count)
	desc.given++
}

//export TF_AddControlInput
func TF_AddControlInput(d, before ref) {
	defer contain()
	desc := deref[description](d)
	desc.after = append(desc.after, before)
}

//export TF_ColocateWith
func TF_ColocateWith(d, other ref) {
	defer contain()
	desc := deref[description](d)
	desc.set("_class", append(op.Attrs(desc.def.Attrs).Strs("_class"), "loc:@"+desc.graph.nodeName(other)))
}

//export TF_SetAttrString
func TF_SetAttrString(d ref, name *C.char, value *byte, size int) {
	defer contain()
	deref[description](d).set(goString(name), stringOf(value, size))
}

//export TF_SetAttrInt
func TF_SetAttrInt(d ref, name *C.char, value int) {
	defer contain()
	deref[description](d).set(goString(name), value)
}

//export TF_SetAttrFloat
func TF_SetAttrFloat(d ref, name *C.char, value float32) {
	defer contain()
	deref[description](d).set(goString(name), value)
}

//export TF_SetAttrBool
func TF_SetAttrBool(d ref, name *C.char, value byte) {
	defer contain()
	deref[description](d).set(goString(name), value != 0)
}

//export TF_SetAttrType
func TF_SetAttrType(d ref, name *C.char, value int32) {
	defer contain()
	deref[description](d).set(goString(name), attrDType(value))
}

//export TF_SetAttrStringList
func TF_SetAttrStringList(d ref, name *C.char, values **byte, sizes *int, count int32) {
	defer contain()
	deref[description](d).set(goString(name), stringsOf(values, sizes, count))
}

//export TF_SetAttrIntList
func TF_SetAttrIntList(d ref, name *C.char, values *int, count int32) {
	defer contain()
	deref[description](d).set(goString(name), listOf(values, count))
}

//export TF_SetAttrFloatList
func TF_SetAttrFloatList(d ref, name *C.char, values *float32, count int32) {
	defer contain()
	deref[description](d).set(goString(name), listOf(values, count))
}

//export TF_SetAttrBoolList
func TF_SetAttrBoolList(d ref, name *C.char, values *byte, count int32) {
	defer contain()
	deref[description](d).set(goString(name), boolsOf(values, count))
}

//export TF_SetAttrTypeList
func TF_SetAttrTypeList(d ref, name *C.char, values *int32, count int32) {
	defer contain()
	deref[description](d).set(goString(name), xslices.Map(array(values, count), attrDType))
}

//export TF_SetAttrShape
func TF_SetAttrShape(d ref, name *C.char, dims *int, rank int32) {
	defer contain()
	deref[description](d).set(goString(name), shapeOf(dims, rank))
}

//export TF_SetAttrShapeList
func TF_SetAttrShapeList(d ref, name *C.char, dims **int, ranks *int32, count int32) {
	defer contain()
	deref[description](d).set(goString(name), shapesOf(dims, ranks, count))
}

//export TF_SetAttrTensor
func TF_SetAttrTensor(d ref, name *C.char, value *C.TF_Tensor, s *C.TF_Status) {
	defer report(s)
	deref[description](d).set(goString(name), copyOfTensor(value))
}

//export TF_SetAttrValueProto
func TF_SetAttrValueProto(d ref, name *C.char, value *byte, size int, s *C.TF_Status) {
	defer report(s)
	deref[description](d).set(goString(name), decodeAttr(value, size))
}

//export TF_SetAttrFuncName
func TF_SetAttrFuncName(d ref, name *C.char, value *byte, size int) {
	defer contain()
	deref[description](d).set(goString(name), op.Func{Name: stringOf(value, size)})
}

//export TF_SetAttrTensorList
func TF_SetAttrTensorList(d ref, name *C.char, values **C.TF_Tensor, count int32, s *C.TF_Status) {
	defer report(s)
	deref[description](d).set(goString(name), xslices.Map(array(values, count), copyOfTensor))
}

//export TF_SetAttrTensorShapeProto
func TF_SetAttrTensorShapeProto(d ref, name *C.char, value *byte, size int, s *C.TF_Status) {
	defer report(s)
	deref[description](d).set(goString(name), decodeShape(stringOf(value, size)))
}

//export TF_SetAttrTensorShapeProtoList
func TF_SetAttrTensorShapeProtoList(d ref, name *C.char, values **byte, sizes *int, count int32, s *C.TF_Status) {
	defer report(s)
	deref[description](d).set(goString(name), xslices.Map(stringsOf(values, sizes, count), decodeShape))
}
