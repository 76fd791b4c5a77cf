package gemm

import (
	"math/bits"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

const (
	wordSize  = int(unsafe.Sizeof(0))
	tilesDown = 16
)

// oneRun is the table of runs of an ordinary matrix.
var oneRun = [1]int{0}

// An operand is a block of B as kernels address it, in bytes.
type operand struct {
	data            unsafe.Pointer
	step, panelStep int
	end             uintptr // of the memory that is worth fetching after it
	stream          bool    // what follows it in memory is needed next, and is unlikely to be in cache
}

func (d *driver[T]) packedOperand(panels []T, rows int) operand {
	step := dense.SizeOf[T]() * d.panel()
	return operand{data: unsafe.Pointer(&panels[0]), step: step, panelStep: step * rows}
}

// operandOf returns the part of p's right operand that begins at row top and column left.
func (d *driver[T]) operandOf(p *Product[T], top, left int) operand {
	if p.Packed == nil {
		data, size := &p.B.Data[top*p.B.RowStride+left], dense.SizeOf[T]()
		return operand{data: unsafe.Pointer(data), step: size * p.B.RowStride, panelStep: size * d.panel()}
	}
	size, rows := dense.SizeOf[T](), p.Packed.rows
	step := size * d.panel()
	return operand{
		data: unsafe.Add(p.Packed.data, size*left*rows+top*step), step: step, panelStep: step * rows,
		stream: true, end: p.Packed.end,
	}
}

// A chain is the terms [begin, end) of a sum, which are added one after the other before the result joins C. It may be
// computed in parts, between which its sums wait in carried.
type chain[T Number] struct {
	begin, end int
	carried    []T // a row-major block
}

// block adds the terms [from, to) of a chain, in rows [top, bottom) and columns [left, right) of C. The first chain
// brings the bias and the residual with it, and the last one the clamp.
func (d *driver[T]) block(p *Product[T], b *operand, c *chain[T], top, bottom, left, right, from, to int) {
	var t tileArgs
	var evenRows [tileRows]int
	size := dense.SizeOf[T]()
	t.aStep, t.bStep, t.cStep, t.panelStep = size*p.A.ColStride, b.step, size*p.C.RowStride, b.panelStep
	rowStep, tableStep := 0, 0
	if w := &p.Windows; w.Rows != nil {
		t.runLength = p.A.Cols / len(w.Runs)
		t.runs, t.runCount = &w.Runs[from/t.runLength], (to-from)/t.runLength
		t.a, tableStep = unsafe.Pointer(&p.A.Data[0]), wordSize
	} else {
		t.runs, t.runCount, t.runLength = &oneRun[0], 1, to-from
		rowStep = size * p.A.RowStride
		for i := range evenRows {
			evenRows[i] = i * rowStep
		}
		t.rows = unsafe.Pointer(scratch.OnStack(&evenRows))
	}
	t.subtract = flag(p.Subtract)
	scale, bias, residual := p.Scale, p.Bias, p.Residual
	if c.begin > 0 {
		bias, residual = nil, p.C.Data
	}
	resumes, pauses := from > c.begin, to < c.end
	if resumes {
		t.biasStep = size * (right - left)
	}
	if pauses {
		t.cStep, scale, residual = size*(right-left), nil, nil
	}
	biasOrShift := &t.bias
	if p.Scale != nil {
		biasOrShift = &t.shift
	}
	if to == p.A.Cols && p.Activation.Kind == vec.KindClamp {
		t.clamp, t.lo, t.hi = 1, p.Activation.Alpha, p.Activation.Beta
	}

	// While it works on this block of B, the kernel fetches the next one, a part during each row of tiles.
	panel, rowTiles := d.panel(), ints.CeilDiv(bottom-top, tileRows)
	t.ahead = uintptr(b.data)
	if b.stream && rowTiles > 1 {
		t.ahead += uintptr((ints.CeilDiv(right-left, panel)-1)*b.panelStep + (to-from)*b.step)
		t.aheadStep = d.span(tileRows) * min(128, ints.CeilDiv(4*b.step, rowTiles))
	}

	// One row of tiles is bound by memory, which is quickest read in order. A tall enough tile can keep to one panel.
	oneStream := b.stream && rowTiles == 1 && bottom-top >= 4 && (to-from)*b.step <= 32<<10

	// A kernel call goes across the panels, or down a few rows of tiles if that would be too little work to pay for a call.
	maxDown := 1
	if right-left <= 4*panel && to-from < 256 && !resumes {
		maxDown = tilesDown
	}
	for i, down := top, 0; i < bottom; i += down * t.height {
		t.height, down = tileHeight(bottom-i), max(1, min(maxDown, (bottom-i-4)/tileRows))
		if p.Windows.Rows != nil {
			t.rows = unsafe.Pointer(&p.Windows.Rows[i])
		} else {
			t.a = unsafe.Pointer(&p.A.Data[i*p.A.RowStride+from*p.A.ColStride])
		}
		for j, done := left, 0; j < right; {
			panels, across := d.span(t.height), 1
			if right-j < panels*panel || oneStream {
				panels = 1
			}
			t.width = min(right-j, panels*panel)
			if down > 1 {
				t.aNext, t.rowsNext, t.cNext = tileRows*rowStep, tileRows*tableStep, tileRows*t.cStep
				t.bNext, t.biasNext = 0, 0
			} else {
				across = int(uint32(right-j) / uint32(t.width))
				t.aNext, t.rowsNext, t.bNext = 0, 0, panels*b.panelStep
				t.cNext, t.biasNext = size*t.width, size*t.width
			}
			t.count = down * across
			t.b, t.c = unsafe.Add(b.data, done*b.panelStep), unsafe.Pointer(&p.C.Data[i*p.C.RowStride+j])
			if residual != nil {
				t.residual = unsafe.Pointer(&residual[i*p.C.RowStride+j])
			}
			if scale != nil {
				t.scale = unsafe.Pointer(&scale[j])
			}
			if bias != nil {
				*biasOrShift = unsafe.Pointer(&bias[j])
			}
			if resumes {
				t.bias = unsafe.Pointer(&c.carried[(i-top)*(right-left)+j-left])
			}
			if pauses {
				t.c = unsafe.Pointer(&c.carried[(i-top)*(right-left)+j-left])
			}
			// Asking for a page that is not mapped walks the page tables each time, which can take longer than the arithmetic.
			if fetched := uintptr(t.count * (to - from) / 4 * t.aheadStep); t.ahead+fetched > b.end {
				t.ahead, t.aheadStep = uintptr(b.data), 0
			}
			d.run(&t)
			t.ahead += uintptr(t.count * (to - from) / 4 * t.aheadStep)
			j, done = j+across*t.width, done+across*panels
		}
	}
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

// fitsOneRow reports whether a small product is one row of tiles of equal width, which one kernel call computes.
func (d *driver[T]) fitsOneRow(p *Product[T]) bool {
	m, k, n := p.C.Rows, p.A.Cols, p.C.Cols
	if m > tileRows || k > maxDepth || p.Windows.Rows != nil || p.Scale != nil || p.Packed == nil && p.B.ColStride != 1 {
		return false
	}
	width := d.span(m) * d.panel() // only a power of two is taken, since dividing would cost what this saves
	return n <= d.panel() || m*k*n <= minTaskWork && (n|width)&(width-1) == 0
}

// oneRow computes a product that fitsOneRow, for which setting up a block would take about as long as the arithmetic.
func (d *driver[T]) oneRow(p *Product[T]) {
	b, panels := d.operandOf(p, 0, 0), d.span(p.C.Rows)
	var t tileArgs
	var rows [tileRows]int
	for i := range rows {
		rows[i] = dense.SizeOf[T]() * i * p.A.RowStride
	}
	t.a, t.b, t.c = unsafe.Pointer(&p.A.Data[0]), b.data, unsafe.Pointer(&p.C.Data[0])
	t.rows, t.runs = unsafe.Pointer(scratch.OnStack(&rows)), &oneRun[0]
	t.height, t.width, t.count, t.runCount, t.runLength = p.C.Rows, p.C.Cols, 1, 1, p.A.Cols
	if t.width > d.panel() {
		t.width = panels * d.panel()
		t.count, t.panelStep, t.bNext = p.C.Cols>>bits.TrailingZeros(uint(t.width)), b.panelStep, panels*b.panelStep
		t.cNext, t.biasNext = dense.SizeOf[T]()*t.width, dense.SizeOf[T]()*t.width
	}
	t.aStep, t.bStep, t.cStep = dense.SizeOf[T]()*p.A.ColStride, b.step, dense.SizeOf[T]()*p.C.RowStride
	t.bias, t.residual = unsafe.Pointer(unsafe.SliceData(p.Bias)), unsafe.Pointer(unsafe.SliceData(p.Residual))
	t.subtract, t.ahead = flag(p.Subtract), uintptr(t.b)
	if p.Activation.Kind == vec.KindClamp {
		t.clamp, t.lo, t.hi = 1, p.Activation.Alpha, p.Activation.Beta
	}
	d.run(&t)
	p.activateRest(0, p.C.Rows, 0, p.C.Cols)
}

// IsTiny reports whether the float32 product of an m by k and a k by n matrix fits in one tile, as a 4x4 one does.
func IsTiny(m, k, n int) bool {
	return m >= 1 && m <= tileRows && n >= 2 && n <= float32s.panel() && k >= 1 && k <= maxDepth
}

// Tiny sets c to a·b, which are all row-major, if [IsTiny] holds. It spares such a product the building and checking
// of a Product, which take longer than its arithmetic.
func Tiny(c, a, b []float32, m, k, n int) {
	var t tileArgs
	rows := [tileRows]int{0, 4 * k, 8 * k, 12 * k, 16 * k, 20 * k}
	t.a, t.b, t.c = unsafe.Pointer(&a[:m*k][0]), unsafe.Pointer(&b[:k*n][0]), unsafe.Pointer(&c[:m*n][0])
	t.rows, t.runs = unsafe.Pointer(scratch.OnStack(&rows)), &oneRun[0]
	t.height, t.width, t.count, t.runCount, t.runLength = m, n, 1, 1, k
	t.aStep, t.bStep, t.cStep, t.ahead = 4, 4*n, 4*n, uintptr(t.b)
	float32s.run(&t)
}

// tileHeight returns the height of the next tile when rows remain. It avoids leaving a last tile lower than four rows,
// which has too few independent sums to keep the multipliers busy.
func tileHeight(rows int) int {
	switch {
	case rows <= tileRows:
		return rows
	case rows < tileRows+4:
		return 4
	case rows == 2*tileRows+1:
		return 5
	}
	return tileRows
}
