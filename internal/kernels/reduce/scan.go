package reduce

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("Cumsum", op.Def{
		Shape: scanShape, Widen: op.Halves | op.Complexes, Saves: op.SavesIndices,
		Kernel: scans(fold.Sum),
		Grad:   func(g *op.Backward) { g.Set(0, backwards(g, "Cumsum", g.Upstream(0))) },
	})
	op.Define("Cumprod", op.Def{
		Shape: scanShape, Widen: op.Halves | op.Complexes,
		Kernel: scans(fold.Prod),
		Grad: func(g *op.Backward) {
			g.Set(0, g.Op("DivNoNan", backwards(g, "Cumsum", g.Mul(g.Output(0), g.Upstream(0))), g.Input(0)))
		},
	})
	op.Define("CumulativeLogsumexp", op.Def{
		Shape: scanShape, Widen: op.Floats, Grad: logSumExpGradient,
		Kernel: op.Always(func(c *op.Call) error { return newScan(c, math.Inf(-1)).byColumns(c, runningLogSumExp) }),
	})
}

func scanShape(s *op.Infer) error {
	s.SetShape(0, s.Input(0))
	s.Scalars(1)
	s.Axis(s.IntValue(1), len(s.Dims(0)))
	return nil
}

func scans(how fold.Op) func(*op.Node) (op.Kernel, error) {
	return op.ByType("T", op.Kernels{
		dense.Float32: realScan[float32](how), dense.Float64: realScan[float64](how),
		dense.Int8: realScan[int8](how), dense.Int16: realScan[int16](how),
		dense.Int32: realScan[int32](how), dense.Int64: realScan[int64](how),
		dense.Uint8: realScan[int8](how), dense.Uint16: realScan[int16](how),
		dense.Uint32: realScan[int32](how), dense.Uint64: realScan[int64](how),
		dense.Complex128: func(c *op.Call) error {
			return newScan(c, complex(fold.Identity[float64](how), 0)).byColumns(c, func(dst, x []complex128, r fold.Run) {
				fold.RunningArithmetic(how, dst, x, r)
			})
		},
	})
}

//go:noinline
func realScan[T dense.Real](how fold.Op) op.Kernel {
	running := func(dst, x []T, r fold.Run) { fold.Running(how, dst, x, r) }
	return func(c *op.Call) error {
		s := newScan(c, fold.Identity[T](how))
		if s.inner > 1 || s.outer < manyRows {
			return s.byColumns(c, running)
		}
		c.For(s.outer, max(team.Grain(s.n)&^(manyRows-1), manyRows), func(lo, hi int) { scanRows(c.Stop(), s, how, lo, hi) })
		return nil
	}
}

// A scan runs along the middle axis of x, whose shape is [outer, n, inner]. It combines the elements in order.
type scan[T any] struct {
	dst, x             []T
	outer, n, inner    int
	identity           T
	exclusive, reverse bool

	stop    team.Stop
	running func(dst, x []T, r fold.Run)
}

func newScan[T any](c *op.Call, identity T) *scan[T] {
	s := &scan[T]{dst: dense.Data[T](c.Output(0)), x: dense.Data[T](c.In[0]), identity: identity}
	if len(s.x) > 0 {
		s.outer, s.n, s.inner = split(c.In[0].Shape(), op.Must(op.Axis(c.In[1].Int(0), c.In[0].Rank())))
	}
	s.exclusive, s.reverse = c.Node.Bool("exclusive"), c.Node.Bool("reverse")
	return s
}

// byColumns runs the scan with a function like [fold.Running].
func (s *scan[T]) byColumns(c *op.Call, running func(dst, x []T, r fold.Run)) error {
	s.stop, s.running = c.Stop(), running
	s.stop.Run(s.outer*team.Tiles(s.inner, bandWidth), team.Grain(s.n*min(s.inner, bandWidth)), s)
	return nil
}

// Do scans the bands of columns lo to hi, counted through the outer axis.
func (s *scan[T]) Do(lo, hi int) {
	first, step, bands := 0, s.inner, team.Tiles(s.inner, bandWidth)
	if s.reverse {
		first, step = (s.n-1)*s.inner, -s.inner
	}
	for outer, column := lo/bands, lo%bands*bandWidth; lo < hi; lo, column = lo+1, column+bandWidth {
		if column >= s.inner {
			outer, column = outer+1, 0
		}
		at, width := outer*s.n*s.inner+first+column, min(bandWidth, s.inner-column)
		r := fold.Run{To: at + step, From: at + step, Width: width, Step: step}
		if s.exclusive {
			r.From = at
			for i := range width {
				s.dst[at+i] = s.identity
			}
		} else {
			copy(s.dst[at:][:width], s.x[at:])
		}
		for left := s.n - 1; left > 0; left -= r.N {
			if r.N = min(left, chunkLength/width); left < s.n-1 {
				s.stop.Check()
			}
			s.running(s.dst, s.x, r)
			r.To, r.From = r.To+r.N*step, r.From+r.N*step
		}
	}
}

// scanRows scans the rows lo to hi side by side in the lanes of vectors, by transposing them block by block.
func scanRows[T dense.Real](stop team.Stop, s *scan[T], how fold.Op, lo, hi int) {
	block := min(s.n, 128)
	lanes := max(manyRows, 64/dense.SizeOf[T]()) * (128/block | 1)
	// The totals so far are in the row before a block, or the one after it.
	columns, buffer := scratch.Get[T]((block + 2) * lanes)
	defer buffer.Release()
	start := s.identity
	if how == fold.Sum && !s.exclusive {
		start = -start // leaves the sign of a first zero alone
	}
	for ; lo < hi; lo += lanes {
		rows, totals := min(lanes, hi-lo), columns[:lanes]
		for i := range totals {
			totals[i] = start
		}
		for done := 0; done < s.n; done += block {
			stop.Check()
			n := min(block, s.n-done)
			at, r := lo*s.n+done, fold.Run{To: lanes, From: lanes, Width: rows, N: n, Step: lanes}
			if s.reverse {
				at, r.To, r.From, r.Step = (lo+1)*s.n-done-n, n*lanes, n*lanes, -lanes
			}
			copy(columns[r.To-r.Step:], totals)
			move.Transpose(columns[lanes:], s.x[at:], rows, n, lanes, s.n)
			fold.Running(how, columns, columns, r)
			results := columns[lanes:]
			if s.exclusive {
				results = columns[lanes-r.Step:]
			}
			move.Transpose(s.dst[at:], results, n, rows, s.n, lanes)
			totals = columns[r.To+(n-1)*r.Step:][:lanes]
		}
	}
}

// runningLogSumExp keeps for each column its greatest element, and the sum of the others' exponentials as a multiple of
// that one's. So the exponentials and the logarithms do not wait for each other, and go through vector kernels.
func runningLogSumExp(dst, x []float64, r fold.Run) {
	block := max(2048/r.Width, 1)
	room, buffer := scratch.Get[float64](2 * block * r.Width)
	defer buffer.Release()
	for done := 0; done < r.N; done += block {
		n := min(block, r.N-done)
		rises, others := room[:n*r.Width], room[n*r.Width:][:n*r.Width]
		for c := range r.Width {
			to, from := r.To+done*r.Step+c, r.From+done*r.Step+c
			for i, high := c*n, dst[to-r.Step]; i < (c+1)*n; i, to, from = i+1, to+r.Step, from+r.Step {
				if rises[i] = x[from] - high; x[from] < -math.MaxFloat64 {
					rises[i] = x[from]
				}
				others[i], high = -math.Abs(rises[i]), max(high, x[from])
				dst[to] = high
			}
		}
		vmath.Exp.Wide(others, others)
		for c := range r.Width {
			for i, sum := c*n, 0.0; i < (c+1)*n; i++ {
				if rises[i] > 0 {
					sum = (sum + 1) * others[i]
				} else {
					sum += others[i]
				}
				others[i] = sum
			}
		}
		vmath.Log1p.Wide(others, others)
		for c := range r.Width {
			for i, v := range others[c*n:][:n] {
				dst[r.To+(done+i)*r.Step+c] += v
			}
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
