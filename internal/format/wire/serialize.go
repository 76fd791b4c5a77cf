package wire

import (
	"bytes"
	"encoding/binary"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
)

// StringForm is where a serialized tensor holds strings. TensorFlow's ops differ in that.
type StringForm bool

// The forms of strings.
const (
	Listed StringForm = false // in string_val
	Packed StringForm = true  // in tensor_content: every length, and then every string
)

// The tags of the fields that Serialize writes.
const (
	dtypeTag   = fieldnum.TensorProto_Dtype<<3 | byte(protowire.VarintType)
	shapeTag   = fieldnum.TensorProto_TensorShape<<3 | byte(protowire.BytesType)
	contentTag = fieldnum.TensorProto_TensorContent<<3 | byte(protowire.BytesType)
	stringTag  = fieldnum.TensorProto_StringVal<<3 | byte(protowire.BytesType)
	dimTag     = fieldnum.TensorShapeProto_Dim<<3 | byte(protowire.BytesType)
	sizeTag    = fieldnum.Dim_Size<<3 | byte(protowire.VarintType)
)

// Serialize returns t as an encoded TensorProto, with the bytes that TensorFlow would write. It builds no message.
func Serialize(t dense.Tensor, form StringForm) (string, error) {
	if !t.Valid() || t.DType().IsOpaque() {
		return "", notStorable(t.DType())
	}
	var room [64]byte
	head := appendHeader(room[:0], t.DType(), t.Shape())
	if t.Len() == 0 {
		return string(head), nil
	}
	if t.DType() != dense.String {
		head = binary.AppendUvarint(append(head, contentTag), uint64(len(t.Bytes())))
		limit.Block(len(t.Bytes()), 1)
		return asString(bytes.Join([][]byte{head, t.Bytes()}, nil)), nil // which does not clear its memory first
	}
	list, size := dense.Data[string](t), 0
	for _, s := range list {
		size += protowire.SizeBytes(len(s))
	}
	if form == Listed {
		out := append(limit.Make[byte](len(head) + len(list) + size)[:0], head...)
		for _, s := range list {
			out = append(binary.AppendUvarint(append(out, stringTag), uint64(len(s))), s...)
		}
		return asString(out), nil
	}
	head = binary.AppendUvarint(append(head, contentTag), uint64(size))
	out := append(limit.Make[byte](len(head) + size)[:0], head...)
	for _, s := range list {
		out = binary.AppendUvarint(out, uint64(len(s)))
	}
	for _, s := range list {
		out = append(out, s...)
	}
	return asString(out), nil
}

// asString takes over b, which must not change again.
func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func appendHeader(out []byte, dtype dense.DType, shape []int) []byte {
	var room [64]byte
	dims := room[:0]
	for _, size := range shape {
		if size == 0 {
			dims = append(dims, dimTag, 0)
		} else {
			dims = append(dims, dimTag, byte(1+protowire.SizeVarint(uint64(size))), sizeTag)
			dims = binary.AppendUvarint(dims, uint64(size))
		}
	}
	return protowire.AppendBytes(append(out, dtypeTag, byte(dtype), shapeTag), dims)
}

// Parse decodes an encoded TensorProto, and fails unless it has the given dtype. Strings may share its memory.
func Parse(serialized string, dtype dense.DType) (dense.Tensor, error) {
	data := unsafe.Slice(unsafe.StringData(serialized), len(serialized))
	if shape, rest, ok := cutHeader(data, dtype); ok {
		if content, after := rest.Cut(); content.Holds(fieldnum.TensorProto_TensorContent) && len(content.Data) > 0 &&
			len(after) == 0 {
			return fromContent(dtype, shape, content.Data)
		}
		if t, ok := fromList(dtype, shape, rest); ok {
			return t, nil
		}
	}
	var p tfpb.TensorProto
	if err := tfpb.Unmarshal(data, &p); err != nil {
		return dense.Tensor{}, status.Invalidf("not a serialized tensor: %w", err)
	}
	if found := DType(p.GetDtype()); found != dtype {
		return dense.Tensor{}, status.Invalidf("the serialized tensor has dtype %s, want %s", found, dtype)
	}
	return Tensor(&p)
}

// cutHeader returns the shape and what follows it, if data starts just as Serialize would write a tensor of dtype.
func cutHeader(data tfpb.Raw, dtype dense.DType) (shape []int, rest tfpb.Raw, ok bool) {
	f, rest := data[min(2, len(data)):].Cut()
	for dims := f.Data; len(dims) > 0 && len(shape) < dense.MaxRank; {
		var dim tfpb.Field
		dim, dims = dims.Cut()
		size, _ := binary.Uvarint(dim.Data[min(1, len(dim.Data)):])
		shape = append(shape, int(size))
	}
	var room [64]byte
	_, err := dense.CheckShape(dtype, shape)
	return shape, rest, err == nil && bytes.HasPrefix(data, appendHeader(room[:0], dtype, shape))
}

// fromList returns a tensor of strings, if fields are a string_val for each element and nothing else.
func fromList(dtype dense.DType, shape []int, fields tfpb.Raw) (t dense.Tensor, ok bool) {
	if dtype != dense.String || dense.Count(shape) > len(fields)/2 {
		return t, false
	}
	if _, err := dense.Admit(dtype, shape); err != nil {
		return t, false
	}
	t = dense.New(dtype, shape...)
	out := dense.Data[string](t)
	for i := range out {
		var f tfpb.Field
		if f, fields = fields.Cut(); !f.Holds(fieldnum.TensorProto_StringVal) {
			return t, false
		}
		out[i] = asString(f.Data)
	}
	return t, len(fields) == 0
}

func notStorable(dtype dense.DType) error {
	return status.Errorf(status.Unimplemented, "a tensor of dtype %s cannot be stored", dtype)
}
