package reduce

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("Cumsum", op.Def{
		Shape: scanShape, Widen: widenSums, Saves: op.SavesIndices,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: cumsum[float32], dense.Float64: cumsum[float64], dense.Complex128: cumsum[complex128],
			dense.Int32: cumsum[int32], dense.Int64: cumsum[int64],
			dense.Uint32: cumsum[uint32], dense.Uint64: cumsum[uint64],
		}),
		Grad: func(g *op.Backward) { g.Set(0, backwards(g, "Cumsum", g.Upstream(0))) },
	})
	op.Define("Cumprod", op.Def{
		Shape: scanShape, Widen: widenSums,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: cumprod[float32], dense.Float64: cumprod[float64], dense.Complex128: cumprod[complex128],
			dense.Int32: cumprod[int32], dense.Int64: cumprod[int64],
			dense.Uint32: cumprod[uint32], dense.Uint64: cumprod[uint64],
		}),
		Grad: func(g *op.Backward) {
			g.Set(0, g.Op("DivNoNan", backwards(g, "Cumsum", g.Mul(g.Output(0), g.Upstream(0))), g.Input(0)))
		},
	})
	op.Define("CumulativeLogsumexp", op.Def{
		Shape: scanShape, Widen: op.Floats, Grad: logSumExpGradient,
		Kernel: op.Always(func(c *op.Call) error { return scan(c, math.Inf(-1), runningLogSumExp) }),
	})
}

func scanShape(s *op.Infer) error {
	s.SetShape(0, s.Input(0))
	s.Scalars(1)
	s.Axis(s.IntValue(1), len(s.Dims(0)))
	return nil
}

func cumsum[T number](c *op.Call) error  { return scan(c, 0, runningSum[T]) }
func cumprod[T number](c *op.Call) error { return scan(c, 1, runningProduct[T]) }

// A running function combines dst[i-step] and x[i-lag] into dst[i], for count indices i from start towards the sign of
// step.
type running[T any] func(dst, x []T, start, count, step, lag int)

func scan[T dense.Element](c *op.Call, identity T, run running[T]) error {
	x, dst := dense.Data[T](c.In[0]), dense.Data[T](c.Output(0))
	if len(x) == 0 {
		return nil
	}
	outer, n, inner := split(c.In[0].Shape(), op.Must(op.Axis(c.In[1].Int(0), c.In[0].Rank())))
	exclusive, size := c.Node.Bool("exclusive"), n*inner
	first, start, step, lag := 0, inner, inner, 0
	if c.Node.Bool("reverse") {
		first, start, step = size-inner, size-inner-1, -inner
	}
	if exclusive {
		lag = step
	}
	c.For(outer, team.Grain(2*size), func(lo, hi int) {
		for o := lo; o < hi; o++ {
			dst, x := dst[o*size:][:size], x[o*size:][:size]
			for i := first; i < first+inner; i++ {
				if dst[i] = x[i]; exclusive {
					dst[i] = identity
				}
			}
			for done := 0; done < size-inner; done += chunkLength {
				c.Check()
				run(dst, x, start+done*direction(step), min(chunkLength, size-inner-done), step, lag)
			}
		}
	})
	return nil
}

func direction(step int) int { return min(max(step, -1), 1) }

func runningSum[T number](dst, x []T, i, count, step, lag int) {
	for next := direction(step); count > 0; i, count = i+next, count-1 {
		dst[i] = dst[i-step] + x[i-lag]
	}
}

func runningProduct[T number](dst, x []T, i, count, step, lag int) {
	for next := direction(step); count > 0; i, count = i+next, count-1 {
		dst[i] = dst[i-step] * x[i-lag]
	}
}

func runningLogSumExp(dst, x []float64, i, count, step, lag int) {
	for next := direction(step); count > 0; i, count = i+next, count-1 {
		high, low := max(dst[i-step], x[i-lag]), min(dst[i-step], x[i-lag])
		if dst[i] = high; !math.IsInf(high, -1) {
			dst[i] += math.Log1p(math.Exp(low - high))
		}
	}
}

// backwards emits the scan name of v, in the other direction than the forward op's.
func backwards(g *op.Backward, name string, v op.Value) op.Value {
	return g.OpWith(name, op.Attrs{"exclusive": g.Bool("exclusive"), "reverse": !g.Bool("reverse")}, v, g.Input(1))
}

// logSumExpGradient stays with logarithms, and so takes the positive and negative gradients apart.
func logSumExpGradient(g *op.Backward) {
	lowest := map[dense.DType]float64{
		dense.Float16: -65504, dense.BFloat16: -0x1.fep127,
		dense.Float32: -math.MaxFloat32, dense.Float64: -math.MaxFloat64,
	}[g.InTypes[0]]
	positivePart := func(dy op.Value) op.Value {
		logarithm := g.Op("SelectV2", g.Op("Greater", dy, g.Number(0, dy)), g.Op("Log", dy), g.Number(lowest, dy))
		return g.Op("Exp", g.Add(backwards(g, "CumulativeLogsumexp", g.Sub(logarithm, g.Output(0))), g.Input(0)))
	}
	g.Set(0, g.Sub(positivePart(g.Upstream(0)), positivePart(g.Neg(g.Upstream(0)))))
}
