// Package tfpb holds the protocol buffers of TensorFlow's files, cut down to the fields that Runnel uses.
//
// Field names and numbers are TensorFlow's, so both the binary and the text form are compatible, and fields that are
// left out survive a binary round trip as unknown fields. The proto package is runnel.tf rather than tensorflow, so a
// program may link TensorFlow's own generated packages too.
package tfpb

//go:generate go -C ../../../tools run ./genproto -numbers internal/format/tfpb

import (
	"strings"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// TypeURLPrefix comes before a message's name where TensorFlow labels that message in a google.protobuf.Any.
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
