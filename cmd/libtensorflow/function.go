//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"hash/fnv"
	"strconv"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
)

// function is a TF_Function, and also a TF_AbstractFunction.
type function struct {
	def  *tfpb.FunctionDef
	name *C.char
}

func newFunction(def *tfpb.FunctionDef) ref {
	return newRef(&function{def, C.CString(def.GetSignature().GetName())})
}

// withHash renames a function after its contents, so that equal names mean equal functions.
func withHash(def *tfpb.FunctionDef) *tfpb.FunctionDef {
	h := fnv.New64a()
	h.Write(encode(def))
	def.Signature.Name += "_" + strconv.FormatUint(h.Sum64(), 36)
	return def
}

func (g *graphObject) addFunctions(defs ...*tfpb.FunctionDef) {
	must(g.source().Extend(encode(&tfpb.GraphDef{Library: &tfpb.FunctionDefLibrary{Function: defs}})))
}

func (g *graphObject) functions() []*tfpb.FunctionDef {
	return xslices.Map(g.source().FunctionDefs(), func(def tfpb.Raw) *tfpb.FunctionDef {
		return decode(new(tfpb.FunctionDef), unsafe.SliceData(def), len(def))
	})
}

//export TF_GraphToFunction
func TF_GraphToFunction(g ref, name *C.char, hash byte, count int32, body *ref, nin int32, inputs *C.TF_Output,
	nout int32, outputs *C.TF_Output, outputNames **C.char, options ref, note *C.char, s *C.TF_Status,
) ref {
	return TF_GraphToFunctionWithControlOutputs(g, name, hash, count, body, nin, inputs, nout, outputs, outputNames,
		0, nil, nil, options, note, s)
}

//export TF_GraphToFunctionWithControlOutputs
func TF_GraphToFunctionWithControlOutputs(g ref, name *C.char, hash byte, count int32, body *ref, nin int32,
	inputs *C.TF_Output, nout int32, outputs *C.TF_Output, outputNames **C.char, ntargets int32, targets *ref,
	targetNames **C.char, _ ref, note *C.char, s *C.TF_Status,
) ref {
	defer report(s)
	from := deref[graphObject](g)
	e := graphdef.Excerpt{Cut: graphdef.Cut{
		Name:    goString(name),
		Feeds:   xslices.Map(array(inputs, nin), from.tensorName),
		Fetches: xslices.Map(array(outputs, nout), from.tensorName),
		Targets: xslices.Map(array(targets, ntargets), from.nodeName),
	}}
	if count != -1 {
		e.Body = xslices.Map(array(body, count), from.nodeName)
	}
	if outputNames != nil {
		e.FetchNames = xslices.Map(array(outputNames, nout), goString)
	}
	if targetNames != nil {
		e.TargetNames = xslices.Map(array(targetNames, ntargets), goString)
	}
	def := must(from.source().Excerpt(e))
	if note != nil {
		def.Signature.Description = []byte(goString(note))
	}
	if hash != 0 {
		withHash(def)
	}
	return newFunction(def)
}

//export TF_FunctionImportFunctionDef
func TF_FunctionImportFunctionDef(def *byte, size int, s *C.TF_Status) ref {
	defer report(s)
	return newFunction(decode(new(tfpb.FunctionDef), def, size))
}

//export TF_DeleteFunction
func TF_DeleteFunction(f ref) {
	defer contain()
	if f != 0 {
		C.free(unsafe.Pointer(take[function](f).name))
	}
}

//export TF_FunctionName
func TF_FunctionName(f ref) *C.char {
	defer contain()
	return deref[function](f).name
}

//export TF_FunctionToFunctionDef
func TF_FunctionToFunctionDef(f ref, result *C.TF_Buffer, s *C.TF_Status) {
	defer report(s)
	fill(result, encode(deref[function](f).def))
}

//export TF_FunctionSetAttrValueProto
func TF_FunctionSetAttrValueProto(f ref, name *C.char, value *byte, size int, s *C.TF_Status) {
	defer report(s)
	def := deref[function](f).def
	if def.Attr == nil {
		def.Attr = map[string]*tfpb.AttrValue{}
	}
	def.Attr[goString(name)] = decode(new(tfpb.AttrValue), value, size)
}

//export TF_FunctionGetAttrValueProto
func TF_FunctionGetAttrValueProto(f ref, name *C.char, result *C.TF_Buffer, s *C.TF_Status) {
	defer report(s)
	def := deref[function](f).def
	value := def.GetAttr()[goString(name)]
	if value == nil {
		invalid("function %q has no attribute %q", def.GetSignature().GetName(), goString(name))
	}
	fill(result, encode(value))
}

//export TF_GraphCopyFunction
func TF_GraphCopyFunction(g, f, gradient ref, s *C.TF_Status) {
	defer report(s)
	forward := deref[function](f).def
	library := &tfpb.FunctionDefLibrary{Function: []*tfpb.FunctionDef{forward}}
	if gradient != 0 {
		backward := deref[function](gradient).def
		library.Function = append(library.Function, backward)
		library.Gradient = []*tfpb.GradientDef{
			{FunctionName: forward.GetSignature().GetName(), GradientFunc: backward.GetSignature().GetName()},
		}
	}
	must(deref[graphObject](g).source().Extend(encode(&tfpb.GraphDef{Library: library})))
}

//export TF_GraphNumFunctions
func TF_GraphNumFunctions(g ref) int32 {
	defer contain()
	return int32(len(deref[graphObject](g).source().FunctionDefs()))
}

//export TF_GraphGetFunctions
func TF_GraphGetFunctions(g ref, results *ref, room int32, s *C.TF_Status) int32 {
	defer report(s)
	defs := deref[graphObject](g).functions()
	return deliver(xslices.Map(defs[:min(len(defs), len(array(results, room)))], newFunction), results, room)
}
