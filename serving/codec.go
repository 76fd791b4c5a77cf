package serving

import (
	"encoding/binary"
	"io"
	"unsafe"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/format/rpc"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

// pooledFrom is the size of the smallest input that is worth recycled memory.
const pooledFrom = 16 << 10

// decodePooled is [rpc.Message.Decode], except that it copies a large input once, from the network's frames into a
// buffer of the account. The usual way fills two buffers, of which one is new and so costs a page fault every 4 KiB.
func decodePooled(a *budget.Account, m *rpc.Message, request *pb.PredictRequest) error {
	if m.Data.Len() >= pooledFrom {
		d := decoder{m.Data.Reader(), a}
		ok := d.readRequest(request)
		if _ = d.Close(); ok { // it cannot fail
			m.Free()
			return nil
		}
	}
	return m.Decode(request)
}

type decoder struct {
	*mem.Reader
	account *budget.Account
}

// Numbers of fields: of PredictRequest, of a map's entry, and of TensorProto.
const (
	inputsField  = 2
	valueField   = 2
	contentField = 4
	floatsField  = 5
)

// readRequest decodes a request that is laid out as encoders do. It gives up on any other, valid or not.
func (d decoder) readRequest(q *pb.PredictRequest) bool {
	inputs := map[string]*pb.TensorProto{}
	ok := d.readMessage(d.Remaining(), q, func(field protowire.Number, size int) (taken, ok bool) {
		if field != inputsField {
			return false, true
		}
		const entryBytes = 1 << 10
		if d.account.Take(entryBytes) != nil {
			return false, false
		}
		var key wrapperspb.StringValue // an entry without its value
		var value *pb.TensorProto
		ok = d.readMessage(size, &key, func(field protowire.Number, size int) (taken, ok bool) {
			if field != valueField || value != nil {
				return false, field != valueField
			}
			value, ok = d.readTensor(size)
			return true, ok
		})
		inputs[key.GetValue()] = value
		return true, ok && value != nil
	})
	q.Inputs = inputs
	return ok
}

func (d decoder) readTensor(size int) (*pb.TensorProto, bool) {
	var values []byte
	var from protowire.Number
	lists := 0
	p := new(pb.TensorProto)
	ok := d.readMessage(size, p, func(field protowire.Number, size int) (taken, ok bool) {
		if field != contentField && field != floatsField {
			return false, true
		}
		if lists++; lists > 1 || size < pooledFrom {
			return false, lists == 1
		}
		buffer, err := d.account.Buffer(size)
		if err == nil {
			values, from = buffer.Bytes(), field
			_, err = io.ReadFull(d.Reader, values)
		}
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
// a length, with d at the field's first byte.
func (d decoder) readMessage(
	size int, m proto.Message, take func(field protowire.Number, size int) (taken, ok bool),
) bool {
	var rest []byte
	defer func() { budget.Free(d.account, rest) }()
	end := d.Remaining() - size
	for d.Remaining() > end {
		tag, err := binary.ReadUvarint(d.Reader)
		if err != nil {
			return false
		}
		n, err := binary.ReadUvarint(d.Reader) // a value, or a length
		field, kind := protowire.DecodeTag(tag)
		if err != nil {
			return false
		}
		length := 0
		if kind != protowire.VarintType {
			if length = int(n); kind != protowire.BytesType || n > uint64(max(d.Remaining()-end, 0)) {
				return false
			}
			if taken, ok := take(field, length); !ok {
				return false
			} else if taken {
				continue
			}
		}
		if rest, err = budget.Grow(d.account, rest, 2*binary.MaxVarintLen64+length); err != nil {
			return false
		}
		rest = protowire.AppendVarint(protowire.AppendVarint(rest, tag), n)
		rest = rest[:len(rest)+length]
		if _, err := io.ReadFull(d.Reader, rest[len(rest)-length:]); err != nil {
			return false
		}
	}
	return d.Remaining() == end && rpc.Unmarshal(d.account, rest, m) == nil
}
