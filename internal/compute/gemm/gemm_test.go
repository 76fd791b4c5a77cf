package gemm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm/gemmtest"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

type realNumber interface {
	float32 | float64 | int32 | int64
}

// eachKernelSet runs f with every set of kernels for T that this processor can run.
func eachKernelSet[T realNumber](t *testing.T, f func(*testing.T)) {
	d := driverOf[T]()
	defer func() { d.kernelSet = d.runnable[0] }()
	for _, d.kernelSet = range d.runnable {
		t.Run(fmt.Sprintf("%T/%v", T(0), d.Features), f)
	}
}

// smallInts returns numbers whose sums of products are exact in any order.
func smallInts[T realNumber](r *rand.Rand, n int) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = T(r.IntN(9) - 4)
	}
	return s
}

// randomView returns a matrix with gaps between its rows, or between its columns if transposed.
func randomView[T realNumber](r *rand.Rand, rows, cols int, transposed bool) Matrix[T] {
	if transposed {
		return randomView[T](r, cols, rows, false).Transposed()
	}
	m := Matrix[T]{nil, rows, cols, cols + r.IntN(2)*3, 1}
	m.Data = smallInts[T](r, m.extent())
	return m
}

func checkProduct[T realNumber](t *testing.T, g *guardtest.Memory, r *rand.Rand, m, k, n int) {
	t.Helper()
	p := Product[T]{
		C: randomView[T](r, m, n, false),
		A: randomView[T](r, m, k, r.IntN(3) == 0),
		B: randomView[T](r, k, n, r.IntN(3) == 0),
	}
	if r.IntN(2) == 0 {
		p.Bias = smallInts[T](r, n)
	}
	g.Reset()
	for _, operand := range []*[]T{&p.A.Data, &p.B.Data, &p.C.Data, &p.Bias} {
		*operand = guardtest.Copy(g, *operand)
	}
	p.Residual = [][]T{nil, p.C.Data, guardtest.Copy(g, smallInts[T](r, len(p.C.Data)))}[r.IntN(3)]
	if _, ok := any(p.B).(Matrix[float32]); ok {
		p.Activation = []vec.Activation{
			{}, {Kind: vec.KindClamp, Alpha: -5, Beta: 20}, {Kind: vec.KindLeakyRelu, Alpha: 0.5},
		}[r.IntN(3)]
		if r.IntN(3) == 0 {
			p.Scale = smallInts[float32](r, n)
		}
	}
	p.Subtract = p.Residual != nil && p.Bias == nil && p.Scale == nil && r.IntN(2) == 0
	if r.IntN(3) == 0 {
		p.Packed = Pack(p.B)
		p.Packed.sweeps.Store(r.Uint32())
	}
	want := slices.Clone(p.C.Data) // the gaps must keep their values
	for i := range m {
		for j := range n {
			var sum T
			for x := range k {
				sum += p.A.Data[i*p.A.RowStride+x*p.A.ColStride] * p.B.Data[x*p.B.RowStride+j*p.B.ColStride]
			}
			if p.Scale != nil {
				sum *= T(p.Scale[j])
			}
			if p.Bias != nil {
				sum += p.Bias[j]
			}
			if p.Subtract {
				sum = -sum
			}
			if p.Residual != nil {
				sum += p.Residual[i*p.C.RowStride+j]
			}
			y := []float32{float32(sum)}
			p.Activation.Apply(y, y)
			want[i*p.C.RowStride+j] = T(y[0])
		}
	}
	p.Run()
	if !slices.Equal(p.C.Data, want) {
		t.Errorf("%dx%dx%d is wrong: column strides %d and %d, packed %t, activation %v",
			m, k, n, p.A.ColStride, p.B.ColStride, p.Packed != nil, p.Activation)
	}
}

func TestEveryTileShape(t *testing.T) {
	checkEveryTileShape[float32](t)
	checkEveryTileShape[float64](t)
	checkEveryTileShape[int32](t)
	checkEveryTileShape[int64](t)
}

func checkEveryTileShape[T realNumber](t *testing.T) {
	eachGuardedSet[T](t, func(t *testing.T, g *guardtest.Memory) {
		r := g.Rand()
		for m := range 15 {
			for n := range 5*driverOf[T]().panel() + 2 {
				for _, k := range []int{0, 1, 4, 7, 36, 41} {
					checkProduct[T](t, g, r, m, k, n)
				}
			}
		}
	})
}

func TestBlocking(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	eachGuardedSet[float32](t, func(t *testing.T, g *guardtest.Memory) {
		r := g.Rand()
		for _, s := range [][3]int{
			{1, 300, 700}, {5, 200, 500}, {700, 300, 1}, {20, 2100, 35}, {70, 90, 420}, {900, 20, 40}, {2, 4200, 3},
			{300, 100, 3}, {200, 400, 11},
		} {
			for i := range 9 {
				runtime.GOMAXPROCS(1 + i%3)
				checkProduct[float32](t, g, r, s[0], s[1], s[2])
			}
			checkProduct[float64](t, g, r, s[0], s[1], s[2])
		}
	})
}

func TestOtherTypes(t *testing.T) {
	guardtest.EachEdge(t, func(t *testing.T, g *guardtest.Memory) {
		r := g.Rand()
		for range 50 {
			checkProduct[float64](t, g, r, r.IntN(12), r.IntN(12), r.IntN(300))
			checkProduct[int64](t, g, r, r.IntN(40), r.IntN(12), r.IntN(12))
		}
	})
}

func TestComplex(t *testing.T) {
	guardtest.EachEdge(t, func(t *testing.T, g *guardtest.Memory) {
		r := g.Rand()
		side := func() int { return []int{0, 1, 1, 2, 3, 7, 40, 70}[r.IntN(8)] }
		for range 500 {
			checkComplex[complex64](t, g, r, side(), side(), side())
			checkComplex[complex128](t, g, r, side(), side(), side())
		}
	})
}

func checkComplex[T complex64 | complex128](t *testing.T, g *guardtest.Memory, r *rand.Rand, m, k, n int) {
	g.Reset()
	random := func(rows, cols int, transposed bool) Matrix[T] {
		like := randomView[float64](r, rows, cols, transposed)
		data := make([]T, len(like.Data))
		for i, v := range like.Data {
			data[i] = T(complex(v, float64(r.IntN(9)-4)))
		}
		return Matrix[T]{guardtest.Copy(g, data), rows, cols, like.RowStride, like.ColStride}
	}
	element := func(m Matrix[T], i, j int, conjugate bool) T {
		z := complex128(m.Data[i*m.RowStride+j*m.ColStride])
		return T(complex(real(z), imaginarySign[float64](conjugate)*imag(z)))
	}
	toss := func() bool { return r.IntN(2) == 0 }
	p := Product[T]{C: random(m, n, false), A: random(m, k, toss()), B: random(k, n, toss()), ConjugateA: toss(), ConjugateB: toss()}
	want, sign := slices.Clone(p.C.Data), T(1)
	if p.Residual = p.C.Data; toss() {
		p.Subtract, sign = true, -1
	} else if toss() {
		p.Bias = random(1, n, false).Data
	}
	for i := range m {
		for j := range n {
			for x := range k {
				want[i*p.C.RowStride+j] += sign * element(p.A, i, x, p.ConjugateA) * element(p.B, x, j, p.ConjugateB)
			}
			if p.Bias != nil {
				want[i*p.C.RowStride+j] += p.Bias[j]
			}
		}
	}
	if p.Run(); !slices.Equal(p.C.Data, want) {
		t.Errorf("%dx%dx%d of %T is wrong: column strides %d and %d", m, k, n, sign, p.A.ColStride, p.B.ColStride)
	}
}

func TestBatchEqualsItsProducts(t *testing.T) {
	eachGuardedSet[float32](t, func(t *testing.T, g *guardtest.Memory) {
		r := g.Rand()
		for range 300 {
			g.Reset()
			m, k, n, count := 1+r.IntN(14), 1+r.IntN(40), 1+r.IntN(1<<r.IntN(8)), 1+r.IntN(30)
			p := Product[float32]{
				C: randomView[float32](r, m, n, false),
				A: randomView[float32](r, m, k, r.IntN(2) == 0), B: randomView[float32](r, k, n, r.IntN(2) == 0),
			}
			batch := Batch{count, r.IntN(2) * len(p.A.Data), r.IntN(2) * len(p.B.Data), len(p.C.Data)}
			for data, step := range map[*[]float32]int{&p.A.Data: batch.A, &p.B.Data: batch.B, &p.C.Data: batch.C} {
				*data = guardtest.Copy(g, randomProduct(1, len(*data)+(count-1)*step, 1).A.Data)
			}
			if batch.B == 0 && p.Packable() && r.IntN(2) == 0 {
				p.Packed = Pack(p.B)
			}
			want, q := slices.Clone(p.C.Data), p
			for i := range count {
				q.A.Data, q.B.Data, q.C.Data = p.A.Data[i*batch.A:], p.B.Data[i*batch.B:], want[i*batch.C:]
				q.Run()
			}
			if p.RunBatch(batch); !slices.Equal(p.C.Data, want) {
				t.Errorf("%dx%dx%d differs in %+v", m, k, n, batch)
			}
		}
	})
}

func TestHalves(t *testing.T) {
	defer func(saved *driver[float32]) { pairs = saved }(pairs)
	for _, pairs = range []*driver[float32]{pairs, nil} {
		guardtest.EachEdge(t, func(t *testing.T, g *guardtest.Memory) {
			r := g.Rand()
			side := func() int { return []int{0, 1, 1, 2, 3, 7, 40, 71, 1 + r.IntN(34)}[r.IntN(9)] }
			for _, dtype := range []dense.DType{dense.Float16, dense.BFloat16} {
				for range 400 {
					checkHalves(t, g, r, dtype, side(), side(), side())
				}
				for _, s := range slices.Repeat([][3]int{{3, 75, 2500}, {300, 1100, 5}, {270, 531, 290}, {1, 1100, 130}}, 4) {
					checkHalves(t, g, r, dtype, s[0], s[1], s[2])
				}
			}
		})
	}
}

func checkHalves(t *testing.T, g *guardtest.Memory, r *rand.Rand, dtype dense.DType, m, k, n int) {
	g.Reset()
	halves := func(m Matrix[float32]) Matrix[uint16] {
		bits := dense.Of(m.Data).As(dtype).Bitcast(dense.Uint16, []int{len(m.Data)})
		return Matrix[uint16]{guardtest.Copy(g, dense.Data[uint16](bits)), m.Rows, m.Cols, m.RowStride, m.ColStride}
	}
	a, b := randomView[float32](r, m, k, r.IntN(2) == 0), randomView[float32](r, k, n, r.IntN(2) == 0)
	c := randomView[float32](r, m, n, false)
	p := HalfProduct{C: halves(c), A: halves(a), B: halves(b), DType: dtype}
	p.Run()
	if Mul(team.Never, c, a, b); !slices.Equal(p.C.Data, halves(c).Data) {
		t.Errorf("%dx%dx%d of %v is wrong: column strides %d and %d", m, k, n, dtype, a.ColStride, b.ColStride)
	}
}

func TestClampKeepsNaN(t *testing.T) {
	eachKernelSet[float32](t, func(t *testing.T) {
		c := make([]float32, 3)
		p := Product[float32]{
			C: RowMajor(c, 1, 3), A: RowMajor([]float32{1}, 1, 1),
			B: RowMajor([]float32{-1, float32(math.NaN()), 9}, 1, 3),
		}
		p.Activation = vec.Activation{Kind: vec.KindClamp, Beta: 6}
		p.Run()
		if got := fmt.Sprint(c); got != "[0 NaN 6]" {
			t.Errorf("got %s, want [0 NaN 6]", got)
		}
	})
}

func randomProduct(m, k, n int) *Product[float32] {
	r := rand.New(rand.NewPCG(7, 8))
	normal := func(rows, cols int) Matrix[float32] {
		s := make([]float32, rows*cols)
		for i := range s {
			s[i] = r.Float32() - 0.5
		}
		return RowMajor(s, rows, cols)
	}
	return &Product[float32]{C: normal(m, n), A: normal(m, k), B: normal(k, n)}
}

func TestResultDoesNotDependOnThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	p := randomProduct(61, 700, 130)
	p.Run()
	want := slices.Clone(p.C.Data)
	runtime.GOMAXPROCS(4)
	p.Run()
	if !slices.Equal(p.C.Data, want) {
		t.Error("one thread and four threads gave different results")
	}
}

func TestPackingKeepsTheBits(t *testing.T) {
	eachKernelSet[float32](t, func(t *testing.T) {
		for _, s := range [][3]int{
			{1, 300, 700}, {11, 2500, 141}, {20, 2100, 101}, {70, 600, 130}, {2, 4200, 3}, {6, 2100, 5}, {300, 100, 3},
			{4, 40, 50}, {5, 40, 50}, {3, 20, 30}, {50, 40, 1},
		} {
			for form := range 16 {
				p := randomProduct(s[0], s[1], s[2])
				if form&1 != 0 {
					p.A = RowMajor(p.A.Data, s[1], s[0]).Transposed()
				}
				if form&2 != 0 {
					p.B = RowMajor(p.B.Data, s[2], s[1]).Transposed()
				}
				if form&4 != 0 {
					p.Bias, p.Residual = p.B.Data, p.C.Data
				}
				if form&8 != 0 {
					p.Scale = p.B.Data[1:]
				}
				before := slices.Clone(p.C.Data)
				p.Run()
				want := slices.Clone(p.C.Data)
				if p.Packable() {
					p.Packed = Pack(p.B)
				}
				for turn := range 2 { // a matrix-vector product goes each way
					copy(p.C.Data, before)
					if p.Run(); !slices.Equal(p.C.Data, want) {
						t.Errorf("%v in form %04b differs in turn %d with a packed operand", s, form, turn)
					}
				}
			}
		}
	})
}

func TestGroupEqualsItsProducts(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	for _, m := range []int{1, 5, 70} {
		var group []Product[float32]
		var want [][]float32
		for _, n := range []int{700, 250, 301} {
			p := randomProduct(m, 300, n)
			p.Packed = Pack(p.B)
			p.Run()
			group, want = append(group, *p), append(want, slices.Clone(p.C.Data))
			clear(p.C.Data)
		}
		RunGroup(group)
		for i, p := range group {
			if !slices.Equal(p.C.Data, want[i]) {
				t.Errorf("product %d of %d rows differs in a group", i, m)
			}
		}
	}
}

func TestWarmProductsAllocateNothing(t *testing.T) {
	for _, size := range []int{4, 100} {
		p := randomProduct(size, size, size)
		gemmtest.CheckNoAllocations(t, func() { Mul(team.Never, p.C, p.A, p.B) })
	}
}
