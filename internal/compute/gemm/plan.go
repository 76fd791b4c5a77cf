package gemm

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// Sizes of blocks: depths and sides in numbers, and the rest in bytes. They suit a first-level cache of 32 KiB and a
// second-level one of 512 KiB.
const (
	maxDepth     = 2048      // of a chain, and of a block of B, which is one panel wide at that depth
	maxSide      = 4096      // of a block of C, so that no task is long
	blockOfB     = 128 << 10 // stays in the second-level cache, beside the next one and some of A
	blockOfA     = 2 << 20   // stays in the last-level cache
	blockOfC     = 64 << 10  // stays in the second-level cache until its activation is applied
	smallB       = 32 << 10  // is as quick to read in place as packed
	streamDepth  = 8         // rows of a large B in place that the processor can stream at once
	minTaskWork  = 1 << 16   // multiplications that pay for handing a task to another thread
	tasksPerCore = 8
)

// A plan cuts a product into tasks, each a block of C. The order in which an element of C is summed
// depends on the length of the chains alone, so the rest may depend on the threads and on whether B is packed.
type plan[T Number] struct {
	Product[T]
	driver               *driver[T]
	chain                int
	height, width, depth int
	rowBlocks, colBlocks int
	repack               bool // each task packs its part of B
	byColumns            bool // consecutive tasks share columns, so that each thread reads its own part of B
	backwards            bool // each thread begins with the part of B that its cache kept from the last product
	threads              int
}

// multiply computes a product that has been checked.
func (d *driver[T]) multiply(p *Product[T]) {
	m, k, n := p.C.Rows, p.A.Cols, p.C.Cols
	plain := p.Packed == nil && p.Windows.Rows == nil && p.Scale == nil
	switch {
	case k == 0:
		p.epilogueOfZeros()
	case plain && p.usesDots():
		d.runDots(p)
	case plain && n == 1 && m > quad*narrowVectors && p.A.RowStride == 1 && p.C.RowStride == 1 && p.Bias == nil:
		q := *p
		q.transpose()
		d.multiply(&q)
	case d.isNarrow(p):
		d.runNarrow(p)
	case d.fitsOneRow(p):
		d.oneRow(p)
	case m*k*n <= minTaskWork && k <= maxDepth:
		d.runSmall(p)
	case plain && n < d.lanes && n < m && p.A.RowStride == 1 && p.Bias == nil && p.Residual == nil:
		d.runTransposed(p)
	default:
		if q, floats := any(p).(*Product[float32]); !floats || !runSparse(q) {
			d.runBlocked(p)
		}
	}
}

// runSmall computes a product as one block.
func (d *driver[T]) runSmall(p *Product[T]) {
	m, k, n := p.C.Rows, p.A.Cols, p.C.Cols
	var b operand
	if p.Packed != nil || p.B.hasContiguousRows() && (m <= 2*tileRows || !d.endsAtPage(&p.B)) {
		b = d.operandOf(p, 0, 0)
	} else {
		panels, buffer := scratch.Get[T](k * ints.RoundUp(n, d.panel()))
		defer buffer.Release()
		pack(d.kernelSet, panels, p.B)
		b = d.packedOperand(panels, k)
	}
	d.block(p, &b, &chain[T]{end: k}, 0, m, 0, n, 0, k)
	p.activateRest(0, m, 0, n)
}

// endsAtPage reports whether the partial vector at the end of b reaches into the next page. If that is not mapped, a
// masked load takes hundreds of cycles, and every row of tiles would pay them.
func (d *driver[T]) endsAtPage(b *Matrix[T]) bool {
	const page = 4096
	spare := -b.Cols & (d.lanes - 1)
	return int(uintptr(unsafe.Pointer(&b.Data[b.extent()-1]))%page)+spare*dense.SizeOf[T]() >= page
}

// runTransposed computes the transpose of a narrow C, so that vectors run along the contiguous columns of A.
func (d *driver[T]) runTransposed(p *Product[T]) {
	data, buffer := scratch.Get[T](p.C.Rows * p.C.Cols)
	defer buffer.Release()
	q := Product[T]{C: RowMajor(data, p.C.Cols, p.C.Rows), A: p.B.Transposed(), B: p.A.Transposed()}
	q.Activation, q.Serial, q.Stop = p.Activation, p.Serial, p.Stop
	d.runBlocked(&q)
	Copy(p.C.Data, p.C.RowStride, q.C.Transposed())
}

func (d *driver[T]) runBlocked(p *Product[T]) {
	l := plan[T]{Product: *p, driver: d, threads: 1}
	// A transposed A whose columns lie far apart would be read one cache line at a time, for every panel again.
	if p.Windows.Rows == nil && min(p.A.ColStride-1, p.C.Cols) >= 4*d.panel() && p.A.extent() > smallB/dense.SizeOf[T]() {
		data, buffer := scratch.Get[T](p.A.Rows * p.A.Cols)
		defer buffer.Release()
		l.A = RowMajor(data, p.A.Rows, p.A.Cols)
		d.compactLoop.Run(p.Stop, p.A.Rows, ints.RoundUp(team.Grain(p.A.Cols), 32), packing[T]{dst: data, b: p.A})
	}
	if !p.Serial {
		l.threads = team.Size()
	}
	l.cut()
	if tasks := l.rowBlocks * l.colBlocks; l.threads > 1 {
		d.planLoop.Run(p.Stop, tasks, 1, l)
	} else {
		l.tasks(0, tasks)
	}
}

func (l *plan[T]) cut() {
	m, k, n, panel := l.C.Rows, l.A.Cols, l.C.Cols, l.driver.panel()
	ofA, ofB, ofC, small := blockOfA/dense.SizeOf[T](), blockOfB/dense.SizeOf[T](), blockOfC/dense.SizeOf[T](), smallB/dense.SizeOf[T]()
	inPlace := l.B.ColStride == 1 || n == 1
	streamed := l.Packed == nil && inPlace && m <= 2*tileRows && l.B.RowStride > 4*panel && l.B.extent() > 8*small
	inPlace = inPlace && (m <= 2*tileRows ||
		l.Packed == nil && (l.B.extent() <= small || l.B.RowStride <= 2*panel) && !l.driver.endsAtPage(&l.B))
	l.repack = l.Packed == nil && !inPlace

	run := 1
	if l.Windows.Rows != nil {
		run = k / len(l.Windows.Runs)
	}
	colUnit := panel * l.driver.span(min(m, tileRows))
	l.chain = evenly(k, maxDepth, run)
	switch {
	case streamed:
		l.depth = ints.RoundUp(streamDepth, run)
	case l.repack:
		l.depth = evenly(l.chain, maxDepth/4, run)
	default:
		l.depth = l.chain
	}
	l.width = evenly(n, min(maxSide, ofB/l.depth), colUnit)
	l.height = evenly(m, min(maxSide, ofA/l.depth), tileRows)
	switch {
	case l.repack:
	case l.width >= n:
		l.height = evenly(m, max(ofC/n, 4*tileRows), tileRows)
	case m >= n && m*l.depth > ofA: // A stays in the second-level cache while B streams past it
		l.height, l.width = evenly(m, max(3*ofB/2/l.depth, 8*tileRows), tileRows), evenly(n, l.width/2, colUnit)
	}

	l.byColumns = n > m || l.repack && (l.width < n || m < 16*tileRows && n > panel)
	if l.threads > 1 {
		tasks := max(1, min(l.threads*tasksPerCore, m*k*n/minTaskWork))
		if streamed || l.repack && !l.byColumns {
			tasks = min(tasks, 2*l.threads) // smaller tasks would shorten the streams, or pack B more often
		}
		if l.byColumns {
			across := ints.CeilDiv(tasks, ints.CeilDiv(m, l.height))
			l.width = min(l.width, evenly(n, ints.CeilDiv(n, across), colUnit))
		}
		if !l.byColumns || ints.CeilDiv(n, l.width) < 2*l.threads {
			down := ints.CeilDiv(tasks, ints.CeilDiv(n, l.width))
			l.height = min(l.height, evenly(m, ints.CeilDiv(m, down), tileRows))
		}
	}
	l.rowBlocks, l.colBlocks = ints.CeilDiv(m, l.height), ints.CeilDiv(n, l.width)
	l.backwards = l.Packed != nil && m <= tileRows && k*n > 2*ofB && l.Packed.sweeps.Add(1)%2 == 0
}

// tasks computes blocks [lo, hi).
func (l *plan[T]) tasks(lo, hi int) {
	var panels []T
	if l.repack {
		var buffer *scratch.Buffer
		panels, buffer = scratch.Get[T](l.depth * l.width)
		defer buffer.Release()
	}
	var c chain[T]
	if l.depth < l.chain {
		var buffer *scratch.Buffer
		c.carried, buffer = scratch.Get[T](l.height * l.width)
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
				pack(l.driver.kernelSet, panels, l.B.window(from, to, left, right))
				b = l.driver.packedOperand(panels, to-from)
			} else {
				b = l.driver.operandOf(&l.Product, from, left)
			}
			l.driver.block(&l.Product, &b, &c, top, bottom, left, right, from, to)
		}
		l.activateRest(top, bottom, left, right)
	}
}

// locate returns the row and column of a task's block.
func (l *plan[T]) locate(task int) (i, j int) {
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
