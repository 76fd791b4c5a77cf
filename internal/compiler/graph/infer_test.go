package graph_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
)

func TestElementsOfAShapeTooLargeToCountAreNotFollowed(t *testing.T) {
	for _, dims := range [][]int{{1 << 62, 2}, {1 << 32, 1 << 32}} { // their products wrap to below zero, and to zero
		b := graphtest.New(t)
		x := b.Input(dense.Int32, dims...)
		n := b.Node("ExpandDims", x, 0)
		for _, e := range n.In {
			if err := e.Node.Infer(); err != nil {
				t.Fatal(err)
			}
		}
		if err := n.Infer(); err == nil && (n.Facts[0].Ints != nil || n.Facts[0].Value.Valid()) {
			t.Errorf("%v: got the fact %v", dims, n.Facts[0])
		}
	}
}
