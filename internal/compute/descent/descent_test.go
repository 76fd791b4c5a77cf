package descent

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/base/xslices"
)

func randomStep[T float](n int, place func([]T) []T) *Step[T] {
	r := rand.New(rand.NewPCG(1, uint64(n)))
	draw := func(least, span float64) []T {
		s := make([]T, n)
		for i := range s {
			if s[i] = T(least + span*r.Float64()); r.IntN(12) == 0 {
				s[i] = T([]float64{0, math.NaN(), math.Inf(1)}[r.IntN(3)])
			}
		}
		return place(s)
	}
	return &Step[T]{
		W: draw(-1, 2), A: draw(-0.2, 0.7), B: draw(1, 1), C: draw(1, 1), Grad: draw(-1, 2),
		Rate: 0.3, Momentum: 0.8, Decay1: 0.1, Decay2: 0.2, Keep1: 0.9, Keep2: 0.8, Epsilon: 0.4,
		L1: 0.25, L2: 0.15, Shrinkage: 0.05, Power: 0.5, Scale: 0.7, Against: 0.5, Neutral: 1.1, Along: 2,
	}
}

func checkKernels[T float](t *testing.T, m *guardtest.Memory) {
	defer func() { kernels = kernelSets[0] }()
	run := func(set *kernelSet, r Rule, n int) []T {
		m.Reset()
		s := randomStep(n, func(values []T) []T { return guardtest.Copy(m, values) })
		kernels = set
		s.Apply(r)
		return slices.Concat(s.W, s.A, s.B, s.C, s.Grad)
	}
	near := func(a, b T) bool { return a == b || a != a && b != b || abs(a-b) < 1e-4*(1+abs(b)) }
	for _, set := range kernelSets {
		for r := range rules {
			for n := range 50 {
				if got, want := run(set, r, n), run(new(kernelSet), r, n); !slices.EqualFunc(got, want, near) {
					t.Fatalf("%s: rule %d on %d of %T gives\n%v, want\n%v", set, r, n, T(0), got, want)
				}
			}
		}
	}
}

func TestKernelsEqualTheirTwins(t *testing.T) {
	guardtest.EachEdge(t, checkKernels[float32])
	guardtest.EachEdge(t, checkKernels[float64])
}

func TestAdamFlushesItsMoments(t *testing.T) {
	defer func() { kernels = kernelSets[0] }()
	for _, kernels = range kernelSets {
		s := Step[float32]{
			W: []float32{1}, A: []float32{-0x1p-126}, B: []float32{0x1p-126}, Grad: []float32{0},
			Rate: 1, Decay1: 0.5, Decay2: 0.5, Epsilon: 1,
		}
		if s.Apply(Adam); s.W[0] != 1 || s.A[0] != 0 || s.B[0] != 0 {
			t.Errorf("%s: got %v, %v and %v", kernels, s.W, s.A, s.B)
		}
	}
}

// On the real axis, with slots that keep every root real, a complex rule is the real one.
func checkComplexRules[T anyComplex](t *testing.T) {
	for r := Plain; !r.IsReal(); r++ {
		for _, n := range []int{0, 1, 37, 2*complexBlock + 3} {
			want := randomStep(n, func(values []float64) []float64 {
				for i := range values {
					values[i] = 0.1 + 0.3*rand.Float64()
				}
				return values
			})
			want.Rate += float64(n) / 1000 // which a calculator has not kept
			of := func(x float64) T { return T(complex(x, 0)) }
			all := func(x []float64) []T { return xslices.Map(x, of) }
			got := Step[T]{
				W: all(want.W), A: all(want.A), B: all(want.B), C: all(want.C), Grad: all(want.Grad),
				Rate: of(want.Rate), Momentum: of(want.Momentum), Epsilon: of(want.Epsilon),
				Decay1: of(want.Decay1), Decay2: of(want.Decay2), Keep1: of(want.Keep1), Keep2: of(want.Keep2),
			}
			got.Apply(r)
			want.Apply(r)
			near := func(z T, x float64) bool { return cmplx.Abs(complex128(z)-complex(x, 0)) < 1e-5 }
			if !slices.EqualFunc(slices.Concat(got.W, got.A, got.B, got.C, got.Grad),
				slices.Concat(want.W, want.A, want.B, want.C, want.Grad), near) {
				t.Fatalf("rule %d on %d of %T gives\n%v, want\n%v", r, n, T(0), got, want)
			}
		}
	}
}

func TestComplexRulesExtendTheRealOnes(t *testing.T) {
	checkComplexRules[complex64](t)
	checkComplexRules[complex128](t)
}
