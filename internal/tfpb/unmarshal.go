package tfpb

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	maxPieces   = 64      // of the packed lists of one message; encoders write each list as one
	checkedFrom = 2 << 10 // the size below which a message cannot be slow
)

// Unmarshal is proto.Unmarshal for data from outside. It refuses a list of numbers that comes in many packed pieces,
// because that decoder copies the list for each piece, and so would take minutes over a few megabytes.
func Unmarshal(data []byte, m proto.Message) error {
	if len(data) >= checkedFrom {
		if err := countPieces(data, m.ProtoReflect().Descriptor(), new(int), 0); err != nil {
			return err
		}
	}
	return proto.Unmarshal(data, m)
}

func countPieces(m Raw, message protoreflect.MessageDescriptor, pieces *int, depth int) error {
	for len(m) > 0 && depth <= protowire.DefaultRecursionLimit { // the decoder reports other damage
		number, kind, contents, rest := m.next()
		if m = rest; kind != protowire.BytesType {
			continue
		}
		switch field := message.Fields().ByNumber(protowire.Number(number)); {
		case field == nil, field.Kind() == protoreflect.StringKind, field.Kind() == protoreflect.BytesKind:
		case field.Message() != nil:
			inner, own := pieces, 0 // the parts of a single message are merged, and so are their lists
			if field.Cardinality() == protoreflect.Repeated {
				inner = &own
			}
			if err := countPieces(contents, field.Message(), inner, depth+1); err != nil {
				return err
			}
		default:
			if *pieces++; *pieces > maxPieces {
				return fmt.Errorf("the list %s comes in more than %d pieces", field.Name(), maxPieces)
			}
		}
	}
	return nil
}
