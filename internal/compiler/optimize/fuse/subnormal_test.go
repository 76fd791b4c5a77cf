package fuse_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
)

func TestSubnormalWeightsCountAsZeros(t *testing.T) {
	for at := range 11 {
		for weight, want := range map[float32]float64{0x1p-149: 0, -0x1.fp-127: 0, 0x1p-126: 0x1p-26} {
			b, w := graphtest.New(t), make([]float32, 11)
			w[at] = weight
			b.Outputs = edges{b.Op("MatMul", b.Input(dense.Float32, 1, 1), dense.Of(w, 1, 11))}
			_, got := optimizetest.Run(t, b, 0, dense.Of([]float32{0x1p100}, 1, 1))
			if v := got[0].Float(at); v != want || w[at] != weight {
				t.Errorf("weight %d of %g gave %g, want %g, and is now %g", at, weight, v, want, w[at])
			}
		}
	}
}
