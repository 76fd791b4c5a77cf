package serving

import (
	"encoding/binary"
	"io"
	"unsafe"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/tfpb"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

// pooledRequest is a request whose large inputs may lie in recycled memory. To other codecs it is a PredictRequest.
type pooledRequest struct {
	*pb.PredictRequest
	buffers []dense.Tensor
}

// counted returns t as a view of the buffer that it lies in, if any, so that whoever retains t keeps that buffer.
func (q *pooledRequest) counted(t dense.Tensor) dense.Tensor {
	for _, b := range q.buffers {
		if b.Pointer() == t.Pointer() {
			return b.Bitcast(t.DType(), t.Shape())
		}
	}
	return t
}

// release ends the use of the request.
func (q *pooledRequest) release() {
	for _, b := range q.buffers {
		(*dense.Pool)(nil).Release(b)
	}
	q.buffers = nil
}

// codec is gRPC's protobuf codec, except that it copies a large input once, from the network's frames into recycled
// memory. The usual way clears and fills two buffers, of which one is new and so costs a page fault for every 4 KiB.
type codec struct{ encoding.CodecV2 }

// pooledFrom is the size of the smallest input that is worth it.
const pooledFrom = 16 << 10

// ownMessages is the proto package of the requests. Those of other services on the server are left to gRPC.
const ownMessages = "runnel.serving"

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if q, ok := v.(*pooledRequest); ok && data.Len() >= pooledFrom {
		r := data.Reader()
		defer r.Close() //nolint:errcheck // it cannot fail
		if q.read(r) {
			return nil
		}
		q.release()
	}
	if m, ok := v.(proto.Message); ok && m.ProtoReflect().Descriptor().ParentFile().Package() == ownMessages {
		whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
		defer whole.Free()
		return tfpb.Unmarshal(whole.ReadOnlyData(), m)
	}
	return c.CodecV2.Unmarshal(data, v)
}

// Numbers of fields: of PredictRequest, of a map's entry, and of TensorProto.
const (
	inputsField  = 2
	valueField   = 2
	contentField = 4
	floatsField  = 5
)

// read decodes a request that is laid out as encoders do. It gives up on any other, valid or not.
func (q *pooledRequest) read(r *mem.Reader) bool {
	inputs := map[string]*pb.TensorProto{}
	ok := readMessage(r, r.Remaining(), q.PredictRequest, func(field protowire.Number, size int) (taken, ok bool) {
		if field != inputsField {
			return false, true
		}
		var key wrapperspb.StringValue // an entry without its value
		var value *pb.TensorProto
		ok = readMessage(r, size, &key, func(field protowire.Number, size int) (taken, ok bool) {
			if field != valueField || value != nil {
				return false, field != valueField
			}
			value, ok = q.readTensor(r, size)
			return true, ok
		})
		inputs[key.GetValue()] = value
		return true, ok && value != nil
	})
	q.Inputs = inputs
	return ok
}

func (q *pooledRequest) readTensor(r *mem.Reader, size int) (*pb.TensorProto, bool) {
	var values []byte
	var from protowire.Number
	lists := 0
	p := new(pb.TensorProto)
	ok := readMessage(r, size, p, func(field protowire.Number, size int) (taken, ok bool) {
		if field != contentField && field != floatsField {
			return false, true
		}
		if lists++; lists > 1 || size < pooledFrom {
			return false, lists == 1
		}
		if _, err := dense.CheckShape(dense.Uint8, []int{size}); err != nil {
			return false, false
		}
		buffer := (*dense.Pool)(nil).Flat(dense.Uint8, size)
		q.buffers, values, from = append(q.buffers, buffer), buffer.Bytes(), field
		_, err := io.ReadFull(r, values)
		return true, err == nil
	})
	switch {
	case values == nil:
	case from == contentField:
		p.TensorContent = values
	case len(values)%4 != 0:
		return nil, false
	default:
		p.FloatVal = unsafe.Slice((*float32)(unsafe.Pointer(&values[0])), len(values)/4)
	}
	return p, ok
}

// readMessage decodes size bytes into m, less the fields that take reads itself. That is offered each field which has
// a length, with r at the field's first byte.
func readMessage(
	r *mem.Reader, size int, m proto.Message, take func(field protowire.Number, size int) (taken, ok bool),
) bool {
	var rest []byte
	end := r.Remaining() - size
	for r.Remaining() > end {
		tag, err := binary.ReadUvarint(r)
		if err != nil {
			return false
		}
		n, err := binary.ReadUvarint(r) // a value, or a length
		field, kind := protowire.DecodeTag(tag)
		if err != nil {
			return false
		}
		length := 0
		if kind != protowire.VarintType {
			if length = int(n); kind != protowire.BytesType || n > uint64(max(r.Remaining()-end, 0)) {
				return false
			}
			if taken, ok := take(field, length); !ok {
				return false
			} else if taken {
				continue
			}
		}
		rest = append(protowire.AppendVarint(protowire.AppendVarint(rest, tag), n), make([]byte, length)...)
		if _, err := io.ReadFull(r, rest[len(rest)-length:]); err != nil {
			return false
		}
	}
	return r.Remaining() == end && tfpb.Unmarshal(rest, m) == nil
}
