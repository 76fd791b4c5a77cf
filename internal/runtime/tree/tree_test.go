package tree

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// public is defined as the root package's Tensor is.
type public tensor.Handle

type value struct {
	first *public
	named map[string]*tensor.Handle
	other *struct{ hidden *public } // a leaf
	count int
	err   error
}

func TestRebuildReplacesTheTensorsThatFlattenFound(t *testing.T) {
	h := []*tensor.Handle{tensor.Int32(0), tensor.Int32(1), tensor.Int32(2)}
	v := value{
		first: (*public)(h[0]), named: map[string]*tensor.Handle{"b": h[2], "a": h[1]},
		other: &struct{ hidden *public }{(*public)(h[0])},
	}
	flat, err := Flatten(&v)
	if err != nil || !slices.Equal(flat.Tensors, h) {
		t.Fatalf("got %v and %v, want %v", flat.Tensors, err, h)
	}
	failure := errors.New("failure")
	w := Rebuild(v, []*tensor.Handle{h[2], h[0], h[1]}, failure)
	if w.first != (*public)(h[2]) || w.named["a"] != h[0] || v.named["a"] != h[1] || !errors.Is(w.err, failure) {
		t.Errorf("rebuilt %v as %v", v, w)
	}
	if same, _ := Flatten(&w); !bytes.Equal(same.Key, flat.Key) {
		t.Error("other tensors changed the key")
	}
	w.count++
	if other, _ := Flatten(&w); bytes.Equal(other.Key, flat.Key) {
		t.Error("another number left the key as it was")
	}
}
