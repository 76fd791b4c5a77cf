//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"maps"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

//export TFE_OpSetAttrString
func TFE_OpSetAttrString(o ref, name *C.char, value *byte, size int) {
	defer contain()
	deref[eagerOp](o).set(goString(name), stringOf(value, size))
}

//export TFE_OpSetAttrInt
func TFE_OpSetAttrInt(o ref, name *C.char, value int) {
	defer contain()
	deref[eagerOp](o).set(goString(name), value)
}

//export TFE_OpSetAttrFloat
func TFE_OpSetAttrFloat(o ref, name *C.char, value float32) {
	defer contain()
	deref[eagerOp](o).set(goString(name), value)
}

//export TFE_OpSetAttrBool
func TFE_OpSetAttrBool(o ref, name *C.char, value byte) {
	defer contain()
	deref[eagerOp](o).set(goString(name), value != 0)
}

//export TFE_OpSetAttrType
func TFE_OpSetAttrType(o ref, name *C.char, value int32) {
	defer contain()
	deref[eagerOp](o).set(goString(name), attrDType(value))
}

//export TFE_OpSetAttrStringList
func TFE_OpSetAttrStringList(o ref, name *C.char, values **byte, sizes *int, count int32) {
	defer contain()
	deref[eagerOp](o).set(goString(name), stringsOf(values, sizes, count))
}

//export TFE_OpSetAttrIntList
func TFE_OpSetAttrIntList(o ref, name *C.char, values *int, count int32) {
	defer contain()
	deref[eagerOp](o).set(goString(name), listOf(values, count))
}

//export TFE_OpSetAttrFloatList
func TFE_OpSetAttrFloatList(o ref, name *C.char, values *float32, count int32) {
	defer contain()
	deref[eagerOp](o).set(goString(name), listOf(values, count))
}

//export TFE_OpSetAttrBoolList
func TFE_OpSetAttrBoolList(o ref, name *C.char, values *byte, count int32) {
	defer contain()
	deref[eagerOp](o).set(goString(name), boolsOf(values, count))
}

//export TFE_OpSetAttrTypeList
func TFE_OpSetAttrTypeList(o ref, name *C.char, values *int32, count int32) {
	defer contain()
	deref[eagerOp](o).set(goString(name), xslices.Map(array(values, count), attrDType))
}

//export TFE_OpSetAttrShape
func TFE_OpSetAttrShape(o ref, name *C.char, dims *int, rank int32, s *C.TF_Status) {
	defer report(s)
	deref[eagerOp](o).set(goString(name), shapeOf(dims, rank))
}

//export TFE_OpSetAttrShapeList
func TFE_OpSetAttrShapeList(o ref, name *C.char, dims **int, ranks *int32, count int32, s *C.TF_Status) {
	defer report(s)
	deref[eagerOp](o).set(goString(name), shapesOf(dims, ranks, count))
}

//export TFE_OpSetAttrTensor
func TFE_OpSetAttrTensor(o ref, name *C.char, value *C.TF_Tensor, s *C.TF_Status) {
	defer report(s)
	deref[eagerOp](o).set(goString(name), copyOfTensor(value))
}

//export TFE_OpSetAttrValueProto
func TFE_OpSetAttrValueProto(o ref, name *C.char, value *byte, size int, s *C.TF_Status) {
	defer report(s)
	deref[eagerOp](o).set(goString(name), decodeAttr(value, size))
}

//export TFE_OpSetAttrFunctionName
func TFE_OpSetAttrFunctionName(o ref, name *C.char, value *byte, size int) {
	defer contain()
	deref[eagerOp](o).set(goString(name), op.Func{Name: stringOf(value, size)})
}

//export TFE_OpSetAttrFunction
func TFE_OpSetAttrFunction(o ref, name *C.char, value ref) {
	defer contain()
	deref[eagerOp](o).set(goString(name), funcOf(value))
}

//export TFE_OpSetAttrFunctionList
func TFE_OpSetAttrFunctionList(o ref, name *C.char, values *ref, count int32) {
	defer contain()
	deref[eagerOp](o).set(goString(name), xslices.Map(array(values, count), funcOf))
}

func funcOf(o ref) op.Func {
	call := deref[eagerOp](o)
	return op.Func{Name: call.name, Attrs: maps.Clone(call.attrs)}
}

func attrType(sig *op.Signature, name string, isList *bool) (kind int32) {
	def := sig.Attr(name)
	if def == nil {
		invalid("%s has no attribute %q", sig.Name, name)
	}
	kind, *isList = parseKind(def.Kind)
	return kind
}

//export TFE_OpGetAttrType
func TFE_OpGetAttrType(o ref, name *C.char, isList *bool, s *C.TF_Status) int32 {
	defer report(s)
	return attrType(deref[eagerOp](o).signature, goString(name), isList)
}

//export TFE_OpNameGetAttrType
func TFE_OpNameGetAttrType(ctx ref, opName, name *C.char, isList *bool, s *C.TF_Status) int32 {
	defer report(s)
	sig, _ := deref[eagerContext](ctx).signature(goString(opName))
	return attrType(sig, goString(name), isList)
}

// knownAttrs returns the attributes that were set, and those that the inputs decide if they are all there.
func (o *eagerOp) knownAttrs() op.Attrs {
	known := op.Attrs{}
	if n, err := op.BindSignature(o.signature, o.attrs, xslices.Map(o.inputs, (*tensorHandle).dtype)); err == nil {
		for _, arg := range o.signature.Inputs {
			maps.Copy(known, n.Only(arg.TypeAttr, arg.NumberAttr, arg.TypeListAttr))
		}
	}
	maps.Copy(known, o.attrs)
	return known
}

//export TFE_OpGetAttrs
func TFE_OpGetAttrs(o ref) ref { return o }

//export TFE_OpAddAttrs
func TFE_OpAddAttrs(o, attrs ref) {
	defer contain()
	for name, value := range deref[eagerOp](attrs).knownAttrs() {
		deref[eagerOp](o).set(name, value)
	}
}

//export TFE_OpAttrsSerialize
func TFE_OpAttrsSerialize(attrs ref, result *C.TF_Buffer, s *C.TF_Status) {
	defer report(s)
	o := deref[eagerOp](attrs)
	fill(result, encode(&tfpb.NameAttrList{Name: o.name, Attr: must(wire.AttrsProto(o.knownAttrs()))}))
}
