package vec

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var (
	inf      = float32(math.Inf(1))
	specials = []float32{
		0, float32(math.Copysign(0, -1)), 1, -1, inf, -inf, float32(math.NaN()), 1e-45, -1e-40, 0x1p-126,
		math.MaxFloat32, -math.MaxFloat32, 88.7, 88.8, -86.9, -87.4, -104, 9.1, 10, 1e-20, -3, 6,
	}
)

// everyTail is the number of lengths that cover every tail after every number of vectors in a bundle.
const everyTail = 274

// lengths returns those, and the lengths of slices that take several calls.
func lengths() []int {
	ns := []int{1000, 2*maxCall + 77}
	for n := range everyTail {
		ns = append(ns, n)
	}
	return ns
}

func normal(r *rand.Rand, n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(3 * r.NormFloat64())
	}
	return x
}

// awkward replaces about one number in every so many with a special one.
func awkward(r *rand.Rand, n, every int) []float32 {
	x := normal(r, n)
	for i := range x {
		if r.IntN(every) == 0 {
			x[i] = specials[r.IntN(len(specials))]
		}
	}
	return x
}

// bound is an allowed error: so many ULP, or an absolute difference.
type bound struct{ ulp, absolute float64 }

func (b bound) holds(got, want float32) bool {
	if got == want || got != got && want != want {
		return true
	}
	if math.IsInf(float64(want), 0) {
		return false
	}
	_, exponent := math.Frexp(max(math.Abs(float64(want)), 0x1p-126))
	return math.Abs(float64(got)-float64(want)) <= max(math.Ldexp(b.ulp, exponent-24), b.absolute)
}

func using(k *kernels, f func()) {
	defer func(old *kernels) { active = old }(active)
	active = k
	f()
}

// compare runs f on a fenced copy of initial with every implementation, against the portable one.
func compare(t *testing.T, b bound, initial []float32, f func(dst []float32)) {
	t.Helper()
	const fence = 12345
	run := func(k *kernels) []float32 {
		padding := slices.Repeat([]float32{fence}, 9)
		buffer := slices.Concat(padding, initial, padding)
		using(k, func() { f(buffer[len(padding):][:len(initial)]) })
		return buffer
	}
	want := run(&portable)
	for _, k := range runnable() {
		for i, got := range run(k) {
			if !b.holds(got, want[i]) {
				t.Fatalf("%s, length %d, element %d: got %g, want %g", k, len(initial), i-9, got, want[i])
			}
		}
	}
}

type function struct {
	name  string
	run   func(dst, x []float32)
	bound bound
}

var functions = []function{
	{"Abs", Abs, bound{}}, {"Square", Square, bound{}}, {"Sqrt", Sqrt, bound{}},
	{"Erf", Erf, bound{8, 0}},
	{"Tanh", Tanh, bound{10, 0}}, {"Sigmoid", Sigmoid, bound{8, 2e-38}},
}

// sweep returns float32s spread evenly over all bit patterns, and then over the range where functions bend.
func sweep() []float32 {
	x := slices.Clone(specials)
	for b := uint64(0); b < 1<<32; b += 20011 {
		x = append(x, math.Float32frombits(uint32(b)))
	}
	for v := -12.0; v < 12; v += 1e-4 {
		x = append(x, float32(v))
	}
	return x
}

func TestFunctions(t *testing.T) {
	r, wide := rand.New(rand.NewPCG(1, 1)), sweep()
	for _, f := range functions {
		t.Run(f.name, func(t *testing.T) {
			for _, n := range lengths() {
				compare(t, f.bound, awkward(r, n, 3), func(dst []float32) { f.run(dst, dst) })
			}
			compare(t, f.bound, make([]float32, len(wide)), func(dst []float32) { f.run(dst, wide) })
		})
	}
}

func TestLandmarksAreExact(t *testing.T) {
	apply := func(kind Kind) unary { return Activation{Kind: kind}.Apply }
	for i, c := range []struct {
		f       unary
		x, want float32
	}{
		{Sigmoid, 0, 0.5}, {Sigmoid, 30, 1}, {Sigmoid, -inf, 0}, {Tanh, 0, 0}, {Tanh, 1e-5, 1e-5},
		{Erf, 0, 0}, {Erf, 5, 1}, {Softmax, 3, 1},
		{apply(KindElu), -inf, -1}, {apply(KindSwish), 30, 30}, {apply(KindHardSwish), 5, 5},
		{apply(KindGelu), 0, 0}, {apply(KindGelu), 10, 10}, {apply(KindGelu), -10, 0}, {apply(KindGeluTanh), 10, 10},
	} {
		y := []float32{c.x}
		if c.f(y, y); !(bound{0, 1e-20}).holds(y[0], c.want) {
			t.Errorf("case %d at %g: got %g, want %g", i, c.x, y[0], c.want)
		}
	}
}

func TestSaturatingFunctionsStayInRange(t *testing.T) {
	var x []float32
	for v := float32(3); v < 9; v = math.Nextafter32(v, inf) {
		x = append(x, v)
		if len(x) < maxCall {
			continue
		}
		for _, f := range []func(dst, x []float32){Tanh, Erf} {
			y := make([]float32, len(x))
			if f(y, x); Max(y) > 1 {
				t.Fatalf("a result for x up to %g is %g", v, Max(y))
			}
		}
		x = x[:0]
	}
	y := []float32{inf, 20, -inf}
	if Tanh(y, y); !slices.Equal(y, []float32{1, 1, -1}) {
		t.Errorf("tanh saturates at %v", y)
	}
}

func TestActivations(t *testing.T) {
	r, x := rand.New(rand.NewPCG(2, 2)), sweep()
	for kind, name := range kindNames {
		t.Run(name, func(t *testing.T) {
			a := Activation{Kind(kind), 0.25, 6}
			got, want := make([]float32, len(x)), make([]float32, len(x))
			a.Apply(got, x)
			using(&portable, func() { a.Apply(want, x) })
			for i, v := range x {
				if !(bound{0, 6e-7 * max(1, math.Abs(float64(v)))}).holds(got[i], want[i]) {
					t.Fatalf("at %g: got %g, want %g", v, got[i], want[i])
				}
			}
			for _, cols := range lengths() {
				compare(t, bound{8, 5e-6}, normal(r, 3*cols+10), func(x []float32) { a.ApplyRows(x, 3, cols, cols+5) })
			}
		})
	}
}

func TestArithmetic(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for _, n := range lengths() {
		x, y, s := awkward(r, n, 3), awkward(r, n, 3), awkward(r, 1, 3)[0]
		mask, of := make([]bool, n), func(f func(dst, x, y []float32)) func([]float32) {
			return func(dst []float32) { f(dst, dst, y) }
		}
		by := func(f withScalar) func([]float32) { return func(dst []float32) { f(dst, dst, s) } }
		LessEqual(mask, x, y)
		for k, c := range []struct {
			run  func(dst []float32)
			want func(x, y float32) float32
		}{
			{of(Add), func(x, y float32) float32 { return x + y }}, {by(AddScalar), func(x, _ float32) float32 { return x + s }},
			{of(Sub), func(x, y float32) float32 { return x - y }}, {by(SubScalar), func(x, _ float32) float32 { return x - s }},
			{of(Mul), func(x, y float32) float32 { return x * y }}, {by(MulScalar), func(x, _ float32) float32 { return x * s }},
			{of(Div), func(x, y float32) float32 { return x / y }}, {by(DivScalar), func(x, _ float32) float32 { return x / s }},
			{of(Maximum), func(x, y float32) float32 { return max(x, y) }},
			{of(Minimum), func(x, y float32) float32 { return min(x, y) }},
			{by(MaximumScalar), func(x, _ float32) float32 { return max(x, s) }},
			{by(MinimumScalar), func(x, _ float32) float32 { return min(x, s) }},
			{of(ReluGrad), func(dy, x float32) float32 { return dy * float32(bit(x > 0)) }},
			{func(dst []float32) { Abs(dst, dst) }, func(x, _ float32) float32 { return max(x, -x) }},
			{func(dst []float32) { MulAdd(dst, dst, y, x) }, func(x, y float32) float32 { return float32(x*y) + x }},
			{func(dst []float32) { Choose(dst, mask, dst, y) },
				func(x, y float32) float32 { return [2]float32{y, x}[bit(x <= y)] }},
		} {
			got := slices.Clone(x)
			c.run(got)
			for i := range got {
				if want := c.want(x[i], y[i]); !(bound{}).holds(got[i], want) {
					t.Fatalf("case %d, length %d, element %d: got %g, want %g", k, n, i, got[i], want)
				}
			}
		}
		x, y = normal(r, n), normal(r, n)
		fused := bound{1, 1e-5}
		compare(t, fused, x, func(dst []float32) { Axpy(dst, y, 0.3) })
		compare(t, fused, x, func(dst []float32) { ScaleShift(dst, y, 0.3, 2) })
	}
}

func TestReductions(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	for _, n := range lengths() {
		x, y, odd := normal(r, n), normal(r, n), awkward(r, n, n/2+1)
		sums := bound{4, 3e-6 * float64(n)}
		compare(t, sums, []float32{0, 0}, func(dst []float32) { dst[0], dst[1] = Sum(x), Dot(x, y) })
		compare(t, bound{}, []float32{0, 0}, func(dst []float32) { dst[0], dst[1] = Max(odd), Min(odd) })

		grid, w := awkward(r, 7*n+20, 20), Window{Rows: 2, RowStride: 3*n + 7, Cols: 3, ColStride: n + 1}
		compare(t, bound{}, grid[:5*n], func(dst []float32) { AddRow(dst, dst, y) })
		compare(t, bound{}, grid[:5*n], func(dst []float32) { MulRow(dst, grid, y) })
		compare(t, bound{}, x, func(dst []float32) { MaxWindow(dst, grid, w) })
		compare(t, bound{}, x, func(dst []float32) { SumWindow(dst, grid, w, 0.5) })
	}
}

func TestFused(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 5))
	for _, n := range lengths() {
		x, a, b, c := normal(r, n), normal(r, n), normal(r, n), normal(r, n)
		compare(t, bound{32, 2e-38}, x, func(dst []float32) { Softmax(dst, dst) })
		compare(t, bound{32, 2e-38}, awkward(r, n, n/2+1), func(dst []float32) { Softmax(dst, dst) })
		compare(t, bound{8, 1e-5}, x, func(dst []float32) { LayerNorm(dst, dst, a, b, 1e-3) })
		compare(t, bound{8, 2e-6}, slices.Concat(x, x), func(s []float32) { LSTMCell(s[:n], s[n:], a, b, c, x) })
	}
}

func TestShortOperandsPanic(t *testing.T) {
	long, short := make([]float32, 16), make([]float32, 15, 16)
	for name, f := range map[string]func(){
		"Erf":       func() { Erf(long, short) },
		"Add":       func() { Add(long, long, short) },
		"ApplyRows": func() { Activation{Kind: KindTanh}.ApplyRows(short, 2, 7, 9) },
		"MaxWindow": func() { MaxWindow(long[:8], short, Window{Rows: 2, RowStride: 8, Cols: 1}) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			f()
		})
	}
}
