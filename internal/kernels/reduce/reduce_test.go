package reduce_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func ints(x ...int) dense.Tensor { return dense.OfInts(dense.Int32, x) }

// naive reduces x element by element, keeping the axes.
func naive(x dense.Tensor, axes []int, identity float64, f func(a, b float64) float64) dense.Tensor {
	shape := slices.Clone(x.Shape())
	for _, axis := range axes {
		shape[axis] = 1
	}
	out, strides := slices.Repeat([]float64{identity}, dense.Count(shape)), dense.Strides(shape)
	for i, v := range dense.Data[float64](x.As(dense.Float64)) {
		o := 0
		for axis := len(shape) - 1; axis >= 0; axis-- {
			o += i % x.Dim(axis) % shape[axis] * strides[axis]
			i /= x.Dim(axis)
		}
		out[o] = f(out[o], v)
	}
	return dense.Of(out).Reshape(shape).As(x.DType())
}

func TestAgainstNaive(t *testing.T) {
	r, keep := rand.New(rand.NewPCG(1, 1)), op.Attrs{"keep_dims": true}
	for round := uint64(0); round < 300; {
		shape, axes := make([]int, r.IntN(6)), []int{}
		for i := range shape {
			if shape[i] = []int{1, 2, 3, 17, 70, 300, 2100, 70000}[r.IntN(8)]; r.IntN(2) == 0 {
				axes = append(axes, i)
			}
		}
		if n := dense.Count(shape); n < 0 || n > 250000 || slices.Index(shape, 70000) > 2 {
			continue
		}
		round++
		x := optest.Random(round, []dense.DType{dense.Float32, dense.Float64}[round%2], shape...)
		sum := naive(x, axes, 0, func(a, b float64) float64 { return a + b })
		optest.Close(t, optest.Run(t, "Sum", keep, x, ints(axes...))[0], sum, 2e-4)
		optest.Close(t, optest.Run(t, "Max", keep, x, ints(axes...))[0], naive(x, axes, math.Inf(-1), math.Max), 0)
		if t.Failed() {
			t.Fatalf("%s over %v", x.Type(), axes)
		}
	}
}

func TestShortRowsArgumentsAndScansAgainstNaive(t *testing.T) {
	for _, dtype := range []dense.DType{dense.Float32, dense.Float64, dense.Float16, dense.Int8, dense.Int64} {
		for _, shape := range [][]int{{700, 3, 1}, {70, 21, 1}, {35, 300, 1}, {2, 600, 5}, {1, 3, 2100}, {1, 9000, 1}} {
			values, n, inner := make([]int, dense.Count(shape)), shape[1], shape[2]
			for i := range values {
				values[i] = (i*i/7+i)%5 - 2 - i%331/330*3
			}
			x, axis := dense.OfInts(dtype, values).Reshape(shape), dense.Scalar[int32](1)
			least := naive(x, []int{1}, math.Inf(1), math.Min)
			optest.Close(t, optest.Run(t, "Min", op.Attrs{"keep_dims": true}, x, axis)[0], least, 0)
			for i, got := range optest.Run(t, "ArgMin", nil, x, axis)[0].Ints() {
				want := 0
				for float64(values[(i/inner*n+want)*inner+i%inner]) != least.Float(i) {
					want++
				}
				if got != want {
					t.Fatalf("ArgMin of %s gives %d at %d, not %d", x.Type(), got, i, want)
				}
			}
			for mode := range 4 {
				exclusive, reverse, want := mode&1 != 0, mode&2 != 0, make([]int, len(values))
				for i := range len(values) / n {
					for j, sum := 0, 0; j < n; j++ {
						at := (i/inner*n+j)*inner + i%inner
						if reverse {
							at += (n - 1 - 2*j) * inner
						}
						if sum += values[at]; exclusive {
							want[at] = -values[at]
						}
						want[at] += sum
					}
				}
				got := optest.Run(t, "Cumsum", op.Attrs{"exclusive": exclusive, "reverse": reverse}, x, axis)[0]
				optest.Close(t, got, dense.OfInts(dtype, want).Reshape(shape), 0)
			}
		}
	}
}

func TestLongSumsAreAccurateOnAnyNumberOfThreads(t *testing.T) {
	x := dense.Of(slices.Repeat([]float32{0.1}, 1<<22), 1<<20, 4)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, axes := range [][]int{{0}, {0, 1}} {
		runtime.GOMAXPROCS(1)
		alone := optest.Run(t, "Mean", nil, x, ints(axes...))[0]
		runtime.GOMAXPROCS(4)
		optest.Close(t, optest.Run(t, "Mean", nil, x, ints(axes...))[0], alone, 0)
		if got := alone.Float(0); math.Abs(got-0.1) > 1e-5 {
			t.Errorf("the mean of 0.1 over %v is %g", axes, got)
		}
	}
}

func TestValues(t *testing.T) {
	nan, last := float32(math.NaN()), dense.Scalar[int32](-1)
	rows := dense.Of([]int32{1, 2, 3, 6, 5, 6}, 2, 3)
	for _, c := range []struct {
		op      string
		attrs   op.Attrs
		x, want dense.Tensor
	}{
		{"Prod", nil, rows, ints(6, 180)},
		{"Mean", nil, dense.Of([]int8{-127, -126}), dense.Scalar[int8](-126)},
		{"Mean", nil, dense.New(dense.Float32, 0), dense.Scalar(nan)},
		{"Max", nil, dense.New(dense.Int8, 0), dense.Scalar[int8](-128)},
		{"Min", nil, dense.Of([]float32{1, nan, 0}), dense.Scalar(nan)},
		{"All", nil, dense.New(dense.Bool, 0), dense.Scalar(true)},
		{"Any", nil, dense.Of([]bool{false, true, false, false}, 2, 2), dense.Of([]bool{true, false})},
		{"EuclideanNorm", nil, dense.Of([]complex64{3i, 4}), dense.Scalar[complex64](5)},
		{"ArgMax", nil, rows, dense.Of([]int64{2, 0})},
		{"ArgMin", op.Attrs{"output_type": dense.Int32}, dense.Of([]float32{nan, 2, 1, 1}), dense.Scalar[int32](2)},
		{"Cumsum", nil, rows, dense.Of([]int32{1, 3, 6, 6, 11, 17}, 2, 3)},
		{"Cumprod", op.Attrs{"exclusive": true, "reverse": true}, rows, dense.Of([]int32{6, 3, 1, 30, 6, 1}, 2, 3)},
		{"CumulativeLogsumexp", nil, dense.Of([]float32{1000, 1000}), dense.Of([]float32{1000, 1000 + math.Ln2})},
	} {
		t.Run(c.op, func(t *testing.T) { optest.Close(t, optest.Run(t, c.op, c.attrs, c.x, last)[0], c.want, 1e-6) })
	}
}

func TestErrors(t *testing.T) {
	x := dense.New(dense.Float32, 2, 0)
	optest.Fails(t, status.InvalidArgument, "axis 2 is out of the range", "Sum", nil, x, ints(2))
	optest.Fails(t, status.InvalidArgument, "name axis 1 twice", "Sum", nil, x, ints(1, -1))
	optest.Fails(t, status.InvalidArgument, "is empty", "ArgMax", nil, x, dense.Scalar[int32](1))
	optest.Fails(t, status.InvalidArgument, "axis must have rank 0", "Cumsum", nil, x, ints(0))
	optest.Fails(t, status.InvalidArgument, "rank 2 or more", "BiasAddGrad", nil, dense.New(dense.Float32, 2))
}

func BenchmarkSum(b *testing.B) {
	for _, k := range []struct{ shape, axes []int }{
		{[]int{1024, 1024}, []int{1}}, {[]int{1024, 1024}, []int{0}}, {[]int{1, 7, 7, 1280}, []int{1, 2}},
		{[]int{64, 26, 26, 32}, []int{0, 1, 2}}, {[]int{128, 10}, []int{1}}, {[]int{4}, []int{0}},
	} {
		n := op.Must(op.Bind("Sum", nil, []dense.DType{dense.Float32, dense.Int32}))
		c := &op.Call{
			Node: n, In: []dense.Tensor{optest.Random(1, dense.Float32, k.shape...), ints(k.axes...)},
			Out: make([]dense.Tensor, 1), Dims: make([][]int, 1), Pool: new(dense.Pool),
		}
		kernel := op.Must(n.Kernel())
		b.Run(fmt.Sprint(k.shape, k.axes), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := c.Run(kernel); err != nil {
					b.Fatal(err)
				}
				c.Pool.Release(c.Out[0])
			}
		})
	}
}

func TestGradients(t *testing.T) {
	x := optest.Random(1, dense.Float64, 2, 3, 2)
	for _, flag := range []bool{false, true} {
		for _, name := range []string{"Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm"} {
			for _, axes := range [][]int{{}, {1}, {-1, 0}, {0, 1, 2}} {
				optest.CheckGradient(t, name, op.Attrs{"keep_dims": flag}, x, ints(axes...))
			}
		}
		for _, name := range []string{"Cumsum", "Cumprod", "CumulativeLogsumexp"} {
			optest.CheckGradient(t, name, op.Attrs{"reverse": flag}, x, dense.Scalar[int32](1))
		}
	}
	optest.CheckGradient(t, "L2Loss", nil, x)
	optest.CheckGradient(t, "BiasAddGrad", op.Attrs{"data_format": "NCHW"}, x)
}
