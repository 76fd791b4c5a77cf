// Package wire converts tensors, shapes, attributes and op signatures from and to TensorFlow's protos.
// Decoders check everything, since protos come from files and networks, and no result aliases its proto.
package wire

import (
	"encoding/binary"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

// refOffset is what TensorFlow 1 adds to a dtype's number to make its reference type.
const refOffset = 100

// DType returns the dtype for t, or for what t refers to. One that we lack is not Valid.
func DType(t tfpb.DataType) dense.DType {
	if t > refOffset {
		t -= refOffset
	}
	if t < 0 || t >= refOffset {
		return dense.Invalid
	}
	return dense.DType(t)
}

// DTypeProto is the inverse of DType.
func DTypeProto(d dense.DType) tfpb.DataType { return tfpb.DataType(d) }

// Shape decodes a partly known shape. Nil is the shape of a scalar.
func Shape(p *tfpb.TensorShapeProto) (op.Shape, error) {
	if p.GetUnknownRank() {
		return op.Shape{}, nil
	}
	if len(p.GetDim()) > dense.MaxRank {
		return op.Shape{}, status.Invalidf("rank %d is above the limit of %d", len(p.GetDim()), dense.MaxRank)
	}
	dims := make([]int, len(p.GetDim()))
	for i, d := range p.GetDim() {
		if dims[i] = int(d.GetSize()); dims[i] < op.Unknown {
			return op.Shape{}, status.Invalidf("dimension %d of a shape is %d", i, dims[i])
		}
	}
	return op.Dims(dims...), nil
}

// ShapeProto is the inverse of Shape.
func ShapeProto(s op.Shape) *tfpb.TensorShapeProto {
	p := &tfpb.TensorShapeProto{UnknownRank: !s.Ranked}
	for _, d := range s.Dims {
		p.Dim = append(p.Dim, &tfpb.TensorShapeProto_Dim{Size: int64(d)})
	}
	return p
}

// Layout decodes the dtype and shape of a tensor that is about to be made, and checks that it can be.
func Layout(t tfpb.DataType, p *tfpb.TensorShapeProto) (dense.DType, []int, error) {
	dtype := DType(t)
	if !dtype.Valid() {
		return 0, nil, status.Invalidf("dtype %s is not supported", t)
	}
	shape, err := Shape(p)
	if err != nil {
		return 0, nil, err
	}
	if !shape.Known() {
		return 0, nil, status.Invalidf("a tensor cannot have the partly unknown shape %s", shape)
	}
	_, err = dense.CheckShape(dtype, shape.Dims)
	return dtype, shape.Dims, err
}

// Tensor decodes a tensor. As in TensorFlow, a short list of values is filled up with its last one, or with zeros.
func Tensor(p *tfpb.TensorProto) (dense.Tensor, error) {
	dtype, shape, err := Layout(p.GetDtype(), p.GetTensorShape())
	if err != nil {
		return dense.Tensor{}, err
	}
	if content := p.GetTensorContent(); len(content) > 0 || dtype.IsOpaque() || slices.Contains(shape, 0) {
		return fromContent(dtype, shape, content)
	}
	if _, err := dense.Admit(dtype, shape); err != nil {
		return dense.Tensor{}, err
	}
	return fromValues(p, dtype, shape)
}

func fromContent(dtype dense.DType, shape []int, content []byte) (dense.Tensor, error) {
	n, err := dense.Admit(dtype, shape)
	if err != nil {
		return dense.Tensor{}, err
	}
	switch {
	case n == 0:
		return dense.New(dtype, shape...), nil
	case dtype == dense.Resource || dtype == dense.Variant:
		return dense.Tensor{}, status.Errorf(status.Unimplemented, "a stored tensor of dtype %s cannot be read", dtype)
	case dtype == dense.String:
		return fromStringContent(content, shape)
	case len(content) != n*dtype.Size():
		return dense.Tensor{}, status.Invalidf("tensor_content has %d bytes, but %s%s takes %d",
			len(content), dtype, dense.FormatShape(shape), n*dtype.Size())
	default:
		t := (*dense.Pool)(nil).New(dtype, shape)
		dense.CopySlice(t.Bytes(), content)
		Normalize(t, false)
		return t, nil
	}
}

// Normalize makes a valid tensor of one whose bytes have just been read: it swaps them if they are big-endian, and
// turns every true bool into 1.
func Normalize(t dense.Tensor, bigEndian bool) {
	width := t.DType().Size()
	if t.DType().IsComplex() {
		width /= 2
	}
	le := binary.LittleEndian
	switch {
	case t.DType() == dense.Bool:
		dense.Convert(t, t.Bitcast(dense.Uint8, []int{t.Len()}))
	case !bigEndian:
	case width == 2:
		for data := t.Bytes(); len(data) >= 2; data = data[2:] {
			le.PutUint16(data, binary.BigEndian.Uint16(data))
		}
	case width == 4:
		for data := t.Bytes(); len(data) >= 4; data = data[4:] {
			le.PutUint32(data, binary.BigEndian.Uint32(data))
		}
	case width == 8:
		for data := t.Bytes(); len(data) >= 8; data = data[8:] {
			le.PutUint64(data, binary.BigEndian.Uint64(data))
		}
	}
}

func fromValues(p *tfpb.TensorProto, dtype dense.DType, shape []int) (dense.Tensor, error) {
	var values dense.Tensor
	switch dtype {
	case dense.Float32:
		values = dense.Of(p.GetFloatVal())
	case dense.Float64:
		values = dense.Of(p.GetDoubleVal())
	case dense.Int64:
		values = dense.Of(p.GetInt64Val())
	case dense.Uint32:
		values = dense.Of(p.GetUint32Val())
	case dense.Uint64:
		values = dense.Of(p.GetUint64Val())
	case dense.Bool:
		values = dense.Of(p.GetBoolVal())
	case dense.String:
		values = dense.Of(xslices.Map(p.GetStringVal(), func(b []byte) string { return string(b) }))
	case dense.Float16, dense.BFloat16:
		values = dense.Of(p.GetHalfVal()).As(dense.Uint16).Bitcast(dtype, []int{len(p.GetHalfVal())})
	case dense.Complex64, dense.Complex128:
		if values = dense.Of(p.GetScomplexVal()); dtype == dense.Complex128 {
			values = dense.Of(p.GetDcomplexVal())
		}
		if values.Len()%2 != 0 {
			return dense.Tensor{}, status.Invalidf("a %s tensor has an odd number of parts, %d", dtype, values.Len())
		}
		values = values.Bitcast(dtype, []int{values.Len() / 2})
	default:
		values = dense.Of(p.GetIntVal()).As(dtype)
	}
	t := dense.New(dtype, shape...)
	given := min(values.Len(), t.Len())
	dense.Copy(t, 0, values, 0, given)
	for done := given; done > 0 && done < t.Len(); { // the run of equal elements doubles each time
		n := min(done-given+1, t.Len()-done)
		dense.Copy(t, done, t, given-1, n)
		done += n
	}
	return t, nil
}

// fromStringContent decodes the packed form of strings: every length as a varint, and then every string.
func fromStringContent(content []byte, shape []int) (dense.Tensor, error) {
	lengths, rest, ok := StringLengths(content, dense.Count(shape))
	if ok {
		if t, ok := Strings(rest, lengths, shape); ok {
			return t, nil
		}
	}
	return dense.Tensor{}, status.Invalidf("tensor_content does not hold %d packed strings: put strings in string_val",
		dense.Count(shape))
}

// StringLengths decodes the n varints that packed strings start with, and returns what follows them.
func StringLengths(packed []byte, n int) (lengths []uint64, rest []byte, ok bool) {
	if n > len(packed) {
		return nil, nil, false
	}
	lengths = make([]uint64, n)
	for i := range lengths {
		var width int
		if lengths[i], width = binary.Uvarint(packed); width <= 0 {
			return nil, nil, false
		}
		packed = packed[width:]
	}
	return lengths, packed, true
}

// Strings cuts data into a string tensor with one element for each length. It fails unless that uses all of data.
func Strings(data []byte, lengths []uint64, shape []int) (t dense.Tensor, ok bool) {
	t, text := dense.New(dense.String, shape...), string(data)
	out := dense.Data[string](t)
	for i, n := range lengths {
		if n > uint64(len(text)) {
			return dense.Tensor{}, false
		}
		out[i], text = text[:n], text[n:]
	}
	return t, text == ""
}

// TensorProto encodes a tensor compactly: numbers in tensor_content, and strings in string_val.
func TensorProto(t dense.Tensor) (*tfpb.TensorProto, error) {
	if t.DType().IsBoxed() || !t.Valid() {
		return TensorProtoValues(t)
	}
	p := header(t)
	p.TensorContent = slices.Clone(t.Bytes())
	return p, nil
}

func header(t dense.Tensor) *tfpb.TensorProto {
	return &tfpb.TensorProto{Dtype: DTypeProto(t.DType()), TensorShape: ShapeProto(op.Dims(t.Shape()...))}
}

// TensorProtoValues encodes a tensor with its elements in the list for its dtype, as TensorFlow Serving answers.
func TensorProtoValues(t dense.Tensor) (*tfpb.TensorProto, error) {
	p := header(t)
	switch t.DType() {
	case dense.Invalid, dense.Resource, dense.Variant:
		return nil, notStorable(t.DType())
	case dense.Float32:
		p.FloatVal = values[float32](t)
	case dense.Float64:
		p.DoubleVal = values[float64](t)
	case dense.Int64:
		p.Int64Val = values[int64](t)
	case dense.Uint32:
		p.Uint32Val = values[uint32](t)
	case dense.Uint64:
		p.Uint64Val = values[uint64](t)
	case dense.Bool:
		p.BoolVal = values[bool](t)
	case dense.String:
		p.StringVal = xslices.Map(dense.Data[string](t), func(s string) []byte { return []byte(s) })
	case dense.Float16, dense.BFloat16:
		p.HalfVal = values[int32](t.Bitcast(dense.Uint16, t.Shape()).As(dense.Int32))
	case dense.Complex64:
		p.ScomplexVal = values[float32](t.Bitcast(dense.Float32, []int{2 * t.Len()}))
	case dense.Complex128:
		p.DcomplexVal = values[float64](t.Bitcast(dense.Float64, []int{2 * t.Len()}))
	default:
		p.IntVal = values[int32](t.As(dense.Int32))
	}
	return p, nil
}

func values[T any](t dense.Tensor) []T { return slices.Clone(dense.Data[T](t)) }
