package gemm

import (
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/nonzero"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// After a ReLU about half of A is zeros. A sparse product skips their terms, and adds the others in the order of any
// other product, so that it gives the same bits. It takes A a row at a time, past a block of B that stays in the
// first-level cache.

const (
	sparseBlockOfB = 32 << 10 // bytes
	maxSparseRows  = 256      // of a task
	minSparseRows  = 16       // that repay bringing a block of B into the cache
	minSparseWork  = 1 << 19  // multiplications that repay looking for zeros
)

// A sparse is a product cut into tasks, each a block of rows by a group of panels.
type sparse struct {
	Product[float32]
	kernels         *nonzero.Kernels
	run, chain      int // the lengths of those in a row of A
	groups          int
	height, heights int
}

var sparseLoop = team.Loop[sparse]{Body: (*sparse).tasks}

// runSparse computes a product that has been checked if that gains from skipping zeros, and reports whether it did.
func runSparse(p *Product[float32]) bool {
	m, k, n, panel := p.C.Rows, p.A.Cols, p.C.Cols, float32s.panel()
	if p.Packed == nil || m < minSparseRows || n < nonzero.MinPanels*panel || n%panel != 0 || m*k*n < minSparseWork ||
		p.A.ColStride != 1 {
		return false
	}
	s := sparse{Product: *p, kernels: nonzero.For(float32s.Features, panel), run: k / max(1, len(p.Windows.Runs))}
	if s.chain = evenly(k, maxDepth, 1); p.Windows.Rows != nil {
		s.chain = evenly(k, maxDepth, s.run)
	}
	if s.kernels == nil || (s.run|s.chain)%nonzero.Unit != 0 || !s.hasManyZeros() || !p.Packed.isFinite() {
		return false
	}
	threads := 1
	if !p.Serial {
		threads = team.Size()
	}
	s.groups, s.heights = max(n/panel/4, ints.CeilDiv(n/panel, nonzero.MaxPanels)), ints.CeilDiv(m, maxSparseRows)
	if more := ints.RoundUp(s.groups, threads); s.heights == 1 && more*nonzero.MinPanels <= n/panel {
		s.groups = more // so that each thread reads only its own part of B
	}
	if s.groups%threads != 0 {
		s.heights = ints.RoundUp(s.heights, threads)
	}
	s.height = ints.CeilDiv(m, s.heights)
	if s.heights = ints.CeilDiv(m, s.height); threads == 1 {
		s.tasks(0, s.groups*s.heights)
	} else {
		sparseLoop.Run(p.Stop, s.groups*s.heights, 1, s)
	}
	return true
}

// rowStart and runStart return the bytes to a row of A, and from there to one of its runs.
func (s *sparse) rowStart(i int) int {
	if s.Windows.Rows == nil {
		return 4 * i * s.A.RowStride
	}
	return s.Windows.Rows[i]
}

func (s *sparse) runStart(run int) int {
	if s.Windows.Rows == nil {
		return 0
	}
	return s.Windows.Runs[run]
}

// hasManyZeros judges A by a sample. It gives up early where there are hardly any.
func (s *sparse) hasManyZeros() bool {
	const places = 16
	needed := 5 * nonzero.Unit // of places*Unit
	if s.C.Cols < 4*float32s.panel() {
		needed = 7 * nonzero.Unit // so few sums wait for each other
	}
	zeros := 0
	for i := range places {
		column := (2*(i*7%places) + 1) * s.A.Cols / (2 * places) &^ (nonzero.Unit - 1)
		first := (s.rowStart((2*i+1)*s.A.Rows/(2*places))+s.runStart(column/s.run))/4 + column%s.run
		for _, v := range s.A.Data[first:][:nonzero.Unit] {
			zeros += int((uint64(math.Float32bits(v)<<1) - 1) >> 63)
		}
		if i == 2 && zeros < 4 {
			return false
		}
	}
	return zeros >= needed
}

// isFinite reports whether float32 whole panels have no NaN and no infinity, which a zero would turn into a NaN.
func (p *Packed) isFinite() bool {
	const unknown, yes, no = 0, 1, 2
	if p.finite.Load() == unknown {
		verdict := uint32(no)
		if sum := vec.Sum(panelsOf[float32](p)); sum-sum == 0 {
			verdict = yes
		}
		p.finite.Store(verdict)
	}
	return p.finite.Load() == yes
}

func (s *sparse) tasks(lo, hi int) {
	panel := float32s.panel()
	memory, buffer := scratch.Get[float32](s.height * ints.CeilDiv(s.C.Cols/panel, s.groups) * panel)
	defer buffer.Release()
	rows, rowBuffer := scratch.Get[int](s.height + 1)
	defer rowBuffer.Release()
	for task := lo; task < hi; task++ {
		top, group, panels := task/s.groups*s.height, task%s.groups, s.C.Cols/panel
		count := min(s.height, s.C.Rows-top)
		for i := range count {
			rows[i] = s.rowStart(top + i)
		}
		rows[count] = rows[count-1]
		s.block(memory, rows[:count+1], top, group*panels/s.groups, (group+1)*panels/s.groups)
	}
}

// noBias is where the sums of any group of panels begin if they have no bias.
var noBias [nonzero.MaxPanels * 32]float32

// block computes the panels [first, end) of C in some rows, from the top one on. Its sums wait in carried.
func (s *sparse) block(carried []float32, rows []int, top, first, end int) {
	k, panel, count := s.A.Cols, float32s.panel(), len(rows)-1
	left, width := first*panel, (end-first)*panel
	at := func(numbers []float32, i int) unsafe.Pointer {
		if numbers == nil {
			return nil
		}
		return unsafe.Pointer(&numbers[i])
	}
	corner := top*s.C.RowStride + left
	depth := evenly(s.run, min(nonzero.MaxLength, sparseBlockOfB/4/width/nonzero.Unit*nonzero.Unit), nonzero.Unit)
	for from, to := 0, 0; from < k; from = to {
		s.Stop.Check()
		begin := from / s.chain * s.chain
		to = min(from+depth, (from/s.run+1)*s.run, begin+s.chain)
		a := nonzero.Args{
			A: at(s.A.Data, s.runStart(from/s.run)/4+from%s.run), Rows: &rows[0], Count: count, Length: to - from,
			B: unsafe.Add(s.Packed.data, 4*(left*k+from*panel)), PanelStep: 4 * panel * k,
			From: at(carried, 0), FromStep: 4 * width, To: at(carried, 0), ToStep: 4 * width,
		}
		a.Ahead, a.AheadBytes = uintptr(a.B)+uintptr(4*panel*a.Length), ints.CeilDiv(4*panel*depth, count)
		if to == k {
			if a.Ahead += uintptr((end - first - 1) * a.PanelStep); left+2*width > s.C.Cols {
				a.AheadBytes = 0
			}
		}
		var bias unsafe.Pointer
		if begin == 0 {
			bias = at(s.Bias, left)
		}
		if from == begin {
			if a.From, a.FromStep = at(noBias[:], 0), 0; bias != nil && s.Scale == nil {
				a.From = bias
			}
		}
		if to == min(k, begin+s.chain) {
			a.To, a.ToStep, a.Residual = at(s.C.Data, corner), 4*s.C.RowStride, at(s.Residual, corner)
			if s.Scale != nil {
				a.Scale, a.Shift = at(s.Scale, left), bias
			}
			if begin > 0 {
				a.Residual = a.To
			}
		}
		if to == k && s.Activation.Kind == vec.KindClamp {
			a.Clamp(s.Activation.Alpha, s.Activation.Beta)
		}
		s.kernels.Run(&a, end-first)
	}
	s.activateRest(top, top+count, left, left+width)
}
