package move

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
)

var widths = []dense.DType{dense.Uint8, dense.Float16, dense.Float32, dense.Int64, dense.Complex128, dense.String}

// numbered returns a vector whose neighbouring elements differ.
func numbered(dtype dense.DType, n int) dense.Tensor {
	values := make([]int, n)
	for i := range values {
		values[i] = 1 + i%2039
	}
	if dtype != dense.String {
		return dense.OfInts(dtype, values)
	}
	t := dense.New(dtype, n)
	for i, v := range values {
		dense.Data[string](t)[i] = fmt.Sprint(v)
	}
	return t
}

func copyOneByOne(dst dense.Tensor, to int, src dense.Tensor, from int, axes []Axis) {
	if len(axes) == 0 {
		dense.Copy(dst, to, src, from, 1)
		return
	}
	for i := range axes[0].N {
		copyOneByOne(dst, to+i*axes[0].Dst, src, from+i*axes[0].Src, axes[1:])
	}
}

// scramble reverses, repeats, thins and reorders axes at random, and returns the offset of the first element.
func scramble(r *rand.Rand, axes []Axis) (from int) {
	for i := range axes {
		switch a := &axes[i]; r.IntN(8) {
		case 0:
			from += (a.N - 1) * a.Src
			a.Src = -a.Src
		case 1:
			a.Src = 0
		case 2:
			a.N, a.Src = (a.N+1)/2, 2*a.Src
		}
	}
	if r.IntN(3) > 0 {
		r.Shuffle(len(axes), func(i, j int) { axes[i], axes[j] = axes[j], axes[i] })
	}
	return from
}

func TestCopy(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, shape := range [][]int{
		{}, {1}, {5}, {70001}, {3, 0, 2}, {17, 9}, {301, 259}, {3, 2, 5, 4}, {7, 61, 3, 67},
		{2, 3, 2, 2, 3, 2, 2, 2, 3, 2, 2}, {2, 700, 6, 5}, {9000, 3, 2},
	} {
		for _, dtype := range widths {
			src := numbered(dtype, dense.Count(shape))
			for range 6 {
				axes := Axes(nil, shape)
				from := scramble(r, axes)
				PackDst(axes)
				got, want := dense.New(dtype, src.Len()+2), dense.New(dtype, src.Len()+2)
				Copy(got, 1, src, from, axes)
				copyOneByOne(want, 1, src, from, axes)
				if !dense.Equal(got, want) {
					t.Fatalf("%s, from %d by %v:\n got %s\nwant %s", dtype, from, axes, got, want)
				}
				if Invert(axes); slices.ContainsFunc(axes, func(a Axis) bool { return a.Dst == 0 }) {
					continue
				}
				Copy(got, from, src, 0, axes)
				copyOneByOne(want, from, src, 0, axes)
				if !dense.Equal(got, want) {
					t.Fatalf("%s, to %d by %v:\n got %s\nwant %s", dtype, from, axes, got, want)
				}
			}
		}
	}
}

func TestGather(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for _, g := range []Gathering{
		{1, 1, 5, 1, team.Never}, {2, 3, 4, 5, team.Never}, {3, 5, 7, 301, team.Never},
		{50, 40, 3, 1, team.Never},
	} {
		const n = 11
		rows := make([]int64, g.Batches*n)
		for i := range rows {
			rows[i] = r.Int64N(int64(g.Limit)+1) - 1
		}
		for _, dtype := range widths {
			src, got := numbered(dtype, g.Batches*g.Outer*g.Limit*g.Width), numbered(dtype, len(rows)*g.Outer*g.Width)
			want := dense.New(dtype, got.Len())
			for i := range len(rows) * g.Outer {
				if row := int(rows[i/n/g.Outer*n+i%n]); row >= 0 {
					dense.Copy(want, i*g.Width, src, (i/n*g.Limit+row)*g.Width, g.Width)
				}
			}
			if Gather(got, src, rows, g); !dense.Equal(got, want) {
				t.Errorf("%s, %+v:\n got %s\nwant %s", dtype, g, got, want)
			}
		}
	}
}

func TestScatter(t *testing.T) {
	rows := []int64{1, -1, 1}
	for how, want := range map[Update][]int{
		Assign: {12, 12, 3, 1}, Add: {12, 12, 17, 25}, Sub: {12, 12, 7, -1}, Mul: {12, 12, 72, 144},
		Div: {12, 12, 2, 1}, Min: {12, 12, 2, 1}, Max: {12, 12, 12, 12}, MinOrNew: {12, 12, 2, 1},
	} {
		for dtype := dense.Float32; dtype <= dense.Uint64; dtype++ {
			if dtype.IsBoxed() || dtype == dense.Bool || (dtype.IsComplex() && how >= Min) {
				continue
			}
			dst := dense.OfInts(dtype, []int{12, 12, 12, 12})
			err := Scatter(how, dst, dense.OfInts(dtype, []int{2, 12, 9, 9, 3, 1}), rows, 2)
			if err != nil || !dense.Equal(dst, dense.OfInts(dtype, want)) {
				t.Errorf("update %d of %s: got %s (%v), want %v", how, dtype, dst, err, want)
			}
		}
	}
}

func TestWideRowsAreDividedAsNarrowOnesAre(t *testing.T) {
	for _, width := range []int{vectorWidth, 5001} {
		x, y, places := make([]int, width), make([]int, width), make([]int64, width)
		for i := range x {
			x[i], y[i], places[i] = i%256-128, []int{-1, 1, 2, -4, 64}[i%5], int64(i)
		}
		for dtype := dense.Float32; dtype <= dense.Uint64; dtype++ {
			if !dtype.IsInteger() {
				continue
			}
			got, want, by := dense.OfInts(dtype, x), dense.OfInts(dtype, x), dense.OfInts(dtype, y)
			err := errors.Join(Scatter(Div, got, by, []int64{0}, width), Scatter(Div, want, by, places, 1))
			if err != nil || !dense.Equal(got, want) {
				t.Errorf("%s: got %s (%v), want %s", dtype, got, err, want)
			}
			if Flat(by, width-3, 2).Zero(); FirstZero(by) != width-3 {
				t.Errorf("%s: the first zero is at %d, want %d", dtype, FirstZero(by), width-3)
			}
		}
	}
}

func TestScatterOnSeveralThreads(t *testing.T) {
	const width, n = 67, 3000
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	r, rows := rand.New(rand.NewPCG(5, 6)), make([]int64, n)
	for i := range rows {
		rows[i] = r.Int64N(102) - 1
	}
	for _, dtype := range widths[:5] {
		for _, how := range []Update{Assign, Add} {
			src, results := numbered(dtype, n*width), [2]dense.Tensor{}
			for i, threads := range []int{1, 3} {
				runtime.GOMAXPROCS(threads)
				results[i] = dense.New(dtype, 101*width)
				if err := Scatter(how, results[i], src, rows, width); err != nil {
					t.Fatal(err)
				}
			}
			if !dense.Equal(results[0], results[1]) {
				t.Errorf("update %d of %s depends on the threads", how, dtype)
			}
		}
	}
}

func TestScatterSpecialCases(t *testing.T) {
	nan := dense.Of([]float64{math.NaN()})
	for _, c := range []struct {
		how            Update
		dst, src, want dense.Tensor
		code           status.Code
	}{
		{Add, dense.Of([]int32{1, 2}), dense.Scalar[int32](5), dense.Of([]int32{6, 7}), status.OK},
		{Add, dense.Of([]string{"a"}), dense.Of([]string{"b"}), dense.Of([]string{"ab"}), status.OK},
		{Add, dense.Of([]bool{true, false}), dense.Of([]bool{false, true}), dense.Of([]bool{true, true}), status.OK},
		{Sub, dense.Of([]bool{true, false}), dense.Of([]bool{true, true}), dense.Of([]bool{false, true}), status.OK},
		{Max, dense.Of([]float64{1}), nan, dense.Of([]float64{1}), status.OK},
		{MaxOrNew, dense.Of([]float64{1}), nan, nan, status.OK},
		{Div, dense.Of([]int32{4, 4}), dense.Of([]int32{2, 0}), dense.Of([]int32{4, 4}), status.InvalidArgument},
		{Max, dense.Of([]string{"a"}), dense.Of([]string{"b"}), dense.Of([]string{"a"}), status.NotFound},
	} {
		err := Scatter(c.how, c.dst, c.src, []int64{0}, c.dst.Len())
		if status.CodeOf(err) != c.code || !dense.Equal(c.dst, c.want) {
			t.Errorf("update %d with %s: got %s (%v), want %s (%s)", c.how, c.src, c.dst, err, c.want, c.code)
		}
	}
}
