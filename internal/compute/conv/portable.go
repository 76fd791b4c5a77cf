package conv

import (
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

func portableKernels() *kernelSet {
	s := &kernelSet{lanes: 1}
	for taps := 1; taps < len(s.spans); taps++ {
		s.spans[taps] = [2]func(*spanArgs){spanPortable[float32], spanPortable[float32]}
	}
	for i, m := range []Method{methodWinograd2, methodWinograd4} {
		s.winograd[i] = transforms{
			input:    func(a *patchArgs) { toPlanesPortable(a, m.matrices().input) },
			gradient: func(a *patchArgs) { toPlanesPortable(a, m.matrices().output.Transposed()) },
			output:   func(a *patchArgs) { outputPortable(a, m.matrices().output) },
			weigh:    func(a *patchArgs) { weighPortable(a, int(m)) },
		}
	}
	return s
}

// numbers returns the n bytes at an offset from p.
func numbers[T Number](p unsafe.Pointer, offset, n int) []T {
	return unsafe.Slice((*T)(unsafe.Add(p, offset)), n/gemm.SizeOf[T]())
}

// spanPortable is the twin of every depthwise kernel.
func spanPortable[T Number](a *spanArgs) {
	for p := range a.count * spanPixels {
		span, pixel := p/spanPixels, p%spanPixels
		if pixel >= a.pixels {
			continue
		}
		y := numbers[T](a.y, p*a.yStep, a.channelBytes)
		if a.residual != nil {
			copy(y, numbers[T](a.residual, p*a.yStep, a.channelBytes))
		} else {
			clear(y)
		}
		if a.bias != nil {
			gemm.Add(y, numbers[T](a.bias, 0, a.channelBytes))
		}
		for r := range a.rows {
			for t := range a.taps {
				if column := pixel*a.stride + t; a.columns>>column&1 != 0 {
					x := numbers[T](a.x, a.xStart+span*a.xNext+r*a.xRowStep+column*a.xStep, a.channelBytes)
					for c, w := range numbers[T](a.w, r*a.wRowStep+t*a.wStep, a.channelBytes) {
						y[c] += x[c] * w
					}
				}
			}
		}
		if a.clamp != 0 {
			for c, v := range y {
				y[c] = min(max(v, T(a.lo)), T(a.hi))
			}
		}
	}
}

// sandwich replaces the square x by m·x·mᵀ.
func sandwich(x *[36]float32, m gemm.Matrix[float32]) {
	var between [36]float32
	pass := func(dst, src *[36]float32, lines int) { // multiplies each line by m, and transposes
		for line := range lines {
			for i := range m.Rows {
				var sum float32
				for j := range m.Cols {
					sum += m.Data[i*m.RowStride+j*m.ColStride] * src[line*m.Cols+j]
				}
				dst[i*lines+line] = sum
			}
		}
	}
	pass(&between, x, m.Cols)
	pass(x, &between, m.Rows)
}

func float32At(p unsafe.Pointer, offset int) *float32 { return (*float32)(unsafe.Add(p, offset)) }

func toPlanesPortable(a *patchArgs, m gemm.Matrix[float32]) {
	var x [36]float32
	for c := 0; c < a.channelBytes; c += 4 {
		for i := range m.Cols * m.Cols {
			x[i] = *float32At(a.pixels[i], c)
		}
		sandwich(&x, m)
		for i := range m.Rows * m.Rows {
			*float32At(a.planes, i*a.planeStep+c) = x[i]
		}
	}
}

func weighPortable(a *patchArgs, side int) {
	upper, lower := numbers[float32](a.upper, 0, a.channelBytes), numbers[float32](a.lower, 0, a.channelBytes)
	var sums [36]float32
	a.peak = 0
	for i, pixel := range a.pixels[:(side+2)*(side+2)] {
		for c, x := range numbers[float32](pixel, 0, a.channelBytes) {
			x = float32(math.Abs(float64(x)))
			a.peak = max(a.peak, x*upper[c])
			sums[i] += x * lower[c]
		}
	}
	for i := range side * side {
		a.windows[i] = 0
		for tap := range 9 {
			a.windows[i] += sums[(i/side+tap/3)*(side+2)+i%side+tap%3]
		}
	}
}

func outputPortable(a *patchArgs, m gemm.Matrix[float32]) {
	var x [36]float32
	for c := 0; c < a.channelBytes; c += 4 {
		for i := range m.Cols * m.Cols {
			x[i] = *float32At(a.planes, i*a.planeStep+c)
		}
		sandwich(&x, m)
		for i, y := range x[:m.Rows*m.Rows] {
			y += *float32At(a.bias, c)
			if a.add != 0 {
				y += *float32At(a.residuals[i], c)
			}
			if a.clamp != 0 {
				y = min(max(y, a.lo), a.hi)
			}
			*float32At(a.pixels[i], c) = y
		}
	}
}
