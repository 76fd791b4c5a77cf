package servingpb

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// lendFrom is the size of the smallest tensor_content that is worth not copying.
const lendFrom = 16 << 10

// Numbers of fields: of PredictRequest, of a map's entry, and of TensorProto.
const (
	inputsField  = 2
	valueField   = 2
	contentField = 4
)

// lending returns the call options for a request: with the codec below first, if an input is large.
func lending(request *PredictRequest, opts []grpc.CallOption) []grpc.CallOption {
	for _, t := range request.GetInputs() {
		if len(t.GetTensorContent()) >= lendFrom {
			return append([]grpc.CallOption{grpc.ForceCodecV2(codec{encoding.GetCodecV2(grpcproto.Name)})}, opts...)
		}
	}
	return opts
}

// codec is gRPC's protobuf codec, except that it sends the inputs of a PredictRequest from where they are.
type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	request, ok := v.(*PredictRequest)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	others, err := marshalWithout(request, inputsField)
	if err != nil {
		return nil, err
	}
	parts := mem.BufferSlice{mem.SliceBuffer(others)}
	for name, t := range request.GetInputs() {
		key, err := proto.Marshal(wrapperspb.String(name)) // an entry without its value
		if err != nil {
			return nil, err
		}
		layout, err := marshalWithout(t, contentField)
		if err != nil {
			return nil, err
		}
		content := t.GetTensorContent()
		// open starts a field that holds inner and then the content.
		open := func(prefix []byte, field protowire.Number, inner []byte) []byte {
			prefix = protowire.AppendTag(prefix, field, protowire.BytesType)
			return append(protowire.AppendVarint(prefix, uint64(len(inner)+len(content))), inner...)
		}
		header := open(nil, inputsField, open(key, valueField, open(layout, contentField, nil)))
		parts = append(parts, mem.SliceBuffer(header), mem.SliceBuffer(content))
	}
	return parts, nil
}

func marshalWithout(m proto.Message, field protowire.Number) ([]byte, error) {
	from := m.ProtoReflect()
	rest := from.New()
	from.Range(func(f protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if f.Number() != field {
			rest.Set(f, value)
		}
		return true
	})
	rest.SetUnknown(from.GetUnknown())
	return proto.Marshal(rest.Interface())
}
