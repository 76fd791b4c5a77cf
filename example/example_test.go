package example_test

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/example"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
)

func Example() {
	record := example.Record{
		"age":    example.Floats(37),
		"visits": example.Ints(3, 5),
		"city":   example.Bytes("Oslo"),
	}
	batch := []string{record.Serialize()} // the elements of the model's string input
	fmt.Println(len(batch), "record of", len(batch[0]), "bytes")
	// Output: 1 record of 55 bytes
}

func TestWireFormatIsProtobufs(t *testing.T) {
	got := example.Sequence{
		Context: example.Record{"f": example.Floats(1.5), "i": example.Ints(-1, 300), "e": example.Ints(), "z": {}},
		Lists:   map[string][]example.Feature{"b": {example.Bytes([]byte{0, 255}), example.Bytes("", "x")}},
	}.Serialize()
	var want tfpb.SequenceExample
	if err := protojson.Unmarshal([]byte(`{
		"context": {"feature": {
			"f": {"floatList": {"value": [1.5]}}, "i": {"int64List": {"value": [-1, 300]}},
			"e": {"int64List": {}}, "z": {}}},
		"featureLists": {"featureList": {
			"b": {"feature": [{"bytesList": {"value": ["AP8="]}}, {"bytesList": {"value": ["", "eA=="]}}]}}}
	}`), &want); err != nil {
		t.Fatal(err)
	}
	if data, err := (proto.MarshalOptions{Deterministic: true}).Marshal(&want); err != nil || string(data) != got {
		t.Errorf("got %q, want %q (%v)", got, data, err)
	}
}
