//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// attr returns an attribute that the node has or takes by default, or nil.
func (o *operation) attr(name string) any {
	if value := o.described().Attrs[name]; value != nil {
		return value
	}
	// A description leaves out the hints that only TensorFlow's optimizer reads.
	for entry := range o.def.Encoded().All(fieldnum.NodeDef_Attr) {
		if value := entry.Get(fieldnum.MapEntry_Value); string(entry.Get(fieldnum.MapEntry_Key)) == name {
			return decodeAttr(unsafe.SliceData(value), len(value))
		}
	}
	return nil
}

// attrAs returns an attribute, which must be a T.
func attrAs[T any](oper ref, name *C.char) T {
	o := deref[operation](oper)
	value := o.attr(goString(name))
	if value == nil {
		invalid("operation %q has no attribute %q", o.def.Name, goString(name))
	}
	typed, ok := value.(T)
	empty, untyped := value.([]int) // an empty list does not say of what
	if !ok && (!untyped || len(empty) > 0 || reflect.TypeFor[T]().Kind() != reflect.Slice) {
		invalid("attribute %q of %q is of another type than was asked for", goString(name), o.def.Name)
	}
	return typed
}

// firstOf returns as much of a list attribute as there is room for.
func firstOf[T any](oper ref, name *C.char, room int32) []T {
	list := attrAs[[]T](oper, name)
	return list[:min(len(list), int(max(room, 0)))]
}

func dtypeNumber(d dense.DType) int32 { return int32(d) }

//export TF_OperationGetAttrMetadata
func TF_OperationGetAttrMetadata(oper ref, name *C.char, s *C.TF_Status) C.TF_AttrMetadata {
	defer report(s)
	m := C.TF_AttrMetadata{list_size: -1, total_size: -1}
	elements := []any{attrAs[any](oper, name)}
	if list := reflect.ValueOf(elements[0]); list.Kind() == reflect.Slice {
		m.is_list, m.list_size, elements = 1, C.int64_t(list.Len()), []any{reflect.Zero(list.Type().Elem()).Interface()}
		for _, element := range list.Seq2() {
			elements = append(elements, element.Interface())
		}
	}
	kind, total := "", 0
	for _, element := range elements { // the first of a list only gives the kind, and adds nothing to the total
		switch v := element.(type) {
		case string:
			kind, total = "string", total+len(v)
		case op.Shape:
			kind, total = "shape", total+len(v.Dims)
		case int:
			kind = "int"
		case float32:
			kind = "float"
		case bool:
			kind = "bool"
		case dense.DType:
			kind = "type"
		case dense.Tensor:
			kind = "tensor"
		case op.Func:
			kind = "func"
		}
	}
	if shape, one := elements[0].(op.Shape); one && m.is_list == 0 {
		total = shape.Rank()
	}
	if kind == "string" || kind == "shape" {
		m.total_size = C.int64_t(total)
	}
	m.kind = C.int(slices.Index(attrKinds, kind))
	return m
}

//export TF_OperationGetAttrString
func TF_OperationGetAttrString(oper ref, name *C.char, result *byte, room int, s *C.TF_Status) {
	defer report(s)
	copy(array(result, room), attrAs[string](oper, name))
}

//export TF_OperationGetAttrInt
func TF_OperationGetAttrInt(oper ref, name *C.char, result *int, s *C.TF_Status) {
	defer report(s)
	*result = attrAs[int](oper, name)
}

//export TF_OperationGetAttrFloat
func TF_OperationGetAttrFloat(oper ref, name *C.char, result *float32, s *C.TF_Status) {
	defer report(s)
	*result = attrAs[float32](oper, name)
}

//export TF_OperationGetAttrBool
func TF_OperationGetAttrBool(oper ref, name *C.char, result *bool, s *C.TF_Status) {
	defer report(s)
	*result = attrAs[bool](oper, name)
}

//export TF_OperationGetAttrType
func TF_OperationGetAttrType(oper ref, name *C.char, result *int32, s *C.TF_Status) {
	defer report(s)
	*result = dtypeNumber(attrAs[dense.DType](oper, name))
}

//export TF_OperationGetAttrShape
func TF_OperationGetAttrShape(oper ref, name *C.char, result *int, room int32, s *C.TF_Status) {
	defer report(s)
	copy(array(result, max(room, 0)), attrAs[op.Shape](oper, name).Dims)
}

//export TF_OperationGetAttrTensorShapeProto
func TF_OperationGetAttrTensorShapeProto(oper ref, name *C.char, result *C.TF_Buffer, s *C.TF_Status) {
	defer report(s)
	fill(result, encode(wire.ShapeProto(attrAs[op.Shape](oper, name))))
}

//export TF_OperationGetAttrTensor
func TF_OperationGetAttrTensor(oper ref, name *C.char, result **C.TF_Tensor, s *C.TF_Status) {
	defer report(s)
	*result = nil
	*result = exportTensor(attrAs[dense.Tensor](oper, name).Retain())
}

//export TF_OperationGetAttrValueProto
func TF_OperationGetAttrValueProto(oper ref, name *C.char, result *C.TF_Buffer, s *C.TF_Status) {
	defer report(s)
	fill(result, encode(must(wire.AttrProto(attrAs[any](oper, name)))))
}

//export TF_OperationGetAttrIntList
func TF_OperationGetAttrIntList(oper ref, name *C.char, results *int, room int32, s *C.TF_Status) {
	defer report(s)
	deliver(attrAs[[]int](oper, name), results, room)
}

//export TF_OperationGetAttrFloatList
func TF_OperationGetAttrFloatList(oper ref, name *C.char, results *float32, room int32, s *C.TF_Status) {
	defer report(s)
	deliver(attrAs[[]float32](oper, name), results, room)
}

//export TF_OperationGetAttrBoolList
func TF_OperationGetAttrBoolList(oper ref, name *C.char, results *bool, room int32, s *C.TF_Status) {
	defer report(s)
	deliver(attrAs[[]bool](oper, name), results, room)
}

//export TF_OperationGetAttrTypeList
func TF_OperationGetAttrTypeList(oper ref, name *C.char, results *int32, room int32, s *C.TF_Status) {
	defer report(s)
	deliver(xslices.Map(attrAs[[]dense.DType](oper, name), dtypeNumber), results, room)
}

// pack copies lists one after another into storage, and notes where each starts and how long it is.
func pack[T any, N int | int32](lists [][]T, storage []T, starts **T, lengths *N) {
	for i, list := range lists {
		if len(list) > len(storage) {
			invalid("the storage is too small for the attribute")
		}
		array(starts, len(lists))[i], array(lengths, len(lists))[i] = unsafe.SliceData(storage), N(len(list))
		storage = storage[copy(storage, list):]
	}
}

//export TF_OperationGetAttrStringList
func TF_OperationGetAttrStringList(oper ref, name *C.char, results **byte, sizes *int, room int32, storage *byte,
	storageSize int, s *C.TF_Status,
) {
	defer report(s)
	texts := xslices.Map(firstOf[string](oper, name, room), func(text string) []byte { return []byte(text) })
	pack(texts, array(storage, storageSize), results, sizes)
}

//export TF_OperationGetAttrShapeList
func TF_OperationGetAttrShapeList(oper ref, name *C.char, results **int, ranks *int32, room int32, storage *int,
	storageSize int32, s *C.TF_Status,
) {
	defer report(s)
	shapes := firstOf[op.Shape](oper, name, room)
	lists := xslices.Map(shapes, func(shape op.Shape) []int { return shape.Dims })
	pack(lists, array(storage, storageSize), results, ranks)
	deliver(xslices.Map(shapes, func(shape op.Shape) int32 { return int32(shape.Rank()) }), ranks, room)
}

//export TF_OperationGetAttrTensorShapeProtoList
func TF_OperationGetAttrTensorShapeProtoList(oper ref, name *C.char, results **C.TF_Buffer, room int32,
	s *C.TF_Status,
) {
	defer report(s)
	for i, shape := range firstOf[op.Shape](oper, name, room) {
		array(results, room)[i] = newBuffer(encode(wire.ShapeProto(shape)))
	}
}

//export TF_OperationGetAttrTensorList
func TF_OperationGetAttrTensorList(oper ref, name *C.char, results **C.TF_Tensor, room int32, s *C.TF_Status) {
	defer report(s)
	for i, t := range firstOf[dense.Tensor](oper, name, room) {
		array(results, room)[i] = exportTensor(t.Retain())
	}
}
