package random_test

import (
	"math"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// oneByOne draws n normal numbers within a bound, with each group of outputs from blocks of its own.
func oneByOne(n, group int, spacing uint64, bound float64) (x []float64) {
	for start := (vmath.Philox{}); len(x) < n; start = start.Skipped(spacing) {
		for p, end := start, min(n, len(x)+group); len(x) < end; {
			a, b, c, d := p.Next()
			candidates := make([]float64, 2)
			if candidates[0], candidates[1] = vmath.Normals64(a, b, c, d); group == 4 {
				x0, x1 := vmath.Normals32(a, b)
				x2, x3 := vmath.Normals32(c, d)
				candidates = []float64{float64(x0), float64(x1), float64(x2), float64(x3)}
			}
			for _, v := range candidates {
				if len(x) < end && math.Abs(v) < bound {
					x = append(x, v)
				}
			}
		}
	}
	return x
}

func TestBatchesFollowTheStream(t *testing.T) {
	for dtype, group := range map[dense.DType]int{dense.Float32: 4, dense.Float64: 2} {
		for _, n := range []int{1, 7, 2049, 300001} {
			draw := func(name string) dense.Tensor {
				return optest.Run(t, name, op.Attrs{"dtype": dtype},
					ints(n), dense.New(dense.Uint64, 1), dense.New(dense.Uint64, 2), philox)[0].As(dense.Float64)
			}
			optest.Close(t, draw("StatelessRandomNormalV2"), dense.Of(oneByOne(n, group, 1, math.Inf(1))), 2e-6)
			optest.Close(t, draw("StatelessTruncatedNormalV2"), dense.Of(oneByOne(n, group, uint64(64*group), 2)), 2e-6)
		}
	}
}

// However the samples are divided into rows, equal logits pick the same classes.
func TestMultinomialRowsShareOneStream(t *testing.T) {
	const classes = 50000
	draw := func(rows, samples int) dense.Tensor {
		picks := optest.Run(t, "StatelessMultinomial", nil,
			dense.New(dense.Float32, rows, classes), dense.Scalar(int32(samples)), seed)[0]
		return picks.Reshape([]int{rows * samples})
	}
	optest.Close(t, draw(7, 1111), draw(1, 7777), 0)
}
