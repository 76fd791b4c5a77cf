package fold

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
)

func TestEveryKernel(t *testing.T) {
	defer func(best *kernels) { active = best }(active)
	for _, active = range runnable() {
		t.Run(active.String(), func(t *testing.T) {
			guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
				for _, check := range []func(*testing.T, *guardtest.Memory){
					checkType[float32], checkType[float64], checkType[int8], checkType[int16], checkType[int32],
					checkType[int64], checkType[uint8], checkType[uint16], checkType[uint32], checkType[uint64],
				} {
					check(t, m)
				}
				checkHalves(t, m)
			})
		})
	}
}

// A trial draws numbers whose sums and products are exact in any order.
type trial[T dense.Real] struct {
	*testing.T
	memory *guardtest.Memory
	random *rand.Rand
	op     Op
}

func (c trial[T]) numbers(n int) []T {
	x := make([]T, n)
	for i := range x {
		switch float := kindOf[T]() < kindInt8; {
		case !float:
			x[i] = T(c.random.Uint64() | 1)
		case c.op == Prod:
			x[i] = T(1 - 2*c.random.IntN(2))
		default:
			x[i] = T(c.random.IntN(101) - 50)
		}
	}
	if n > 0 && kindOf[T]() < kindInt8 && c.random.IntN(2) == 0 {
		x[c.random.IntN(n)] = T([]float64{math.NaN(), math.Inf(1), math.Inf(-1)}[c.random.IntN(3)])
	}
	return guardtest.Copy(c.memory, x)
}

// combine reduces n elements, stride apart, and also returns the index of the first extreme that is not NaN.
func (c trial[T]) combine(x []T, n, stride int) (acc T, best int64) {
	acc = Identity[T](c.op)
	record := acc
	for i := range n {
		v := x[i*stride]
		acc = [...]T{Sum: acc + v, Prod: acc * v, Max: max(acc, v), Min: min(acc, v), Squares: acc + v*v}[c.op]
		if c.op == Max && v > record || c.op == Min && v < record {
			record, best = v, int64(i)
		}
	}
	return acc, best
}

func (c trial[T]) same(what string, got, want []T) {
	if !slices.EqualFunc(got, want, func(a, b T) bool { return a == b || isNaN(a) && isNaN(b) }) {
		c.Fatalf("%s by op %d of %T:\n got %v\nwant %v", what, c.op, got, got, want)
	}
}

func checkType[T dense.Real](t *testing.T, m *guardtest.Memory) {
	c := trial[T]{T: t, memory: m, random: m.Rand()}
	for n := 1; n*dense.SizeOf[T]() < 600; n += 1 + n/70*6 {
		for c.op = range ops {
			m.Reset()
			if c.op <= Squares {
				c.checkRows(n)
				c.checkColumns(n, 3, n+2)
				c.checkColumns(n, 1+300/n, n)
			}
			if c.op <= Prod {
				c.checkRunning(n)
			}
			if c.op == PairProd && kindOf[T]() < kindInt8 {
				c.checkPairs(2 * n)
			} else {
				c.checkScatter(n)
			}
		}
		c.checkBag(n)
	}
}

func (c trial[T]) checkRows(n int) {
	x, got, want := c.numbers(3*n), c.numbers(3), make([]T, 3)
	for i := range want {
		var best int64
		if want[i], best = c.combine(x[i*n:], n, 1); (c.op == Max || c.op == Min) && ArgRow(c.op, x[i*n:][:n]) != int(best) {
			c.Fatalf("ArgRow by op %d of %v is not %d", c.op, x[i*n:][:n], best)
		}
	}
	Rows(c.op, got, x, n)
	c.same(fmt.Sprint("rows of ", n), got, want)
}

func (c trial[T]) checkColumns(width, n, stride int) {
	x, got, want, best := c.numbers((n-1)*stride+width), c.numbers(width), make([]T, width), make([]int64, width)
	for i := range want {
		want[i], best[i] = c.combine(x[i:], n, stride)
	}
	Columns(c.op, got, x, n, stride)
	c.same("columns", got, want)
	if indices := guardtest.Copy(c.memory, make([]int64, width)); c.op == Max || c.op == Min {
		if ArgColumns(c.op, indices, x, n, stride); !slices.Equal(indices, best) {
			c.Fatalf("ArgColumns by op %d of %T:\n got %v\nwant %v", c.op, x, indices, best)
		}
	}
}

func (c trial[T]) checkPairs(width int) {
	x, got := c.numbers(2*width), c.numbers(width)
	want := slices.Clone(got)
	Accumulate(PairProd, got, x, 2, width)
	update(PairProd, want, x)
	update(PairProd, want, x[width:])
	c.same("pairs", got, want)
}

func (c trial[T]) checkRunning(width int) {
	for _, r := range []Run{{width, 0, width, 11, width}, {10 * width, 10 * width, width, 11, -width}} {
		x, got := c.numbers(11*width), c.numbers(12*width)
		want := slices.Clone(got)
		Running(c.op, got, x, r)
		RunningArithmetic(c.op, want, x, r)
		c.same("running", got, want)
	}
}

func (c trial[T]) checkScatter(width int) {
	rows := guardtest.Copy(c.memory, []int64{3, -1, 2, 1, 4, 3})
	x, got := c.numbers(len(rows)*width), c.numbers(2*width)
	want := slices.Clone(got)
	for i, row := range rows {
		if row == 2 || row == 3 {
			update(c.op, want[int(row-2)*width:][:width], x[i*width:])
		}
	}
	Scatter(c.op, got, x, Placement{rows, width, width, 2})
	c.same("scatter", got, want)
}

func (c trial[T]) checkBag(width int) {
	rows, table := guardtest.Copy(c.memory, []int64{2, 0, 2}), c.numbers(3*width+2)
	for _, weights := range [][]T{nil, c.numbers(3)} {
		got := c.numbers(width)
		want := slices.Clone(got)
		for i, row := range rows {
			for j, v := range table[int(row)*(width+1):][:width] {
				if weights != nil {
					v *= weights[i]
				}
				want[j] += v
			}
		}
		Bag(got, table, width+1, rows, weights)
		c.same("bag", got, want)
	}
}

func checkHalves(t *testing.T, m *guardtest.Memory) {
	c, rows := trial[float32]{T: t, memory: m, random: m.Rand()}, []int64{1, -1, 0, 2, 1}
	for _, dtype := range []dense.DType{dense.Float16, dense.BFloat16} {
		halves := func(x []float32) []uint16 { return guardtest.Copy(m, dense.Data[uint16](dense.Of(x).As(dtype))) }
		wide := func(x []uint16) []float32 {
			return dense.Data[float32](dense.Of(x).Bitcast(dtype, []int{len(x)}).As(dense.Float32))
		}
		for width := 1; width < 70; width++ {
			for _, op := range []Op{Sum, Prod, Max, Min, Minus, Over, MaxOrNew, MinOrNew} {
				m.Reset()
				x, got := halves(c.numbers(len(rows)*width)), halves(c.numbers(2*width))
				want := wide(got)
				for i := range rows {
					Scatter(op, want, wide(x)[i*width:], Placement{rows[i : i+1], width, 0, 0})
					want = wide(halves(want))
				}
				ScatterHalves(op, dtype, got, x, Placement{rows, width, width, 0})
				c.same(fmt.Sprint("scatter of ", dtype, " by ", op), wide(got), want)
			}
		}
	}
}

func TestLongSlices(t *testing.T) {
	x := make([]int32, 3*maxCall)
	x[maxCall+5], x[2*maxCall] = 7, 7
	if sum, best := All(Sum, x), ArgRow(Max, x); sum != 14 || best != maxCall+5 {
		t.Errorf("the sum is %d, and the first greatest is at %d", sum, best)
	}
	table := make([]int32, 2*len(x))
	if Scatter(Sum, table, x, Placement{[]int64{1, 1}, len(x), 0, 0}); table[len(x)+2*maxCall] != 14 {
		t.Errorf("two sevens add up to %d", table[len(x)+2*maxCall])
	}
}
