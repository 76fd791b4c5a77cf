package gemm

import "unsafe"

const portableLanes = 4

func portableKernels() *kernelSet {
	s := &kernelSet{name: "portable", lanes: portableLanes, columns: 2 * portableLanes}
	s.dots, s.pack = dotsPortable, packPortable
	for i := range s.tiles {
		s.tiles[i] = [tileShapes]func(*tileArgs){tilePortable, tilePortable, tilePortable, tilePortable}
	}
	s.wide = []wideTile{{4, tilePortable}, {2, tilePortable}, {2, tilePortable}}
	return s
}

func at[T any](p unsafe.Pointer, offset int) *T { return (*T)(unsafe.Add(p, offset)) }

// tilePortable is the twin of every tile kernel.
func tilePortable(t *tileArgs) {
	const panel = 2 * portableLanes
	for n := range t.count {
		for i := range t.height {
			row := n*t.aNext + *at[int](t.rows, n*t.rowsNext+i*wordSize)
			for j := 0; j < t.width; j += panel {
				var buffer [panel]float32
				sums := buffer[:min(panel, t.width-j)]
				if t.bias != nil {
					copy(sums, unsafe.Slice(at[float32](t.bias, n*t.biasNext+i*t.biasStep+4*j), len(sums)))
				}
				b := n*t.bNext + j/panel*t.panelStep
				for _, run := range unsafe.Slice(t.runs, t.runCount) {
					addRun(t, sums, row+run, b)
					b += t.runLength * t.bStep
				}
				if t.scale != nil {
					rescale(t, sums, n*t.biasNext+4*j)
				}
				finishRow(t, sums, n*t.cNext+i*t.cStep+4*j)
			}
		}
	}
}

// addRun adds to sums the products of the run of A at offset a with the rows of B from offset b.
func addRun(t *tileArgs, sums []float32, a, b int) {
	if len(sums) < 2*portableLanes {
		for k := range t.runLength {
			x := *at[float32](t.a, a+k*t.aStep)
			for j, y := range unsafe.Slice(at[float32](t.b, b+k*t.bStep), len(sums)) {
				sums[j] += x * y
			}
		}
		return
	}
	s0, s1, s2, s3, s4, s5, s6, s7 := sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7]
	for range t.runLength {
		x, y := *at[float32](t.a, a), at[[8]float32](t.b, b)
		s0, s1, s2, s3 = s0+x*y[0], s1+x*y[1], s2+x*y[2], s3+x*y[3]
		s4, s5, s6, s7 = s4+x*y[4], s5+x*y[5], s6+x*y[6], s7+x*y[7]
		a, b = a+t.aStep, b+t.bStep
	}
	sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7] = s0, s1, s2, s3, s4, s5, s6, s7
}

// rescale applies the scales and shifts that begin at an offset.
func rescale(t *tileArgs, sums []float32, offset int) {
	for j := range sums {
		sums[j] *= *at[float32](t.scale, offset+4*j)
		if t.shift != nil {
			sums[j] += *at[float32](t.shift, offset+4*j)
		}
	}
}

func finishRow(t *tileArgs, sums []float32, c int) {
	for j, sum := range sums {
		if t.residual != nil {
			sum += *at[float32](t.residual, c+4*j)
		}
		if t.clamp != 0 {
			sum = min(max(sum, t.lo), t.hi)
		}
		*at[float32](t.c, c+4*j) = sum
	}
}

func packPortable(a *packArgs) {
	type row = [2 * portableLanes]float32
	for i := range a.rows {
		for j := range a.panels {
			*at[row](a.dst, j*a.panelStep+i*4*len(row{})) = *at[row](a.src, i*a.srcStep+j*4*len(row{}))
		}
	}
}

func dotsPortable(d *dotArgs) {
	x := unsafe.Slice(d.x, d.n)
	for i, row := range d.rows {
		var sums [portableLanes]float32
		for k, v := range unsafe.Slice(row, d.n) {
			sums[k%portableLanes] += v * x[k]
		}
		d.sums[i] = sums[0] + sums[1] + (sums[2] + sums[3])
	}
}
