package wire_test

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

func TestSerializeWritesWhatProtobufDoes(t *testing.T) {
	for _, want := range []dense.Tensor{
		dense.Scalar[float32](1), dense.New(dense.Int64, 0, 300), dense.New(dense.Bool, 200, 1), dense.Scalar(""),
		dense.Of([]string{"a", "", strings.Repeat("b", 200)}), dense.New(dense.String, 0),
	} {
		listed := op.Must(wire.Serialize(want, wire.Listed))
		if encoded := op.Must(proto.Marshal(op.Must(wire.TensorProto(want)))); listed != string(encoded) {
			t.Errorf("%s: got %q, want %q", want.Type(), listed, encoded)
		}
		for _, s := range []string{listed, op.Must(wire.Serialize(want, wire.Packed)), listed + "\x18\x01"} {
			if got, err := wire.Parse(s, want.DType()); err != nil || !dense.Equal(got, want) {
				t.Errorf("%q: got %v, %v", s, got, err)
			}
			if _, err := wire.Parse(s[:len(s)-1], want.DType()); err == nil {
				t.Errorf("%q was accepted without its last byte", s)
			}
		}
	}
}

func TestPackedStringsAreLengthsAndThenText(t *testing.T) {
	const want = "\x08\x07\x12\x04\x12\x02\x08\x02\x22\x05\x01\x02abc"
	if got := op.Must(wire.Serialize(dense.Of([]string{"a", "bc"}), wire.Packed)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
