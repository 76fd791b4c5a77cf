//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"slices"
	"strings"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// attrKinds is indexed by TF_AttrType.
var attrKinds = []string{"string", "int", "float", "bool", "type", "shape", "tensor", "placeholder", "func"}

// parseKind reads a kind as a signature spells it.
func parseKind(kind string) (number int32, list bool) {
	kind, list = strings.CutPrefix(strings.TrimSuffix(kind, ")"), "list(")
	return int32(slices.Index(attrKinds, kind)), list
}

// declares reports whether an op takes an attribute, as all take annotations.
func declares(sig *op.Signature, name string) bool {
	return sig.Attr(name) != nil || strings.HasPrefix(name, "_")
}

// The rest of this file reads values from C, alike for eager ops and for the nodes of graphs.

func stringOf(data *byte, size int) string { return string(array(data, size)) }

func stringsOf(data **byte, sizes *int, count int32) []string {
	list := make([]string, len(array(data, count)))
	for i, size := range array(sizes, count) {
		list[i] = stringOf(array(data, count)[i], size)
	}
	return list
}

func listOf[T any](values *T, count int32) []T { return append([]T{}, array(values, count)...) }

func boolsOf(values *byte, count int32) []bool {
	return xslices.Map(array(values, count), func(b byte) bool { return b != 0 })
}

func attrDType(number int32) dense.DType { return wire.DType(tfpb.DataType(number)) }

func shapeOf(dims *int, rank int32) op.Shape {
	if rank < 0 {
		return op.Shape{}
	}
	if rank > dense.MaxRank {
		invalid("a shape cannot have %d dimensions", rank)
	}
	return op.Dims(xslices.Map(array(dims, rank), func(size int) int { return max(size, op.Unknown) })...)
}

func shapesOf(dims **int, ranks *int32, count int32) []op.Shape {
	list := make([]op.Shape, len(array(dims, count)))
	for i, rank := range array(ranks, count) {
		list[i] = shapeOf(array(dims, count)[i], rank)
	}
	return list
}

func decodeShape(data string) op.Shape {
	return must(wire.Shape(decode(new(tfpb.TensorShapeProto), unsafe.StringData(data), len(data))))
}

func decodeAttr(data *byte, size int) any {
	return must(wire.Attr(decode(new(tfpb.AttrValue), data, size), nil))
}
