package tfpb

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/runnel-ml/runnel/internal/base/limit"
)

const (
	maxPieces    = 64      // of the packed lists of one message; encoders write each list as one
	checkedFrom  = 2 << 10 // the size below which a message can be neither slow nor large
	reservedFrom = 16 << 20
)

// Unmarshal is proto.Unmarshal for data from outside. It fails where Measure does, and if there is no memory for a
// large result.
func Unmarshal(data []byte, m proto.Message) error {
	size, err := Measure(data, m)
	if err == nil && size >= reservedFrom {
		err = limit.Reserve(size)
	}
	if err != nil {
		return err
	}
	return proto.Unmarshal(data, m)
}

// Measure returns about the most memory that decoding data into m takes, which may be a hundred times its length. It
// refuses a list of numbers that comes in many packed pieces, because the decoder copies the list for each piece, and
// so would take minutes over a few megabytes.
func Measure(data []byte, m proto.Message) (int, error) {
	if len(data) < checkedFrom {
		return smallFactor * len(data), nil
	}
	return measure(data, m.ProtoReflect().Descriptor(), new(int), 0)
}

// What the decoder allocates, in bytes. A list that is appended to is there twice while it grows.
const (
	smallFactor  = 8  // for each byte of an ordinary small message
	messageBytes = 96 // for a message, and its place in a list or map
	fieldBytes   = 24 // for each field that it could have
	textBytes    = 64 // for a string's place in a list
	numberBytes  = 20 // for a number that is not packed
)

func measure(m Raw, message protoreflect.MessageDescriptor, pieces *int, depth int) (size int, err error) {
	fields := message.Fields()
	size = messageBytes + fieldBytes*fields.Len()
	for len(m) > 0 && depth <= protowire.DefaultRecursionLimit { // the decoder reports other damage
		f, rest := m.Cut()
		length := len(m) - len(rest)
		m = rest
		switch field := fields.ByNumber(f.Number); {
		case field == nil:
			size += 2 * length
		case f.Kind != protowire.BytesType:
			size += max(numberBytes, 2*length)
		case field.Kind() == protoreflect.StringKind, field.Kind() == protoreflect.BytesKind:
			size += textBytes + length
		case field.Message() != nil:
			inner, own := pieces, 0 // the parts of a single message are merged, and so are their lists
			if field.Cardinality() == protoreflect.Repeated {
				inner = &own
			}
			n, err := measure(f.Data, field.Message(), inner, depth+1)
			if err != nil {
				return 0, err
			}
			size += n
		default:
			if *pieces++; *pieces > maxPieces {
				return 0, fmt.Errorf("the list %s comes in more than %d pieces", field.Name(), maxPieces)
			}
			if *pieces == 2 { // it may be a list that grows
				size *= 2
			}
			size += min(*pieces, 2) * packedBytes(f.Data, field.Kind())
		}
	}
	return size, nil
}

// packedBytes returns the size of a packed list once it is decoded.
func packedBytes(list Raw, kind protoreflect.Kind) int {
	width := 4
	switch kind {
	case protoreflect.Int64Kind, protoreflect.Uint64Kind, protoreflect.Sint64Kind:
		width = 8
	case protoreflect.Int32Kind, protoreflect.Uint32Kind, protoreflect.Sint32Kind, protoreflect.EnumKind:
	default:
		return len(list)
	}
	count := 0
	for _, b := range list {
		count += int(^b >> 7) // the last byte of a varint
	}
	return count * width
}
