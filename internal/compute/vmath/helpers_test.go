package vmath

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

var (
	inf      = math.Inf(1)
	specials = []float64{
		0, math.Copysign(0, -1), 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1.5, 2.5, 4, 8, inf, -inf, math.NaN(), 1e-45, -1e-40,
		0x1p-126, math.MaxFloat32, -math.MaxFloat32, 88.7, 88.8, -86.9, -87.4, -104, 1e-20, 0x1p23 + 1, -0x1p24, 5e-324,
		-1e-310, 88.72283, 88.72284, -87.33654, -87.33655,
		0x1p-1022, math.MaxFloat64, -math.MaxFloat64, 709.7, 709.8, 710.4, -708.3, -745, 1 - 0x1p-24, 1 - 0x1p-53,
	}
)

// everyTail is the number of lengths that cover every tail after every number of vectors in a bundle.
const everyTail = 146

func using(s *set, f func()) {
	defer func(old *set) { active = old }(active)
	active = s
	f()
}

// awkward returns numbers of every size and sign, many of them where functions bend, and some special.
func awkward[T float](r *rand.Rand, n int) []T {
	x := make([]T, n)
	for i := range x {
		switch r.IntN(8) {
		case 0:
			x[i] = T(specials[r.IntN(len(specials))])
		case 1:
			if x[i] = T(math.Float64frombits(r.Uint64())); dense.SizeOf[T]() == 4 {
				x[i] = T(math.Float32frombits(r.Uint32()))
			}
		case 2:
			x[i] = T(r.NormFloat64() * math.Exp(5*r.NormFloat64()))
		case 3:
			x[i] = T(float64(r.IntN(9)-4) + r.NormFloat64()*math.Exp(-20*r.Float64()))
		case 4:
			x[i] = T(r.IntN(41)-20) / 2
		case 5:
			x[i] = T(2*r.Float64() - 1)
		default:
			x[i] = T(r.NormFloat64() * 12 * r.Float64())
		}
	}
	return x
}

// ulps returns the distance between two numbers in ULP of the second, or of floor if that is larger. Signs of zeros
// count, unless there is a floor.
func ulps[T float](got, want T, floor float64) float64 {
	g, w := float64(got), float64(want)
	switch {
	case math.IsNaN(g) && math.IsNaN(w), g == w && (floor > 0 || math.Signbit(g) == math.Signbit(w)):
		return 0
	case !finite(g) || !finite(w) || g == w:
		return inf
	case floor == inf:
		return 0
	}
	bits, least := 24, 0x1p-126
	if dense.SizeOf[T]() == 8 {
		bits, least = 53, 0x1p-1022
	}
	_, exponent := math.Frexp(max(math.Abs(w), floor, least))
	return math.Ldexp(math.Abs(g-w), bits-exponent)
}

func bytesOf[T any](x []T) []byte { return slice[byte](address(x, 0), len(x)*dense.SizeOf[T]()) }

// compare holds each set to the twin by the given error, which it checks for the worst element. It also checks that
// pieces of any length, computed in place where the types allow, give the same bits as the whole.
func compare[T, U any](t *testing.T, f func(dst []U, x, y []T), x, y []T, most float64,
	errorAt func(i int, got, want U) float64) {
	t.Helper()
	want := make([]U, len(x))
	using(new(set), func() { f(want, x, y) })
	for _, s := range runnable() {
		got, worst, at := make([]U, len(x)), 0.0, 0
		using(s, func() { f(got, x, y) })
		for i := range got {
			if e := errorAt(i, got[i], want[i]); !(e <= worst) {
				worst, at = e, i
			}
		}
		if !(worst <= most) {
			t.Errorf("%s: at %v and %v, got %v, want %v: an error of %.3g", s, x[at], y[at], got[at], want[at], worst)
		}
		for n, from := 0, 0; n < everyTail && from+n <= len(x); n, from = n+1, from+n {
			piece := slices.Clone(x[from : from+n])
			dst, inPlace := any(piece).([]U)
			if !inPlace {
				dst = make([]U, n)
			}
			using(s, func() { f(dst, piece, y[from:]) })
			for i, v := range dst {
				if !slices.Equal(bytesOf(dst[i:i+1]), bytesOf(got[from+i:][:1])) && !isNaN(v) {
					t.Fatalf("%s: at %v and %v, a piece of %d gives %v, not %v", s, x[from+i], y[from+i], n, v, got[from+i])
				}
			}
		}
	}
}

// isNaN reports whether v differs from itself. The payload of a NaN is not defined.
func isNaN(v any) bool {
	same := v
	return v != same
}

func ignoringY[T, U any](f func(dst []U, x []T)) func(dst []U, x, _ []T) {
	return func(dst []U, x, _ []T) { f(dst, x) }
}

func differs[U comparable](_ int, got, want U) float64 { return float64(bit(got != want)) }
