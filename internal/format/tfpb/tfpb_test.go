package tfpb

import (
	"bytes"
	"slices"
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

func TestRaw(t *testing.T) {
	m := Raw("\x08\x07\x12\x02ab\x1a\x00\x12\x01c")
	if m.Check() != nil || m.Int(1) != 7 || string(m.Get(2)) != "ab" || m.Get(3) == nil || m.Get(1) != nil {
		t.Errorf("fields are %d, %q, %v and %v (%v)", m.Int(1), m.Get(2), m.Get(3), m.Get(1), m.Check())
	}
	if got := slices.Collect(m.All(2)); len(got) != 2 || string(got[1]) != "c" {
		t.Errorf("field 2 is %q, want ab and c", got)
	}
	if got := m.Without(2); string(got) != "\x08\x07\x1a\x00" {
		t.Errorf("without field 2 it is %q", got)
	}
	if m[:5].Check() == nil || m[:5].Get(2) != nil {
		t.Error("a truncated field was accepted")
	}
}
