package gemm

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

// A driver computes the products of real numbers of type T. It cuts them into tiles and packs their operands,
// and leaves the arithmetic to the best of its sets of kernels.
type driver[T Number] struct {
	*kernelSet
	runnable []*kernelSet // best first

	planLoop              team.Loop[plan[T]]
	dotLoop               team.Loop[plan[T]]
	narrowLoop            team.Loop[narrowProduct[T]]
	packLoop, compactLoop team.Loop[packing[T]]
}

var (
	float32s = newDriver[float32]()
	float64s = newDriver[float64]()
	int32s   = newDriver[int32]()
	int64s   = newDriver[int64]()
)

// setsFor returns the sets of assembly kernels for operands of type E that this processor can run, best first.
func setsFor[E any]() []*kernelSet {
	return slices.DeleteFunc(cpu.Runnable(simdKernels), func(s *kernelSet) bool {
		_, ok := s.element.(E)
		return !ok
	})
}

func newDriver[T Number]() *driver[T] {
	return driverWith[T](append(setsFor[T](), portableKernels[T]()))
}

// driverWith returns nil if there are no kernels.
func driverWith[T Number](runnable []*kernelSet) *driver[T] {
	if len(runnable) == 0 {
		return nil
	}
	d := &driver[T]{runnable: runnable}
	d.narrowLoop.Body = (*narrowProduct[T]).rows
	d.kernelSet = d.runnable[0]
	d.planLoop.Body, d.dotLoop.Body = (*plan[T]).tasks, (*plan[T]).dotTasks
	d.packLoop.Body, d.compactLoop.Body = (*packing[T]).columns, (*packing[T]).rows
	return d
}

// driverOf returns nil for complex numbers.
func driverOf[T Number]() *driver[T] {
	var d any
	switch any(T(0)).(type) {
	case float32:
		d = float32s
	case float64:
		d = float64s
	case int32:
		d = int32s
	case int64:
		d = int64s
	}
	own, _ := d.(*driver[T])
	return own
}
