package task

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// foreign stands for a resource of another task. It can be passed on and sent back, but no kernel takes it.
type foreign struct{ encoded *tfpb.TensorProto }

// encode returns a proto that shares t's memory, so t must be kept until that has been sent.
func encode(t dense.Tensor, device string) (*tfpb.TensorProto, error) {
	if !t.DType().IsBoxed() {
		return &tfpb.TensorProto{
			Dtype: wire.DTypeProto(t.DType()), TensorShape: wire.ShapeProto(op.Dims(t.Shape()...)),
			TensorContent: t.Bytes(),
		}, nil
	}
	if t.DType() == dense.String {
		return wire.TensorProto(t)
	}
	if f, err := op.Unbox[foreign](t, ""); err == nil {
		return f.encoded, nil
	}
	return nil, status.Errorf(status.Unimplemented, "a tensor of dtype %s cannot leave %s", t.DType(), device)
}

func encodeAll(values []dense.Tensor, device string) ([]*tfpb.TensorProto, error) {
	return xslices.TryMap(values, func(t dense.Tensor) (*tfpb.TensorProto, error) { return encode(t, device) })
}

func decode(p *tfpb.TensorProto) (dense.Tensor, error) {
	if wire.DType(p.GetDtype()) == dense.Resource && len(p.GetTensorShape().GetDim()) == 0 {
		return dense.Box(dense.Resource, foreign{p}), nil
	}
	return wire.Tensor(p)
}

func encodeAttrs(attrs op.Attrs) (entries []*pb.Attr, _ error) {
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		value, err := wire.AttrProto(attrs[name])
		entry := &pb.Attr{Name: name}
		if err == nil {
			entry.Value, err = proto.Marshal(value)
		}
		if err != nil {
			return nil, status.Invalidf("attribute %s: %w", name, err)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func decodeAttrs(entries []*pb.Attr) (op.Attrs, error) {
	attrs := op.Attrs{}
	for _, entry := range entries {
		var value tfpb.AttrValue
		err := tfpb.Unmarshal(entry.GetValue(), &value)
		if err == nil {
			attrs[entry.GetName()], err = wire.Attr(&value, nil)
		}
		if err != nil {
			return nil, status.Invalidf("attribute %s: %w", entry.GetName(), err)
		}
	}
	return attrs, nil
}
