package pool

import "github.com/runnel-ml/runnel/internal/compute/cpu"

// A kind says what a kernel does, as its twin in portable.go shows.
type kind int

const (
	kindMax kind = iota
	kindDilate
	kindMean
	kindSpread
	kindRoute
	kindRouteNear
	kindPick
	kindArgmax
	kindDilateArgmax
	kinds
)

// kernels are those for one element type. Where one is nil, its twin serves.
type kernels [kinds]func(*runArgs)

// slides are the sliding kernels for float32, by kind and by the height of the window. Where one is nil, windows are
// taken one by one.
type slides [kindMean + 1][maxSlide + 1]func(*runArgs)

// A kernelSet holds the kernels of one instruction set.
type kernelSet struct {
	cpu.Features // that it needs

	float32s, float64s                kernels
	float16s, bfloat16s               kernels
	int8s, int16s, int32s, int64s     kernels
	uint8s, uint16s, uint32s, uint64s kernels
	slides                            slides
}

// kernelSets lists what this processor can run, best first, and active is the set in use.
var (
	kernelSets = cpu.Runnable(append(simdKernels, &kernelSet{float32s: twins[float32]()}))
	active     = kernelSets[0]
)

func kernelsOf[T Number](s *kernelSet) *kernels {
	switch any(T(0)).(type) {
	case float32:
		return &s.float32s
	case float64:
		return &s.float64s
	case int8:
		return &s.int8s
	case int16:
		return &s.int16s
	case int32:
		return &s.int32s
	case int64:
		return &s.int64s
	case uint8:
		return &s.uint8s
	case uint16:
		return &s.uint16s
	case uint32:
		return &s.uint32s
	}
	return &s.uint64s
}

func kernelOf[T Number](k kind) func(*runArgs) {
	if kernel := kernelsOf[T](active)[k]; kernel != nil {
		return kernel
	}
	return twins[T]()[k]
}
