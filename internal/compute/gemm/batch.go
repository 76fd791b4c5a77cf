package gemm

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// A Batch is Count products of one shape, whose operands lie so many numbers after those of the one before.
type Batch struct{ Count, A, B, C int }

// batchBytes is how much of a batch stays in cache while one tile after the other goes through it.
const batchBytes = 64 << 10

// RunBatch computes a batch that begins with p, which has no epilogue and no windows, with the same bits as one by one.
// Where the products are small, a kernel call computes the same tile of many.
func (p *Product[T]) RunBatch(batch Batch) {
	q, m, k, n := *p, p.C.Rows, p.A.Cols, p.C.Cols
	seek := func(i int) {
		q.A.Data, q.B.Data, q.C.Data = p.A.Data[i*batch.A:], p.B.Data[i*batch.B:], p.C.Data[i*batch.C:]
	}
	d := driverOf[T]()
	if d == nil || batch.Count < 2 || m*k*n == 0 || m*k*n > minTaskWork || k > maxDepth || p.usesDots() || d.isNarrow(p) {
		for i := range batch.Count {
			seek(i)
			q.Run()
		}
		return
	}
	seek(batch.Count - 1)
	q.check(d.kernelSet)
	chunk, each := max(1, batchBytes/dense.SizeOf[T]()/(m*k+k*n+m*n)), 0
	if p.Packed == nil && (!p.B.hasContiguousRows() || batch.B == 0 && d.endsAtPage(&p.B)) {
		each = k * ints.RoundUp(n, d.lanes)
	}
	copies, buffer := scratch.Get[T](chunk * each)
	defer buffer.Release()
	for lo := 0; lo < batch.Count; lo += chunk {
		part := Batch{min(chunk, batch.Count-lo), batch.A, batch.B, batch.C}
		if seek(lo); each > 0 {
			from := p.B
			for i := 0; i < part.Count && (batch.B > 0 || lo+i == 0); i++ {
				from.Data = p.B.Data[(lo+i)*batch.B:]
				Copy(copies[i*each:], each/k, from)
			}
			q.B.Data, q.B.RowStride, part.B = copies, each/k, min(batch.B, 1)*each
		}
		d.sameTiles(&q, part)
	}
}

// sameTiles computes a batch of small products whose B is packed or has contiguous rows. Of the epilogue it
// applies only a scale.
func (d *driver[T]) sameTiles(p *Product[T], batch Batch) {
	var t tileArgs
	var rows [tileRows]int
	size, panel, b := dense.SizeOf[T](), d.panel(), d.operandOf(p, 0, 0)
	for i := range rows {
		rows[i] = size * i * p.A.RowStride
	}
	t.rows, t.runs, t.runCount, t.runLength = unsafe.Pointer(scratch.OnStack(&rows)), &oneRun[0], 1, p.A.Cols
	t.aStep, t.bStep, t.cStep, t.panelStep = size*p.A.ColStride, b.step, size*p.C.RowStride, b.panelStep
	t.count, t.aNext, t.bNext, t.cNext, t.ahead = batch.Count, size*batch.A, size*batch.B, size*batch.C, uintptr(b.data)
	for i := 0; i < p.C.Rows; i += t.height {
		p.Stop.Check()
		t.height, t.a = tileHeight(p.C.Rows-i), unsafe.Pointer(&p.A.Data[i*p.A.RowStride])
		for j, done := 0, 0; j < p.C.Cols; j += t.width {
			panels := d.span(t.height)
			if p.C.Cols-j < panels*panel {
				panels = 1
			}
			t.width = min(p.C.Cols-j, panels*panel)
			t.b, t.c = unsafe.Add(b.data, done*b.panelStep), unsafe.Pointer(&p.C.Data[i*p.C.RowStride+j])
			if p.Scale != nil {
				t.scale = unsafe.Pointer(&p.Scale[j])
			}
			d.run(&t)
			done += panels
		}
	}
}

// smallStack is the bytes of all the right operands of a stack that stay in the second-level cache.
const smallStack = 640 << 10

// RunStack computes p on the calling thread once for each matrix of packed, with C and A so many numbers further on each
// time. The matrices have one shape, and lie equally far apart in one block of memory. Of the epilogue, p has at most a
// scale. The bits are those of the separate products.
func RunStack(p Product[float32], packed []Packed, cStep, aStep int) {
	if p.Serial = true; len(packed) > 1 && 4*len(packed)*p.A.Cols*p.C.Cols <= smallStack && p.A.Cols <= maxDepth &&
		!float32s.isNarrow(&p) {
		last, n := p, len(packed)-1
		last.C.Data, last.A.Data, last.Packed = p.C.Data[n*cStep:], p.A.Data[n*aStep:], &packed[n]
		last.check(float32s.kernelSet)
		p.Packed = &packed[0]
		float32s.sameTiles(&p, Batch{len(packed), aStep, int(uintptr(packed[1].data)-uintptr(packed[0].data)) / 4, cStep})
		return
	}
	c, a := p.C.Data, p.A.Data
	for i := range packed {
		p.C.Data, p.A.Data, p.Packed = c[i*cStep:], a[i*aStep:], &packed[i]
		p.Run()
	}
}
