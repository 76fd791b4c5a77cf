package tfpb

import (
	"bytes"
	"testing"
)

func TestListsInManyPiecesAreRefused(t *testing.T) {
	const tensorField, listField, intValField = 8, 1, 7
	piece := Raw{}.With(intValField, make([]byte, 100))
	for name, c := range map[string]struct {
		value Raw
		ok    bool
	}{
		"a few pieces":     {Raw{}.With(tensorField, bytes.Repeat(piece, maxPieces)), true},
		"many pieces":      {Raw{}.With(tensorField, bytes.Repeat(piece, maxPieces+1)), false},
		"merged tensors":   {bytes.Repeat(Raw{}.With(tensorField, piece), maxPieces+1), false},
		"separate tensors": {Raw{}.With(listField, bytes.Repeat(Raw{}.With(tensorField, piece), 1000)), true},
		"not packed":       {Raw{}.With(tensorField, bytes.Repeat(Raw{intValField << 3, 1}, 5000)), true},
	} {
		if err := Unmarshal(c.value, new(AttrValue)); (err == nil) != c.ok {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
