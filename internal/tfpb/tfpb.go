// Package tfpb holds the protocol buffers of TensorFlow's files, cut down to the fields that Runnel uses.
//
// Field names and numbers are TensorFlow's, so both the binary and the text form are compatible, and fields that are
// left out survive a binary round trip as unknown fields. The proto package is runnel.tf rather than tensorflow, so a
// program may link TensorFlow's own generated packages too.
package tfpb

//go:generate go -C ../../tools run ./genproto internal/tfpb

import (
	"strings"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// TypeURLPrefix, followed by a message's name, is how TensorFlow labels that message in a google.protobuf.Any.
const TypeURLPrefix = "type.googleapis.com/tensorflow."

// UnmarshalText parses the text format (a .pbtxt file). Unknown fields are dropped, and so are the contents of an Any
// whose type is not in this package.
func UnmarshalText(text []byte, m proto.Message) error {
	return prototext.UnmarshalOptions{DiscardUnknown: true, Resolver: anyResolver{}}.Unmarshal(text, m)
}

// anyResolver finds this package's messages under TensorFlow's names. Its nil registry knows no extensions.
type anyResolver struct{ *protoregistry.Types }

func (anyResolver) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	if name, ok := strings.CutPrefix(url, TypeURLPrefix); ok {
		if t, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName("runnel.tf." + name)); err == nil {
			return t, nil
		}
	}
	return (*NoneValue)(nil).ProtoReflect().Type(), nil
}

// Fields calls visit with the number and contents of each length-delimited field (a message, string or map entry) of
// an encoded message, in order and without copying. It lets a reader decode only the parts of a large file that it
// needs. It stops at the first error, of the encoding or of visit.
func Fields(message []byte, visit func(number int, contents []byte) error) error {
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeTag(message)
		if n < 0 {
			return protowire.ParseError(n)
		}
		message = message[n:]
		var contents []byte
		if kind == protowire.BytesType {
			contents, n = protowire.ConsumeBytes(message)
		} else {
			n = protowire.ConsumeFieldValue(number, kind, message)
		}
		if n < 0 {
			return protowire.ParseError(n)
		}
		message = message[n:]
		if kind == protowire.BytesType {
			if err := visit(int(number), contents); err != nil {
				return err
			}
		}
	}
	return nil
}

// Field returns the contents of the last length-delimited field with the given number, or nil if there is none.
func Field(message []byte, number int) (contents []byte, err error) {
	err = Fields(message, func(n int, b []byte) error {
		if n == number {
			contents = b
		}
		return nil
	})
	return contents, err
}
