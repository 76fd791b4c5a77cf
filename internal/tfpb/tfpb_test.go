package tfpb

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"
)

func TestTextToleratesUnknownFieldsAndAny(t *testing.T) {
	var m MetaGraphDef
	err := UnmarshalText([]byte(`
		meta_info_def { tags: "serve" any_info { [type.googleapis.com/other.Thing] { x: 1 } } }
		novelty { a: [1, 2] [some.extension]: 3 }
		collection_def { key: "assets" value { any_list {
			value { [type.googleapis.com/tensorflow.AssetFileDef] { filename: "vocab.txt" } }
			value { [type.googleapis.com/other.Thing] { x { y: 1 } } }
			value { type_url: "type.googleapis.com/tensorflow.AssetFileDef" value: "\022\001a" }
		} } }`), &m)
	if err != nil {
		t.Fatal(err)
	}
	values := m.GetCollectionDef()["assets"].GetAnyList().GetValue()
	for i, want := range map[int]string{0: "vocab.txt", 2: "a"} {
		var asset AssetFileDef
		if err := proto.Unmarshal(values[i].GetValue(), &asset); err != nil || asset.GetFilename() != want {
			t.Errorf("asset %d is %q (%v), want %q", i, asset.GetFilename(), err, want)
		}
	}
}

func TestUnknownFieldsSurvive(t *testing.T) {
	encoded := []byte("\x0a\x01n\x3a\x02\x08\x01") // a name, and field 7, which NodeDef leaves out
	var n NodeDef
	if err := proto.Unmarshal(encoded, &n); err != nil {
		t.Fatal(err)
	}
	if got, err := proto.Marshal(&n); err != nil || !bytes.Equal(got, encoded) {
		t.Errorf("round trip gave %q (%v), want %q", got, err, encoded)
	}
}

func TestField(t *testing.T) {
	encoded := []byte("\x08\x01\x12\x02ab\x1a\x00")
	if got, err := Field(encoded, 2); err != nil || string(got) != "ab" {
		t.Errorf("field 2 is %q (%v), want ab", got, err)
	}
	if _, err := Field(encoded[:5], 2); err == nil {
		t.Error("a truncated message gave no error")
	}
}
