package conv

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

//go:generate go -C ../../../tools run ./asmgen/convgrad

// gradientKernels are those of one instruction set that only gradients use.
type gradientKernels struct {
	cpu.Features
	float32s, float64s tapKernels
	vector             int                           // float32s in one, which divides sparseUnit
	sparse             [maxVectors]func(*sparseArgs) // by their vectors, less 1
}

// tapKernels are those of one element type. The arrays go by the number of taps, less 1.
type tapKernels struct {
	add     func(*tapArgs)          // x += dy
	collect [maxTaps]func(*tapArgs) // w += x*dy
	scatter [maxTaps]func(*tapArgs) // x += w*dy

	// square is collect for maxTaps rows of maxTaps taps. It needs as many pixels, and an xStep that equals tapStep.
	square func(*tapArgs)
}

// gradientKernelSets lists what this processor can run, best first, and gradients is the set in use.
var (
	gradientKernelSets = cpu.Runnable(append(gradientSets, portableGradientKernels(sparseUnit)))
	gradients          = gradientKernelSets[0]
)

func tapKernelsOf[T Number]() *tapKernels {
	switch any(T(0)).(type) {
	case float32:
		return &gradients.float32s
	case float64:
		return &gradients.float64s
	}
	return new(portableTapKernels[T]())
}

func portableGradientKernels(vector int) *gradientKernels {
	k := &gradientKernels{float32s: portableTapKernels[float32](), float64s: portableTapKernels[float64](), vector: vector}
	for i := range k.sparse {
		k.sparse[i] = func(a *sparseArgs) { sparsePortable(a, (i+1)*vector) }
	}
	return k
}

func portableTapKernels[T Number]() (k tapKernels) {
	each := func(taps int, f func(x, dy, w []T)) func(*tapArgs) {
		return func(a *tapArgs) {
			size := a.channels * dense.SizeOf[T]()
			for i := range a.rows * a.pixels {
				row, p := i/a.pixels, i%a.pixels
				for t := range taps {
					var w []T
					if a.w != nil {
						w = numbers[T](a.w, t*a.dyStep, size)
					}
					x := numbers[T](a.x, row*a.xRowStep+p*a.xStep+t*a.tapStep, size)
					f(x, numbers[T](a.dy, row*a.dyRowStep+p*a.dyStep, size), w)
				}
			}
		}
	}
	k.add = each(1, func(x, dy, _ []T) { gemm.Add(x, dy) })
	for i := range maxTaps {
		k.collect[i] = each(i+1, func(x, dy, w []T) { addProducts(w, x, dy) })
		k.scatter[i] = each(i+1, addProducts[T])
	}
	collect := k.collect[maxTaps-1]
	k.square = func(a *tapArgs) {
		for r := range maxTaps {
			row := *a
			row.x, row.w = unsafe.Add(a.x, r*a.tapRowStep), unsafe.Add(a.w, r*a.wRowStep)
			collect(&row)
		}
	}
	return k
}

func addProducts[T Number](sums, a, b []T) {
	for i := range sums {
		sums[i] += a[i] * b[i]
	}
}

func sparsePortable(a *sparseArgs, width int) {
	done := 0
	for _, row := range unsafe.Slice(a.rows, a.rowCount) {
		sums := numbers[float32](a.dst, row.offset, 4*width)
		for _, term := range unsafe.Slice(a.terms, done+row.terms)[done:] {
			for i, v := range numbers[float32](a.src, term.offset, 4*width) {
				sums[i] += term.value * v
			}
		}
		done += row.terms
	}
}
