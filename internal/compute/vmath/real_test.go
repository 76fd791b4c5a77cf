package vmath

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

const samples = 30000

// A bound is an error in ULP for each width. That of float64 includes the twin's own. Results below the floor count as
// if they had its size.
type bound struct {
	narrow, wide float64
	floor        func(x, y float64) float64
}

func fixed(floor float64) func(_, _ float64) float64 {
	return func(_, _ float64) float64 { return floor }
}

// flushed allows for a subnormal float32 that became zero.
var flushed = fixed(0x1p-103)

// wavy is the floor of a function whose twin reduces a large angle with a small absolute error.
func wavy(x, _ float64) float64 {
	return min(math.Abs(x)/1e3, 1)
}

func lift(f Unary) Binary { return Binary{ignoringY(f.Narrow), ignoringY(f.Wide)} }

func wideOnly(f func(dst, x []float64)) Binary { return Binary{Wide: ignoringY(f)} }

// compounding is the floor of a power, whose twin squares its own errors.
func compounding(x, y float64) float64 {
	if !finite(x) || !finite(y) || x == 0 {
		return 0
	}
	return math.Abs(pow(x, y)*y) * max(1, math.Abs(log(math.Abs(x))))
}

// swinging is the floor of a Bessel function that oscillates.
func swinging(x, _ float64) float64 { return min(math.Abs(x), 1, 1/math.Sqrt(math.Abs(x))) }

var realFunctions = map[string]struct {
	Binary
	bound
}{
	"Sqrt": {Binary: lift(Sqrt)}, "Reciprocal": {Binary: lift(Reciprocal)},
	"Floor": {Binary: lift(Floor)}, "Ceil": {Binary: lift(Ceil)}, "Round": {Binary: lift(Round)},
	"Sign":      {Binary: lift(Sign)},
	"NextAfter": {Binary: NextAfter}, "DivNoNaN": {Binary: DivNoNaN},
	"Xdivy": {Binary: Xdivy}, "FloorDiv": {Binary: FloorDiv}, "TruncateDiv": {Binary: TruncateDiv}, "Mod": {Binary: Mod},
	"FloorMod": {Binary: FloorMod}, "ReciprocalGrad": {Binary: ReciprocalGrad}, "SqrtGrad": {Binary: SqrtGrad},
	"RsqrtGrad": {Binary: RsqrtGrad},

	"Exp": {lift(Exp), bound{3, 3, flushed}}, "Expm1": {lift(Expm1), bound{3, 3, nil}},
	"Log": {lift(Log), bound{2, 2, nil}}, "Log1p": {lift(Log1p), bound{3, 3, nil}},
	"Rsqrt": {lift(Rsqrt), bound{1, 0, nil}}, "Pow": {Binary{Narrow: Pow.Narrow}, bound{1, 0, nil}},
	"PowOf": {Binary{Wide: Pow.Wide}, bound{0, 4, compounding}},
	"Sin":   {lift(Sin), bound{3, 3, wavy}}, "Cos": {lift(Cos), bound{3, 3, wavy}},
	"Tan":  {lift(Tan), bound{4, 16, wavy}},
	"Asin": {lift(Asin), bound{3, 3, nil}}, "Acos": {lift(Acos), bound{3, 3, nil}},
	"Atan": {lift(Atan), bound{3, 3, nil}}, "Atan2": {Atan2, bound{3, 3, nil}},
	"Sinh": {lift(Sinh), bound{4, 4, nil}}, "Cosh": {lift(Cosh), bound{4, 4, nil}},
	"Asinh": {lift(Asinh), bound{4, 4, nil}}, "Acosh": {lift(Acosh), bound{4, 4, nil}},
	"Atanh": {lift(Atanh), bound{4, 4, nil}}, "Xlogy": {Xlogy, bound{4, 4, nil}}, "Xlog1py": {Xlog1py, bound{4, 4, nil}},
	"Tanh": {wideOnly(Tanh64), bound{0, 5, nil}}, "Sigmoid": {wideOnly(Sigmoid64), bound{0, 5, nil}},
	"Elu": {wideOnly(Elu64), bound{0, 5, nil}}, "Selu": {lift(Selu), bound{5, 5, nil}},
	"Softplus":     {lift(Softplus), bound{5, 5, flushed}},
	"SoftplusGrad": {SoftplusGrad, bound{5, 5, nil}},

	"Erf": {wideOnly(Erf64), bound{0, 4, nil}}, "Erfc": {lift(Erfc), bound{10, 10, flushed}},
	"Erfinv": {lift(Erfinv), bound{8, 16, nil}}, "Ndtri": {lift(Ndtri), bound{8, 16, nil}},
	"Lgamma":  {lift(Lgamma), bound{1, 512, func(x, _ float64) float64 { return 4 * float64(bit(x < 0)) }}},
	"Digamma": {lift(Digamma), bound{1, 16, fixed(2)}}, "Dawson": {lift(Dawson), bound{8, 64, nil}},
	"Expint": {lift(Expint), bound{1, 64, fixed(1)}}, "Spence": {lift(Spence), bound{1, 16, fixed(1)}},
	"FresnelCos": {lift(FresnelCos), bound{1, 16, spiralling}},
	"FresnelSin": {lift(FresnelSin), bound{1, 16, spiralling}},
	"I0":         {lift(BesselI0), bound{8, 32, nil}}, "I1": {lift(BesselI1), bound{8, 32, nil}},
	"I0e": {lift(BesselI0e), bound{8, 32, nil}}, "I1e": {lift(BesselI1e), bound{8, 32, nil}},
	"K0": {lift(BesselK0), bound{16, 32, flushed}}, "K1": {lift(BesselK1), bound{16, 32, flushed}},
	"K0e": {lift(BesselK0e), bound{16, 32, nil}}, "K1e": {lift(BesselK1e), bound{16, 32, nil}},
	"J0": {lift(BesselJ0), bound{1, 16, swinging}}, "J1": {lift(BesselJ1), bound{1, 16, swinging}},
	"Y0": {lift(BesselY0), bound{1, 16, swinging}}, "Y1": {lift(BesselY1), bound{1, 16, swinging}},
}

// spiralling is the floor of a Fresnel integral, whose phase is a rounded square.
func spiralling(x, _ float64) float64 { return math.Abs(x) / 8 * float64(bit(math.Abs(x) > 1)) }

// operandsOf returns every pair of special numbers, and then random ones.
func operandsOf[T float](n int) (x, y []T) {
	for _, a := range specials {
		for _, b := range specials {
			x, y = append(x, T(a)), append(y, T(b))
		}
	}
	r := rand.New(rand.NewPCG(1, 1))
	return append(x, awkward[T](r, n)...), append(y, awkward[T](r, n)...)
}

func compareReal[T float](t *testing.T, f func(dst, x, y []T), x, y []T, most float64,
	floor func(x, y float64) float64) {
	t.Helper()
	if floor == nil {
		floor = fixed(0)
	}
	compare(t, f, x, y, most, func(i int, got, want T) float64 {
		return ulps(got, want, floor(float64(x[i]), float64(y[i])))
	})
}

func TestRealFunctions(t *testing.T) {
	x32, y32 := operandsOf[float32](samples)
	x64, y64 := operandsOf[float64](samples)
	for name, f := range realFunctions {
		if f.Narrow != nil {
			t.Run(name+"32", func(t *testing.T) { compareReal(t, f.Narrow, x32, y32, f.narrow, f.floor) })
		}
		if f.Wide != nil {
			t.Run(name+"64", func(t *testing.T) { compareReal(t, f.Wide, x64, y64, f.wide, f.floor) })
		}
	}
	for _, f := range []Map[float32, float64, bool, bool]{IsNaN, IsInf, IsFinite} {
		compare(t, ignoringY(f.Narrow), x32, y32, 0, differs)
		compare(t, ignoringY(f.Wide), x64, y64, 0, differs)
	}
}

func TestElementaryFunctionsOverTheWholeRange(t *testing.T) {
	var x []float32
	for b := uint64(0); b < 1<<32; b += 20011 {
		x = append(x, math.Float32frombits(uint32(b)))
	}
	for v := -12.0; v < 12; v += 1e-4 {
		x = append(x, float32(v))
	}
	for _, name := range strings.Fields("Exp Expm1 Log Log1p Rsqrt Softplus Erfc Sin Cos Tan Asin Acos Atan Sinh Asinh") {
		f := realFunctions[name]
		if name == "Sin" || name == "Cos" || name == "Tan" {
			f.floor = nil
		}
		t.Run(name, func(t *testing.T) { compareReal(t, f.Narrow, x, x, f.narrow, f.floor) })
	}
}

func TestLandmarksAreExact(t *testing.T) {
	for _, c := range []struct {
		name    string
		x, want float64
	}{
		{"Cos", 0, 1}, {"Cos", math.Pi, -1}, {"Cos", 2 * math.Pi, 1}, {"Cos", 1e-9, 1},
		{"Sin", 0, 0}, {"Sin", math.Pi / 2, 1}, {"Sin", -math.Pi / 2, -1}, {"Sin", 1e-9, 1e-9},
		{"Exp", 0, 1}, {"Exp", -inf, 0}, {"Expm1", 0, 0}, {"Expm1", -inf, -1}, {"Expm1", 1e-20, 1e-20},
		{"Log", 1, 0}, {"Log", 2, math.Ln2}, {"Log1p", 0, 0}, {"Log1p", 1e-20, 1e-20},
		{"Softplus", 0, math.Ln2}, {"Softplus", 40, 40}, {"Erfc", 0, 1}, {"Erfc", -7, 2}, {"Erfc", inf, 0},
		{"Rsqrt", 4, 0.5}, {"Rsqrt", 1, 1}, {"Rsqrt", 64, 0.125}, {"Cosh", 0, 1}, {"Acos", 1, 0}, {"Acos", -1, math.Pi},
		{"Asin", 1, math.Pi / 2}, {"Atan", inf, math.Pi / 2}, {"Atan", 1, math.Pi / 4}, {"Acosh", 1, 0},
		{"Lgamma", 1, 0}, {"Lgamma", 2, 0}, {"Ndtri", 0.5, 0}, {"I0", 0, 1}, {"I0e", 0, 1}, {"J0", 0, 1}, {"Spence", 1, 0},
		{"Tanh", 20, 1}, {"Sigmoid", 0, 0.5}, {"Erf", 7, 1}, {"Elu", -inf, -1},
	} {
		for _, s := range runnable() {
			f, narrow, wide := realFunctions[c.name], []float32{float32(c.x)}, []float64{c.x}
			if using(s, func() { f.Wide(wide, wide, wide) }); ulps(wide[0], c.want, 0) != 0 {
				t.Errorf("%s: %s(%g) is %g, not %g", s, c.name, c.x, wide[0], c.want)
			}
			if f.Narrow == nil {
				continue
			}
			if using(s, func() { f.Narrow(narrow, narrow, narrow) }); ulps(narrow[0], float32(c.want), 0) != 0 {
				t.Errorf("%s: %s(float32(%g)) is %g, not %g", s, c.name, c.x, narrow[0], c.want)
			}
		}
	}
}

func TestSmallAnglesAreTheirOwnSines(t *testing.T) {
	y := []float32{1e-5, 1e-5}
	Sin.Narrow(y[:1], y)
	if Cos.Narrow(y[1:], y[1:]); !slices.Equal(y, []float32{1e-5, 1}) {
		t.Errorf("the sine and the cosine of 1e-5 are %v", y)
	}
}

func testWholePowers[T float](t *testing.T, pow func(dst, x, y []T), limit float64) {
	var x, y, want []T
	for base := -300.0; base <= 300; base++ {
		for n, power := 0, 1.0; n < 40 && math.Abs(power) < limit; n, power = n+1, power*base {
			x, y = append(x, T(base), T(base/8)), append(y, T(n), T(n))
			want = append(want, T(power), T(math.Ldexp(power, -3*n)))
		}
	}
	for _, s := range runnable() {
		got := make([]T, len(x))
		if using(s, func() { pow(got, x, y) }); !slices.Equal(got, want) {
			t.Errorf("%s: a whole power of a %T is not exact", s, x[0])
		}
	}
}

func TestWholePowersAreExact(t *testing.T) {
	testWholePowers(t, Pow.Narrow, 1<<24)
	testWholePowers(t, Pow.Wide, 1<<53)
}

func testPowScalar[T float](t *testing.T, byScalar func(dst, x []T, exponent T), pow func(dst, x, y []T)) {
	x, _ := operandsOf[T](1000)
	got, want := make([]T, len(x)), make([]T, len(x))
	for _, s := range runnable() {
		for _, exponent := range specials {
			using(s, func() {
				byScalar(got, x, T(exponent))
				pow(want, x, slices.Repeat([]T{T(exponent)}, len(x)))
			})
			for i := range x {
				if ulps(got[i], want[i], 0) != 0 {
					t.Fatalf("%s: %g to the power %g is %g, not %g", s, x[i], exponent, got[i], want[i])
				}
			}
		}
	}
}

func TestPowScalarEqualsPow(t *testing.T) {
	testPowScalar(t, PowScalar.Narrow, Pow.Narrow)
	testPowScalar(t, PowScalar.Wide, Pow.Wide)
}

func testDivision[T integer](t *testing.T, f func(dst, x, y []T)) {
	t.Helper()
	r := rand.New(rand.NewPCG(2, 2))
	draw := func() T {
		if top := T(1) << r.IntN(8*dense.SizeOf[T]()); r.IntN(4) == 0 {
			return top*T(2*r.IntN(2)-1) + T(r.IntN(3)-1)
		}
		return T(r.Uint64()) >> r.IntN(8*dense.SizeOf[T]())
	}
	x, y := make([]T, samples), make([]T, samples)
	for i := range x {
		for y[i] == 0 {
			x[i], y[i] = draw(), draw()
		}
		if i%4 == 0 {
			x[i] = x[i]/y[i]*y[i] + T(r.IntN(3)-1)
		}
	}
	compare(t, f, x, y, 0, differs)
}

func TestIntegerDivision(t *testing.T) {
	for _, f := range []Zip[int32, int64, int32, int64]{DivInt, ModInt, FloorDivInt, FloorModInt} {
		testDivision(t, f.Narrow)
		testDivision(t, f.Wide)
	}
	for _, f := range []Zip[uint32, uint64, uint32, uint64]{DivUint, ModUint} {
		testDivision(t, f.Narrow)
		testDivision(t, f.Wide)
	}
}

func testLeveler[T float](t *testing.T, l Leveler[T]) {
	t.Helper()
	x, y := operandsOf[T](samples / 4)
	table := new(Table[T])
	for _, p := range []Parameters[T]{
		{-3, 5, -3, 4, 12, 1, -9, 17, 0.25}, {0, T(inf), 0, 1, 0, 0, T(-inf), T(inf), 0.1},
	} {
		compareReal(t, func(dst, x, y []T) { l.Same(dst, x, y, &p) }, x, y, 0, nil)
		for row, v := range p {
			for i := range TableWidth {
				table[row][i] = v + T(i%3*row)
			}
		}
		for n := range everyTail {
			got, want := make([]T, n), make([]T, n)
			using(new(set), func() { l.Varying(want, x[9*n:], y[9*n:], table) })
			for _, s := range runnable() {
				using(s, func() { l.Varying(got, x[9*n:], y[9*n:], table) })
				if !slices.EqualFunc(got, want, func(a, b T) bool { return ulps(a, b, 0) == 0 }) {
					t.Fatalf("%s: got %v, want %v", s, got, want)
				}
			}
		}
	}
}

func TestLevelers(t *testing.T) {
	for _, l := range []Leveler[float32]{LevelUp, LevelEven, LevelAway, LevelUpDividing, Restore, RestoreInt, Within} {
		testLeveler(t, l)
	}
	for _, l := range []Leveler[float64]{LevelUp64, LevelEven64, Within64} {
		testLeveler(t, l)
	}
}

func TestBesselK0OfSubnormalNumbers(t *testing.T) {
	y := make([]float64, 1)
	for _, exponent := range []int{-1022, -1050, -1074} {
		BesselK0.Wide(y, []float64{math.Ldexp(1, exponent)})
		if want := float64(1-exponent)*math.Ln2 - eulerGamma; !(math.Abs(y[0]-want) < 1e-11) {
			t.Errorf("at 2^%d it is %v, want %v", exponent, y[0], want)
		}
	}
}
