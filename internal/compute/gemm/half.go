package gemm

import (
	"fmt"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// A HalfProduct is C = A·B for float16 or bfloat16 numbers, which is summed in float32 and rounded once. It converts a
// block at a time, while that is in cache. The rows or the columns of A, and those of B, are contiguous, and so are the
// rows of C.
type HalfProduct struct {
	C, A, B Matrix[uint16]
	DType   dense.DType
	Serial  bool // as in a Product
	Stop    team.Stop
}

// A pair is two bfloat16 numbers that follow each other in a sum. Some processors multiply two pairs in one lane, and
// take subnormal numbers for zero. Their kernels go through a driver of float32, which only moves the operands.
type pair uint32

var pairs = driverWith[float32](setsFor[pair]())

// halfPlan cuts a product into blocks of C. The depth depends on the shape alone.
type halfPlan struct {
	HalfProduct
	height, width, depth int
	colBlocks            int
}

var halfLoop = team.Loop[halfPlan]{Body: (*halfPlan).tasks}

// Run computes the product.
func (p *HalfProduct) Run() {
	m, k, n := p.C.Rows, p.A.Cols, p.C.Cols
	if m == 0 || n == 0 {
		return
	}
	if p.A.Rows != m || p.B.Rows != k || p.B.Cols != n || !p.A.IsStriped() || !p.B.IsStriped() || !p.C.hasContiguousRows() {
		panic(fmt.Sprintf("gemm: the operands of a %dx%dx%d product do not fit it", m, k, n))
	}
	l := halfPlan{HalfProduct: *p, height: m, width: n, depth: max(k, 1), colBlocks: 1}
	if m*l.depth*n > minTaskWork {
		l.cut()
	}
	if tasks := ints.CeilDiv(m, l.height) * l.colBlocks; p.Serial || tasks == 1 {
		l.tasks(0, tasks)
	} else {
		halfLoop.Run(p.Stop, tasks, 1, l)
	}
}

func (l *halfPlan) cut() {
	const block, unit = 64 << 10, 64 // numbers in a block of A, B or C, of which a second-level cache holds three
	m, n := l.C.Rows, l.C.Cols
	height, width := 256, 256
	switch { // a thin product is bound by reading its large operand, which long runs make quicker
	case m <= 2*tileRows && l.B.hasContiguousRows():
		width = 2048
	case m <= 2*tileRows:
		width = unit
	case n <= 16:
		height = max(48, block/4/max(l.depth, n))
	}
	depth := max(32, block/max(min(m, height), min(n, width), 16))
	if min(m, n) > 2*tileRows {
		depth *= 2 // C is read and written once for each
	}
	l.height, l.width, l.depth = evenly(m, height, tileRows), evenly(n, width, unit), evenly(l.depth, depth, 2*quad)
	l.colBlocks = ints.CeilDiv(n, l.width)
	if l.colBlocks == 1 && m <= height && m*n > block/4 { // something for a second thread
		l.height = evenly(m, ints.CeilDiv(m, 2), tileRows)
	}
}

func (l *halfPlan) tasks(lo, hi int) {
	d, convert := float32s, l.widened
	if l.DType == dense.BFloat16 && pairs != nil && pairsPay(l.A) && pairsPay(l.B.Transposed()) {
		d, convert = pairs, paired
	}
	room := func(rows, cols int) int { return max(rows*paddedLen(cols), cols*paddedLen(rows)) }
	ofA, ofC := room(l.height, l.depth), l.height*paddedLen(l.width)
	memory, buffer := scratch.Get[float32](ofA + ofC + room(l.depth, l.width))
	defer buffer.Release()
	for task := lo; task < hi; task++ {
		top, left := task/l.colBlocks*l.height, task%l.colBlocks*l.width
		bottom, right := min(top+l.height, l.C.Rows), min(left+l.width, l.C.Cols)
		p := Product[float32]{C: padded(memory[:ofC], bottom-top, right-left), Serial: true, Stop: l.Stop}
		if l.A.Cols == 0 {
			clear(p.C.Data)
		}
		for from := 0; from < l.A.Cols; from += l.depth {
			l.Stop.Check()
			to := min(from+l.depth, l.A.Cols)
			p.A = convert(memory[ofC:][:ofA], l.A.window(top, bottom, from, to))
			p.B = convert(memory[ofC+ofA:], l.B.window(from, to, left, right).Transposed()).Transposed()
			d.multiply(&p)
			p.Residual = p.C.Data
		}
		convertRows(l.C.window(top, bottom, left, right), p.C, l.DType, dense.Float32)
	}
}

// paddedLen is how far apart rows of n numbers lie in scratch memory: long ones, an odd number of cache lines.
func paddedLen(n int) int {
	if n < 256 {
		return n
	}
	return ints.RoundUp(n, 16) | 16
}

func padded(memory []float32, rows, cols int) Matrix[float32] {
	return Matrix[float32]{memory[:rows*paddedLen(cols)], rows, cols, paddedLen(cols), 1}
}

// convertRows converts a matrix with contiguous rows.
func convertRows[D, S Element](dst Matrix[D], src Matrix[S], to, from dense.DType) {
	rows, n := src.Rows, src.Cols
	if dst.RowStride == n && src.RowStride == n {
		rows, n = 1, rows*n
	}
	for i := range rows {
		x, y := src.Data[i*src.RowStride:][:n], dst.Data[i*dst.RowStride:][:n]
		dense.ConvertAt(unsafe.Pointer(&y[0]), unsafe.Pointer(&x[0]), to, from, n)
	}
}

// widened returns m as float32, in memory.
func (l *halfPlan) widened(memory []float32, m Matrix[uint16]) Matrix[float32] {
	if !m.hasLongRows() {
		wide := padded(memory, m.Cols, m.Rows)
		convertRows(wide, m.Transposed(), dense.Float32, l.DType)
		return wide.Transposed()
	}
	wide := padded(memory, m.Rows, m.Cols)
	convertRows(wide, m, dense.Float32, l.DType)
	return wide
}

// pairsPay reports whether the runs of m are long enough for pairs to save more than it takes to make them.
func pairsPay(m Matrix[uint16]) bool { return m.Cols >= 16 && (m.hasLongRows() || m.Rows >= 16) }

// paired returns m with a [pair] for each two columns, in place or in memory. A zero follows an odd last column.
func paired(memory []float32, m Matrix[uint16]) Matrix[float32] {
	half := (m.Cols + 1) / 2
	halves := func(s []float32) []uint16 { return unsafe.Slice((*uint16)(unsafe.Pointer(&s[0])), 2*len(s)) }
	if m.hasLongRows() && m.Cols%2 == 0 && (m.RowStride%2 == 0 || m.Rows == 1) {
		data := m.Data[:m.extent()]
		return Matrix[float32]{unsafe.Slice((*float32)(unsafe.Pointer(&data[0])), len(data)/2), m.Rows, half, m.RowStride / 2, 1}
	}
	if m.hasLongRows() {
		joined := padded(memory, m.Rows, half)
		for i := range m.Rows {
			row := halves(joined.Data[i*joined.RowStride:][:half])
			row[len(row)-1] = 0
			copy(row, m.Data[i*m.RowStride:][:m.Cols])
		}
		return joined
	}
	joined := padded(memory, half, m.Rows)
	column := func(j int) unsafe.Pointer { return unsafe.Pointer(&m.Data[j*m.ColStride:][:m.Rows][0]) }
	for j := range m.Cols / 2 {
		row := unsafe.Pointer(&joined.Data[j*joined.RowStride])
		pairs.toPairs(scratch.OnStack(&pairArgs{row, column(2 * j), column(2*j + 1), m.Rows}))
	}
	if m.Cols%2 != 0 {
		last := halves(joined.Data[(half-1)*joined.RowStride:])
		for i, x := range m.Data[(m.Cols-1)*m.ColStride:][:m.Rows] {
			last[2*i], last[2*i+1] = x, 0
		}
	}
	return joined.Transposed()
}
