package gemm

import (
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// Sizes of blocks, in numbers. They suit a first-level cache of 32 KiB and a second-level one of 512 KiB.
const (
	maxDepth     = 2048      // of a chain, and of a block of B, which is one panel wide at that depth
	maxSide      = 4096      // of a block of C, so that no task is long
	blockOfB     = 32 << 10  // stays in the second-level cache, beside the next one and some of A
	blockOfA     = 512 << 10 // stays in the last-level cache
	blockOfC     = 16 << 10  // stays in the second-level cache until its activation is applied
	smallB       = 8 << 10   // is as quick to read in place as packed
	streamDepth  = 8         // rows of a large B in place that the processor can stream at once
	minTaskWork  = 1 << 16   // multiplications that pay for handing a task to another thread
	tasksPerCore = 8
)

// A plan cuts a float32 product into tasks, each a block of C. The order in which an element of C is summed
// depends on the length of the chains alone, so the rest may depend on the threads and on whether B is packed.
type plan struct {
	Product[float32]
	chain                int
	height, width, depth int
	rowBlocks, colBlocks int
	repack               bool // each task packs its part of B
	byColumns            bool // consecutive tasks share columns, so that each thread reads its own part of B
	backwards            bool // each thread begins with the part of B that its cache kept from the last product
	threads              int
}

func run32(p *Product[float32]) {
	m, k, n := p.C.Rows, p.A.Cols, p.C.Cols
	plain := p.Packed == nil && p.Windows.Rows == nil && p.Scale == nil
	switch {
	case k == 0:
		empty := *p
		empty.Windows, empty.B = Windows{}, Matrix[float32]{}
		empty.plainRows(0, m)
		activate(p, 0, m, 0, n)
	case plain && p.usesDots():
		runDots(p)
	case plain && m <= tileRows && n <= kernels.panel() && k <= maxDepth && p.B.ColStride == 1:
		oneTile(p)
	case m*k*n <= minTaskWork && k <= maxDepth && (p.Packed != nil || p.B.ColStride == 1 || n == 1):
		b := operandOf(p, 0, 0)
		block(p, &b, &chain{end: k}, 0, m, 0, n, 0, k)
		activateRest(p, 0, m, 0, n)
	case plain && n < kernels.lanes && n < m && p.A.RowStride == 1 && p.Bias == nil && p.Residual == nil:
		runTransposed(p)
	default:
		runBlocked(p)
	}
}

// runTransposed computes the transpose of a narrow C, so that vectors run along the contiguous columns of A.
func runTransposed(p *Product[float32]) {
	data, buffer := scratch.Get[float32](p.C.Rows * p.C.Cols)
	defer buffer.Release()
	q := Product[float32]{C: RowMajor(data, p.C.Cols, p.C.Rows), A: p.B.Transposed(), B: p.A.Transposed()}
	q.Activation, q.Serial, q.Stop = p.Activation, p.Serial, p.Stop
	runBlocked(&q)
	Copy(p.C.Data, p.C.RowStride, q.C.Transposed())
}

func runBlocked(p *Product[float32]) {
	l := plan{Product: *p, threads: 1}
	// A transposed A whose columns lie far apart would be read one cache line at a time, for every panel again.
	if p.Windows.Rows == nil && min(p.A.ColStride-1, p.C.Cols) >= 4*kernels.panel() && p.A.extent() > smallB {
		data, buffer := scratch.Get[float32](p.A.Rows * p.A.Cols)
		defer buffer.Release()
		l.A = RowMajor(data, p.A.Rows, p.A.Cols)
		compactLoop.Run(p.Stop, p.A.Rows, roundUp(team.Grain(p.A.Cols), 32), packing{data, p.A})
	}
	if !p.Serial {
		l.threads = team.Size()
	}
	l.cut()
	if tasks := l.rowBlocks * l.colBlocks; l.threads > 1 {
		planLoop.Run(p.Stop, tasks, 1, l)
	} else {
		l.tasks(0, tasks)
	}
}

var (
	planLoop    = team.Loop[plan]{Body: (*plan).tasks}
	compactLoop = team.Loop[packing]{Body: func(a *packing, lo, hi int) {
		Copy(a.dst[lo*a.b.Cols:], a.b.Cols, window(&a.b, lo, hi, 0, a.b.Cols))
	}}
)

func (l *plan) cut() {
	m, k, n, panel := l.C.Rows, l.A.Cols, l.C.Cols, kernels.panel()
	inPlace := l.B.ColStride == 1 || n == 1
	streamed := l.Packed == nil && inPlace && m <= 2*tileRows && l.B.RowStride > 4*panel && l.B.extent() > 8*smallB
	inPlace = inPlace && (m <= 2*tileRows || l.B.extent() <= smallB || l.B.RowStride <= 2*panel)
	l.repack = l.Packed == nil && !inPlace

	run := 1
	if l.Windows.Rows != nil {
		run = k / len(l.Windows.Runs)
	}
	colUnit := panel * kernels.span(min(m, tileRows))
	l.chain = evenly(k, maxDepth, run)
	switch {
	case streamed:
		l.depth = roundUp(streamDepth, run)
	case l.repack:
		l.depth = evenly(l.chain, maxDepth/4, run)
	default:
		l.depth = l.chain
	}
	l.width = evenly(n, min(maxSide, blockOfB/l.depth), colUnit)
	l.height = evenly(m, min(maxSide, blockOfA/l.depth), tileRows)
	switch {
	case l.repack:
	case l.width >= n:
		l.height = evenly(m, max(blockOfC/n, 4*tileRows), tileRows)
	case m >= n && m*l.depth > blockOfA: // A stays in the second-level cache while B streams past it
		l.height, l.width = evenly(m, max(3*blockOfB/2/l.depth, 8*tileRows), tileRows), evenly(n, l.width/2, colUnit)
	}

	l.byColumns = n > m || l.repack && (l.width < n || m < 16*tileRows && n > panel)
	if l.threads > 1 {
		tasks := max(1, min(l.threads*tasksPerCore, m*k*n/minTaskWork))
		if streamed || l.repack && !l.byColumns {
			tasks = min(tasks, 2*l.threads) // smaller tasks would shorten the streams, or pack B more often
		}
		if l.byColumns {
			l.width = min(l.width, evenly(n, ceilDiv(n, ceilDiv(tasks, ceilDiv(m, l.height))), colUnit))
		}
		if !l.byColumns || ceilDiv(n, l.width) < 2*l.threads {
			l.height = min(l.height, evenly(m, ceilDiv(m, ceilDiv(tasks, ceilDiv(n, l.width))), tileRows))
		}
	}
	l.rowBlocks, l.colBlocks = ceilDiv(m, l.height), ceilDiv(n, l.width)
	l.backwards = l.Packed != nil && m <= tileRows && k*n > 2*blockOfB && l.Packed.sweeps.Add(1)%2 == 0
}

// tasks computes blocks [lo, hi).
func (l *plan) tasks(lo, hi int) {
	var panels []float32
	if l.repack {
		var buffer *scratch.Buffer
		panels, buffer = scratch.Get[float32](l.depth * l.width)
		defer buffer.Release()
	}
	var c chain
	if l.depth < l.chain {
		var buffer *scratch.Buffer
		c.carried, buffer = scratch.Get[float32](l.height * l.width)
		defer buffer.Release()
	}
	for task := lo; task < hi; task++ {
		i, j := l.locate(task)
		top, left := i*l.height, j*l.width
		bottom, right := min(top+l.height, l.C.Rows), min(left+l.width, l.C.Cols)
		c.end = 0
		for from, to := 0, 0; from < l.A.Cols; from = to {
			l.Stop.Check()
			if from == c.end {
				c.begin, c.end = from, min(from+l.chain, l.A.Cols)
			}
			to = min(from+l.depth, c.end)
			var b operand
			if l.repack {
				pack(panels, window(&l.B, from, to, left, right))
				b = packedOperand(panels, to-from)
			} else {
				b = operandOf(&l.Product, from, left)
			}
			block(&l.Product, &b, &c, top, bottom, left, right, from, to)
		}
		activateRest(&l.Product, top, bottom, left, right)
	}
}

// locate returns the row and column of a task's block.
func (l *plan) locate(task int) (i, j int) {
	if l.backwards {
		tasks := l.rowBlocks * l.colBlocks
		thread := ((task+1)*l.threads - 1) / tasks
		task = tasks*thread/l.threads + tasks*(thread+1)/l.threads - 1 - task
	}
	if l.byColumns {
		return task % l.rowBlocks, task / l.rowBlocks
	}
	return task / l.colBlocks, task % l.colBlocks
}

// activateRest applies to a block of C an activation that kernels do not.
func activateRest(p *Product[float32], top, bottom, left, right int) {
	if p.Activation.Kind > vec.KindClamp {
		activate(p, top, bottom, left, right)
	}
}

func activate(p *Product[float32], top, bottom, left, right int) {
	c := p.C.Data[top*p.C.RowStride+left:]
	if rows, cols := bottom-top, right-left; cols == p.C.RowStride {
		p.Activation.Apply(c[:rows*cols], c[:rows*cols])
	} else {
		p.Activation.ApplyRows(c, rows, cols, p.C.RowStride)
	}
}
