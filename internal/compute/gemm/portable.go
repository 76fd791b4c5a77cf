package gemm

import "unsafe"

const portableLanes = 4

// portableKernels returns the kernels, in plain Go, for operands and sums of type T.
func portableKernels[T Number]() *kernelSet {
	s := &kernelSet{lanes: portableLanes, columns: 2 * portableLanes}
	s.dots, s.pack = dotsPortable[T], packPortable[T]
	tile := tilePortable[T]
	for i := range s.tiles {
		s.tiles[i] = [tileShapes]func(*tileArgs){tile, tile, tile, tile}
	}
	s.wide = []wideTile{{4, tile}, {2, tile}, {2, tile}}
	return s
}

func at[T any](p unsafe.Pointer, offset int) *T { return (*T)(unsafe.Add(p, offset)) }

// tilePortable is the twin of every tile kernel.
func tilePortable[T Number](t *tileArgs) {
	const panel = 2 * portableLanes
	size := SizeOf[T]()
	for n := range t.count {
		for i := range t.height {
			row := n*t.aNext + *at[int](t.rows, n*t.rowsNext+i*wordSize)
			for j := 0; j < t.width; j += panel {
				var buffer [panel]T
				sums := buffer[:min(panel, t.width-j)]
				if t.bias != nil {
					copy(sums, unsafe.Slice(at[T](t.bias, n*t.biasNext+i*t.biasStep+size*j), len(sums)))
				}
				b := n*t.bNext + j/panel*t.panelStep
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
	if len(sums) < 2*portableLanes {
		for k := range t.runLength {
			x := *at[T](t.a, a+k*t.aStep)
			for j, y := range unsafe.Slice(at[T](t.b, b+k*t.bStep), len(sums)) {
				sums[j] += x * y
			}
		}
		return
	}
	s0, s1, s2, s3, s4, s5, s6, s7 := sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7]
	for range t.runLength {
		x, y := *at[T](t.a, a), at[[8]T](t.b, b)
		s0, s1, s2, s3 = s0+x*y[0], s1+x*y[1], s2+x*y[2], s3+x*y[3]
		s4, s5, s6, s7 = s4+x*y[4], s5+x*y[5], s6+x*y[6], s7+x*y[7]
		a, b = a+t.aStep, b+t.bStep
	}
	sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7] = s0, s1, s2, s3, s4, s5, s6, s7
}

// finishRow stores sums at the offset c, after an epilogue whose scales and shifts begin at the offset column.
func finishRow[T Number](t *tileArgs, sums []T, column, c int) {
	floats, _ := any(sums).([]float32) // only these are scaled and clamped
	for j := range sums {
		offset := j * SizeOf[T]()
		if t.scale != nil {
			floats[j] *= *at[float32](t.scale, column+offset)
			if t.shift != nil {
				floats[j] += *at[float32](t.shift, column+offset)
			}
		}
		if t.residual != nil {
			sums[j] += *at[T](t.residual, c+offset)
		}
		if t.clamp != 0 {
			floats[j] = min(max(floats[j], t.lo), t.hi)
		}
		*at[T](t.c, c+offset) = sums[j]
	}
}

func packPortable[T Number](a *packArgs) {
	const panel = 2 * portableLanes
	size := panel * SizeOf[T]()
	for i := range a.rows {
		for j := range a.panels {
			*at[[panel]T](a.dst, j*a.panelStep+i*size) = *at[[panel]T](a.src, i*a.srcStep+j*size)
		}
	}
}

func dotsPortable[T Number](d *dotArgs) {
	x := unsafe.Slice((*T)(d.x), d.n)
	for i, row := range d.rows {
		var sums [portableLanes]T
		for k, v := range unsafe.Slice((*T)(row), d.n) {
			sums[k%portableLanes] += v * x[k]
		}
		(*[dotRows]T)(unsafe.Pointer(&d.sums))[i] = sums[0] + sums[1] + (sums[2] + sums[3])
	}
}
