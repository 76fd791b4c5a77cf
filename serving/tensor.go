package serving

import (
	"context"
	"unsafe"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/serving/servingpb"
)

// EncodeTensor waits for a tensor and returns it as a message, for a client's request.
func EncodeTensor(t *runnel.Tensor) (*servingpb.TensorProto, error) {
	if err := t.Err(); err != nil {
		return nil, err
	}
	value, err := (*tensor.Handle)(t).Host(context.Background())
	if err != nil {
		return nil, err
	}
	return encodeTensor(value, true)
}

// DecodeTensor returns the tensor in a message, or a poisoned one if that is malformed. The two may share memory, so
// the message's values must not change afterwards.
func DecodeTensor(p *servingpb.TensorProto) *runnel.Tensor {
	if p == nil {
		return runnel.Poison(status.Nil("TensorProto"))
	}
	filling := limit.TensorBytes.Get()
	t, err := decodeTensor(p, &filling, limit.Reserve)
	if err != nil {
		return runnel.Poison(err)
	}
	return (*runnel.Tensor)(tensor.Wrap(t))
}

// decodeTensor takes from filling the bytes that a short list of values is filled up with, and asks before it copies.
func decodeTensor(p *servingpb.TensorProto, filling *int64, ask func(bytes int) error) (dense.Tensor, error) {
	if p == nil {
		return dense.Tensor{}, status.Invalidf("the tensor is missing")
	}
	twin := &tfpb.TensorProto{
		Dtype: tfpb.DataType(p.Dtype), TensorShape: &tfpb.TensorShapeProto{UnknownRank: p.TensorShape.GetUnknownRank()},
		TensorContent: p.TensorContent, FloatVal: p.FloatVal, DoubleVal: p.DoubleVal, IntVal: p.IntVal,
		StringVal: p.StringVal, ScomplexVal: p.ScomplexVal, Int64Val: p.Int64Val, BoolVal: p.BoolVal,
		DcomplexVal: p.DcomplexVal, HalfVal: p.HalfVal, Uint32Val: p.Uint32Val, Uint64Val: p.Uint64Val,
	}
	if rank := len(p.TensorShape.GetDim()); rank > dense.MaxRank {
		return dense.Tensor{}, status.Invalidf("rank %d is above the limit of %d", rank, dense.MaxRank)
	}
	for _, d := range p.TensorShape.GetDim() {
		twin.TensorShape.Dim = append(twin.TensorShape.Dim, &tfpb.TensorShapeProto_Dim{Size: d.GetSize()})
	}
	dtype, shape, err := wire.Layout(twin.Dtype, twin.TensorShape)
	if err != nil {
		return dense.Tensor{}, err
	}
	if dtype == dense.Float32 { // the large inputs of most models, which are worth not copying
		values, start := p.FloatVal, unsafe.Pointer(unsafe.SliceData(p.TensorContent))
		if size := len(p.TensorContent); size > 0 {
			if values = nil; size%4 == 0 && uintptr(start)%4 == 0 {
				values = unsafe.Slice((*float32)(start), size/4)
			}
		}
		if len(values) > 0 && len(values) == dense.Count(shape) {
			return dense.Of(values).Reshape(shape), nil
		}
	}
	given := len(p.FloatVal) + len(p.DoubleVal) + len(p.IntVal) + len(p.StringVal) + len(p.ScomplexVal) +
		len(p.Int64Val) + len(p.BoolVal) + len(p.DcomplexVal) + len(p.HalfVal) + len(p.Uint32Val) + len(p.Uint64Val)
	if len(p.TensorContent) == 0 {
		if *filling -= int64(max(dense.Count(shape)-given, 0)) * int64(dtype.Size()); *filling < 0 {
			return dense.Tensor{}, status.Errorf(status.ResourceExhausted,
				"filling %s%s from %d values passes the limit on a request's size", dtype, dense.FormatShape(shape), given)
		}
	}
	size := (dense.Count(shape) + len(p.IntVal) + len(p.HalfVal) + len(p.StringVal)) * dtype.Size() // those are converted
	if dtype == dense.String {
		size += len(p.TensorContent) + 8*min(len(p.TensorContent), dense.Count(shape))
		for _, text := range p.StringVal {
			size += len(text)
		}
	}
	if err := ask(size); err != nil {
		return dense.Tensor{}, err
	}
	return wire.Tensor(twin)
}

// encodedBytes returns the memory that encodeTensor takes.
func encodedBytes(t dense.Tensor, content bool) int {
	if t.DType() == dense.String || !content && t.DType() != dense.Bool && t.DType().Size() < 4 {
		return budget.Footprint(t) + 8*t.Len() // each element becomes a slice, or an int32 that is copied
	}
	return budget.Footprint(t)
}

func encodeTensor(t dense.Tensor, content bool) (*servingpb.TensorProto, error) {
	encode := wire.TensorProtoValues
	if content {
		encode = wire.TensorProto
	}
	p, err := encode(t)
	if err != nil {
		return nil, err
	}
	twin := &servingpb.TensorProto{
		Dtype: servingpb.DataType(p.Dtype), TensorShape: new(servingpb.TensorShapeProto),
		TensorContent: p.TensorContent, FloatVal: p.FloatVal, DoubleVal: p.DoubleVal, IntVal: p.IntVal,
		StringVal: p.StringVal, ScomplexVal: p.ScomplexVal, Int64Val: p.Int64Val, BoolVal: p.BoolVal,
		DcomplexVal: p.DcomplexVal, HalfVal: p.HalfVal, Uint32Val: p.Uint32Val, Uint64Val: p.Uint64Val,
	}
	for _, size := range t.Shape() {
		twin.TensorShape.Dim = append(twin.TensorShape.Dim, &servingpb.TensorShapeProto_Dim{Size: int64(size)})
	}
	return twin, nil
}
