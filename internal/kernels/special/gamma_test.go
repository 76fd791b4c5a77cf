package special

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mathext"
)

func TestSampleSlopeIsContinuousWhereItsMethodChanges(t *testing.T) {
	const a = 1e5
	for _, deviations := range []float64{-5, -1, 0, 0.01, 2, 5} {
		x := a + deviations*math.Sqrt(a)
		slopes := sampleSlopes(newBatch([]float64{a, math.Nextafter(a, 2*a)}, []float64{x, x}))
		if sums, expansion := slopes[0], slopes[1]; math.Abs(sums-expansion) > 1e-7 {
			t.Errorf("at x=%v the sums give %v, and the expansion %v", x, sums, expansion)
		}
	}
}

func newBatch(in ...[]float64) *batch {
	b := &batch{n: len(in[0]), tolerance: epsilon}
	copy(b.in[:], in)
	return b
}

func TestShortSumsAgreeWithGonum(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	shape := func() float64 { return math.Exp2(10*r.Float64() - 4) }
	for range 4000 {
		a, b, x, u, s := shape(), shape(), shape()*shape(), r.Float64(), 1+shape()
		if r.IntN(2) == 0 {
			x = a + 3*r.Float64()
		}
		for name, c := range map[string][2]float64{
			"Igamma":  {masses(true)(newBatch([]float64{a}, []float64{x}))[0], igamma(a, x)},
			"Igammac": {masses(false)(newBatch([]float64{a}, []float64{x}))[0], igammac(a, x)},
			"Betainc": {betaMasses(newBatch([]float64{a}, []float64{b}, []float64{u}))[0], betainc(a, b, u)},
			"Zeta":    {zetas(newBatch([]float64{s}, []float64{a}))[0], mathext.Zeta(s, a)},
		} {
			if !(math.Abs(c[0]-c[1]) <= 1e-12*c[1]+1e-300) {
				t.Fatalf("%s at a=%v b=%v x=%v u=%v s=%v is %v, not %v", name, a, b, x, u, s, c[0], c[1])
			}
		}
	}
}
