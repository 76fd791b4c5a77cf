package gemm

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// A C of a few columns would leave most lanes of a tile idle. So each column takes a quad of lanes, which hold every
// fourth term of its sum, and a step multiplies four numbers of a row of A. The kernel adds up each quad at its end.

const (
	quad           = 4
	narrowVectors  = 3
	minNarrowDepth = 32
	maxNarrowDepth = 1 << 13 // B stays in the second-level cache
)

// quadOrder transposes a vector of four quads.
var quadOrder = [quad * quad]int32{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}

// isNarrow does not look at the number of rows, which callers may choose by the number of threads.
func (d *driver[T]) isNarrow(p *Product[T]) bool {
	k := p.A.Cols
	return p.C.Cols <= quad*narrowVectors && d.toQuads != nil && k >= minNarrowDepth && k <= maxNarrowDepth &&
		p.A.ColStride == 1 && k%quad == 0 && (p.Windows.Rows == nil || k/len(p.Windows.Runs)%quad == 0)
}

// A narrowProduct is a product with its B in quads.
type narrowProduct[T Number] struct {
	Product[T]
	kernels *kernelSet
	quads   []T
}

func (d *driver[T]) runNarrow(p *Product[T]) {
	k, n := p.A.Cols, p.C.Cols
	size := k * ints.RoundUp(n, quad)
	strided := p.Packed == nil && !p.B.hasContiguousRows()
	memory, buffer := scratch.Get[T](size + flag(strided)*k*n)
	defer buffer.Release()
	b := operand{data: unsafe.Pointer(unsafe.SliceData(memory[size:])), step: dense.SizeOf[T]() * n}
	if strided {
		Copy(memory[size:], n, p.B)
	} else {
		b = d.operandOf(p, 0, 0)
	}
	d.toQuads(scratch.OnStack(&quadArgs{unsafe.Pointer(&memory[0]), b.data, unsafe.Pointer(&quadOrder), b.step, k / quad, n}))
	if m := p.C.Rows; m*size <= minTaskWork {
		narrowRows(d.kernelSet, p, memory, 0, m)
	} else if grain := ints.RoundUp(max(1, 2*minTaskWork/size), tileRows); p.Serial {
		for lo := 0; lo < m; lo += grain {
			p.Stop.Check()
			narrowRows(d.kernelSet, p, memory, lo, min(lo+grain, m))
		}
	} else {
		d.narrowLoop.Run(p.Stop, m, grain, narrowProduct[T]{*p, d.kernelSet, memory})
	}
}

func (p *narrowProduct[T]) rows(lo, hi int) { narrowRows(p.kernels, &p.Product, p.quads, lo, hi) }

// narrowRows computes rows [top, bottom) of C.
func narrowRows[T Number](kernels *kernelSet, p *Product[T], quads []T, top, bottom int) {
	var t tileArgs
	var evenRows [tileRows]int
	size, vectors := dense.SizeOf[T](), ints.CeilDiv(p.C.Cols, quad)
	if w := &p.Windows; w.Rows != nil {
		t.a, t.runs, t.runCount, t.rowsNext = unsafe.Pointer(&p.A.Data[0]), &w.Runs[0], len(w.Runs), tileRows*wordSize
		t.runLength = p.A.Cols / len(w.Runs) / quad
	} else {
		for i := range evenRows {
			evenRows[i] = i * size * p.A.RowStride
		}
		t.rows, t.aNext = unsafe.Pointer(scratch.OnStack(&evenRows)), tileRows*size*p.A.RowStride
		t.runs, t.runCount, t.runLength = &oneRun[0], 1, p.A.Cols/quad
	}
	t.b, t.order, t.tail = unsafe.Pointer(&quads[0]), unsafe.Pointer(&quadOrder), p.C.Cols
	t.aStep, t.bStep, t.cStep = quad*size, vectors*kernels.lanes*size, size*p.C.RowStride
	t.cNext, t.subtract, t.ahead = tileRows*t.cStep, flag(p.Subtract), uintptr(t.b)
	if t.bias = unsafe.Pointer(unsafe.SliceData(p.Bias)); p.Scale != nil {
		t.bias, t.shift, t.scale = nil, t.bias, unsafe.Pointer(&p.Scale[0])
	}
	if p.Activation.Kind == vec.KindClamp {
		t.clamp, t.lo, t.hi = 1, p.Activation.Alpha, p.Activation.Beta
	}
	for i := top; i < bottom; i += t.count * t.height {
		t.height, t.count = min(bottom-i, tileRows), max(1, (bottom-i)/tileRows)
		if p.Windows.Rows != nil {
			t.rows = unsafe.Pointer(&p.Windows.Rows[i])
		} else {
			t.a = unsafe.Pointer(&p.A.Data[i*p.A.RowStride])
		}
		if t.c = unsafe.Pointer(&p.C.Data[i*p.C.RowStride]); p.Residual != nil {
			t.residual = unsafe.Pointer(&p.Residual[i*p.C.RowStride])
		}
		kernels.narrow[t.height-1][vectors-1](scratch.OnStack(&t))
	}
	p.activateRest(top, bottom, 0, p.C.Cols)
}
