package gemm

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// portablePanel is wide, so that the loop along a row of sums outweighs its setting up.
const portablePanel = 32

// portableKernels returns the kernels, in plain Go, for operands and sums of type T.
func portableKernels[T Number]() *kernelSet {
	s := &kernelSet{lanes: portablePanel / 2, columns: portablePanel}
	s.dots, s.pack = dotsPortable[T], packPortable[T]
	tile := tilePortable[T]
	for i := range s.tiles {
		s.tiles[i] = [tileShapes]func(*tileArgs){tile, tile, tile, tile}
	}
	return s
}

func at[T any](p unsafe.Pointer, offset int) *T { return (*T)(unsafe.Add(p, offset)) }

// tilePortable is the twin of every tile kernel.
func tilePortable[T Number](t *tileArgs) {
	size := dense.SizeOf[T]()
	var buffer [portablePanel]T
	for n := range t.count {
		for i := range t.height {
			row := n*t.aNext + *at[int](t.rows, n*t.rowsNext+i*wordSize)
			for j := 0; j < t.width; j += portablePanel {
				sums := buffer[:min(portablePanel, t.width-j)]
				if t.bias != nil {
					copy(sums, unsafe.Slice(at[T](t.bias, n*t.biasNext+i*t.biasStep+size*j), len(sums)))
				} else {
					clear(sums)
				}
				b := n*t.bNext + j/portablePanel*t.panelStep
				for _, run := range unsafe.Slice(t.runs, t.runCount) {
					addRun(t, sums, row+run, b)
					b += t.runLength * t.bStep
				}
				finishRow(t, sums, n*t.biasNext+size*j, n*t.cNext+i*t.cStep+size*j)
			}
		}
	}
}

// addRun adds to sums the products of the run of A at offset a with the rows of B from offset b.
func addRun[T Number](t *tileArgs, sums []T, a, b int) {
	aStep, bStep, k := t.aStep, t.bStep, t.runLength
	number := func(i int) T { return *(*T)(unsafe.Add(t.a, a+i*aStep)) }
	row := func(i int) []T { return unsafe.Slice((*T)(unsafe.Add(t.b, b+i*bStep)), len(sums)) }
	for ; k >= 4; k, a, b = k-4, a+4*aStep, b+4*bStep {
		x0, x1, x2, x3 := number(0), number(1), number(2), number(3)
		y0, y1, y2, y3 := row(0), row(1), row(2), row(3)
		for j, sum := range sums {
			sums[j] = sum + x0*y0[j] + x1*y1[j] + x2*y2[j] + x3*y3[j]
		}
	}
	for ; k > 0; k, a, b = k-1, a+aStep, b+bStep {
		x := number(0)
		for j, y := range row(0) {
			sums[j] += x * y
		}
	}
}

// finishRow stores sums at the offset c, after an epilogue whose scales and shifts begin at the offset column.
func finishRow[T Number](t *tileArgs, sums []T, column, c int) {
	floats, _ := any(sums).([]float32) // only these are scaled and clamped
	for j := 0; t.scale != nil && j < len(floats); j++ {
		floats[j] *= *at[float32](t.scale, column+4*j)
		if t.shift != nil {
			floats[j] += *at[float32](t.shift, column+4*j)
		}
	}
	if t.residual != nil {
		for j, r := range unsafe.Slice(at[T](t.residual, c), len(sums)) {
			if t.subtract != 0 {
				sums[j] = r - sums[j]
			} else {
				sums[j] += r
			}
		}
	}
	for j := 0; t.clamp != 0 && j < len(floats); j++ {
		floats[j] = vec.Clamp(floats[j], t.lo, t.hi)
	}
	copy(unsafe.Slice(at[T](t.c, c), len(sums)), sums)
}

func packPortable[T Number](a *packArgs) {
	size := portablePanel * dense.SizeOf[T]()
	for i := range a.rows {
		for j := range a.panels {
			*at[[portablePanel]T](a.dst, j*a.panelStep+i*size) = *at[[portablePanel]T](a.src, i*a.srcStep+j*size)
		}
	}
}

func dotsPortable[T Number](d *dotArgs) {
	x := unsafe.Slice((*T)(d.x), d.n)
	for i, row := range d.rows {
		var sums [4]T
		for k, v := range unsafe.Slice((*T)(row), d.n) {
			sums[k%4] += v * x[k]
		}
		(*[dotRows]T)(unsafe.Pointer(&d.sums))[i] = sums[0] + sums[1] + (sums[2] + sums[3])
	}
}
