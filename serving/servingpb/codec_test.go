package servingpb

import (
	"testing"

	"google.golang.org/protobuf/proto"
)

func TestALentRequestIsTheSameMessage(t *testing.T) {
	content := make([]byte, lendFrom)
	want := &PredictRequest{ModelSpec: &ModelSpec{Name: "m"}, OutputFilter: []string{"y"}, Inputs: map[string]*TensorProto{
		"large": {Dtype: DataType_DT_UINT8, TensorShape: &TensorShapeProto{UnknownRank: true}, TensorContent: content},
		"":      {FloatVal: []float32{1, 2}},
		"empty": {},
	}}
	want.ProtoReflect().SetUnknown([]byte{9 << 3, 1})
	parts, err := codec{}.Marshal(want)
	got, lent := new(PredictRequest), false
	for _, part := range parts {
		lent = lent || part.Len() > 0 && &part.ReadOnlyData()[0] == &content[0]
	}
	if err != nil || proto.Unmarshal(parts.Materialize(), got) != nil || !proto.Equal(got, want) || !lent {
		t.Errorf("the message changed, or was copied (lent: %v, error: %v)", lent, err)
	}
}
