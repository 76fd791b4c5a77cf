package fuse_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
)

func TestAGateOnItsOwnUpsampling(t *testing.T) {
	b := graphtest.New(t)
	gate := b.Input(dense.Float32, 2, 1, 1, 8)
	image := b.Op("ResizeNearestNeighbor", gate, []int{2, 4})
	b.Outputs = edges{filtered(b, b.Op("Mul", image, gate), b.Op("Identity", weights(1, 1, 8, 8)))}
	optimizetest.Agree(t, b, 1e-5, weights(2, 1, 1, 8))
}
