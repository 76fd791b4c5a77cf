package gemm

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// smallStack is the bytes of all the right operands of a stack that stay in the second-level cache.
const smallStack = 640 << 10

// RunStack computes p on the calling thread once for each matrix of packed, with C and A so many numbers further on each
// time. The matrices have one shape, and lie equally far apart in one block of memory. Of the epilogue, p has at most a
// scale. The bits are those of the separate products.
func RunStack(p Product[float32], packed []Packed, cStep, aStep int) {
	if p.Serial = true; len(packed) > 1 && 4*len(packed)*p.A.Cols*p.C.Cols <= smallStack && p.A.Cols <= maxDepth {
		runSmallStack(&p, packed, cStep, aStep)
		return
	}
	c, a := p.C.Data, p.A.Data
	for i := range packed {
		p.C.Data, p.A.Data, p.Packed = c[i*cStep:], a[i*aStep:], &packed[i]
		p.Run()
	}
}

// runSmallStack takes each tile through all the products in one call of its kernel, since setting up one of them would
// take about as long as its arithmetic.
func runSmallStack(p *Product[float32], packed []Packed, cStep, aStep int) {
	p.Stop.Check()
	d, last := float32s, *p
	last.C.Data, last.A.Data, last.Packed = p.C.Data[(len(packed)-1)*cStep:], p.A.Data[(len(packed)-1)*aStep:], &packed[len(packed)-1]
	last.check(d.kernelSet)
	p.Packed = &packed[0]
	b := d.operandOf(p, 0, 0)
	var rows [tileRows]int
	for i := range rows {
		rows[i] = 4 * i * p.A.RowStride
	}
	t := tileArgs{
		rows: unsafe.Pointer(scratch.OnStack(&rows)), runs: &oneRun[0], runCount: 1, runLength: p.A.Cols,
		count: len(packed), aNext: 4 * aStep, bNext: int(uintptr(packed[1].data) - uintptr(b.data)), cNext: 4 * cStep,
		aStep: 4 * p.A.ColStride, bStep: b.step, cStep: 4 * p.C.RowStride, panelStep: b.panelStep, ahead: uintptr(b.data),
	}
	for i := 0; i < p.C.Rows; i += t.height {
		t.height, t.a = tileHeight(p.C.Rows-i), unsafe.Pointer(&p.A.Data[i*p.A.RowStride])
		for j := 0; j < p.C.Cols; j += t.width {
			if t.width = d.span(t.height) * d.panel(); t.width > p.C.Cols-j {
				t.width = min(d.panel(), p.C.Cols-j)
			}
			t.b, t.c = unsafe.Add(b.data, 4*j*p.A.Cols), unsafe.Pointer(&p.C.Data[i*p.C.RowStride+j])
			if p.Scale != nil {
				t.scale = unsafe.Pointer(&p.Scale[j])
			}
			d.run(&t)
		}
	}
}
