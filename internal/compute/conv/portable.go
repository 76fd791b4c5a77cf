package conv

import (
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

func portableKernels() *kernelSet {
	s := &kernelSet{lanes: 1}
	for taps := 1; taps < len(s.spans); taps++ {
		s.spans[taps] = [2]func(*spanArgs){spanPortable[float32], spanPortable[float32]}
		s.spans64[taps] = [2]func(*spanArgs){spanPortable[float64], spanPortable[float64]}
	}
	for i := range s.winograd {
		m := methodWinograd2 + Method(i)
		s.winograd[i] = transforms{
			input:    func(a *patchArgs) { toPlanesPortable(a, m.matrices().input) },
			gradient: func(a *patchArgs) { toPlanesPortable(a, m.matrices().output.Transposed()) },
			output:   func(a *patchArgs) { outputPortable(a, m.matrices().output) },
			weigh:    func(a *patchArgs) { weighPortable(a, m) },
		}
	}
	for steps := range s.gathers {
		s.gathers[steps] = func(a *gatherArgs) { gatherPortable(a, steps) }
	}
	return s
}

// numbers returns the n bytes at an offset from p.
func numbers[T Number](p unsafe.Pointer, offset, n int) []T {
	return unsafe.Slice((*T)(unsafe.Add(p, offset)), n/dense.SizeOf[T]())
}

// spanPortable is the twin of every depthwise kernel.
func spanPortable[T Number](a *spanArgs) {
	for p := range a.count * spanPixels {
		span, pixel := p/spanPixels, p%spanPixels
		if pixel >= a.pixels {
			continue
		}
		at := span*a.yNext + pixel*a.yStep
		y := numbers[T](a.y, at, a.channelBytes)
		if a.residual != nil {
			copy(y, numbers[T](a.residual, at, a.channelBytes))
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
				y[c] = vec.Clamp(v, T(a.lo), T(a.hi))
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

// pixel returns the channels of a pixel of the square in an image, or nil if it does not exist.
func (a *patchArgs) pixel(image unsafe.Pointer, row, column int) []float32 {
	if a.present[column]>>row&1 == 0 {
		return nil
	}
	return numbers[float32](image, a.start+row*a.rowStep+column*a.columnStep, a.channelBytes)
}

func toPlanesPortable(a *patchArgs, m gemm.Matrix[float32]) {
	for c := range a.channelBytes / 4 {
		var x [36]float32
		for i := range m.Cols * m.Cols {
			if pixel := a.pixel(a.image, i/m.Cols, i%m.Cols); pixel != nil {
				x[i] = pixel[c]
			}
		}
		sandwich(&x, m)
		for i := range m.Rows * m.Rows {
			*float32At(a.planes, i*a.planeStep+4*c) = x[i]
		}
	}
}

func weighPortable(a *patchArgs, m Method) {
	upper, lower := numbers[float32](a.upper, 0, a.channelBytes), numbers[float32](a.lower, 0, a.channelBytes)
	var sums [36]float32
	side, window, patch := m.side(), m.window(), m.patch()
	a.peak = 0
	for i := range m.planes() {
		for c, x := range a.pixel(a.image, i%patch, i/patch) {
			x = float32(math.Abs(float64(x)))
			a.peak = max(a.peak, x*upper[c])
			sums[i] += x * lower[c]
		}
	}
	for i := range side * side {
		a.windows[i] = 0
		for tap := range m.taps() {
			a.windows[i] += sums[(i/side+tap/window)*patch+i%side+tap%window]
		}
	}
}

func outputPortable(a *patchArgs, m gemm.Matrix[float32]) {
	var x [36]float32
	for c := range a.channelBytes / 4 {
		for i := range m.Cols * m.Cols {
			x[i] = *float32At(a.planes, i*a.planeStep+4*c)
		}
		sandwich(&x, m)
		for i, y := range x[:m.Rows*m.Rows] {
			pixel := a.pixel(a.image, i/m.Rows, i%m.Rows)
			if pixel == nil {
				continue
			}
			y += *float32At(a.bias, 4*c)
			if a.residual != nil {
				y += a.pixel(a.residual, i/m.Rows, i%m.Rows)[c]
			}
			if a.clamp != 0 {
				y = vec.Clamp(y, a.lo, a.hi)
			}
			pixel[c] = y
		}
	}
}

func gatherPortable(a *gatherArgs, steps int) {
	for p := range a.pixels {
		y := numbers[float32](a.y, p*a.yStep, a.channelBytes)
		for c, v := range numbers[float32](a.x, p*a.xStep, a.channelBytes) {
			if steps&gatherMean != 0 {
				v -= *float32At(a.mean, 4*c)
			}
			if steps&gatherScale != 0 {
				v = float32(v * *float32At(a.scale, 4*c))
			}
			if steps&gatherShift != 0 {
				v += *float32At(a.shift, 4*c)
			}
			if v = float32(vec.Clamp(v, a.lo, a.hi) * a.share); steps&gatherAdd != 0 {
				v += y[c]
			}
			y[c] = v
		}
	}
}
