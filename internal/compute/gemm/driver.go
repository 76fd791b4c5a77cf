package gemm

import (
	"fmt"

	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

// A driver computes the products of operands of type T, summed in S. It cuts them into tiles and packs their operands,
// and leaves the arithmetic to the best of its sets of kernels.
type driver[T, S Number] struct {
	*kernelSet
	runnable []*kernelSet // best first

	planLoop              team.Loop[plan[T, S]]
	dotLoop               team.Loop[plan[T, S]]
	packLoop, compactLoop team.Loop[packing[T]]
}

var float32s = newDriver[float32, float32](append(simdKernels, portableKernels[float32]())...)

// drivers is the table of kernels: a row for each pair of types, with its sets from the best to the portable one.
var drivers = []any{
	float32s,
	newDriver[float64, float64](portableKernels[float64]()),
	newDriver[int64, int64](portableKernels[int64]()),
	newDriver[complex128, complex128](portableKernels[complex128]()),
}

func newDriver[T, S Number](sets ...*kernelSet) *driver[T, S] {
	d := &driver[T, S]{runnable: cpu.Runnable(sets)}
	d.kernelSet = d.runnable[0]
	d.planLoop.Body, d.dotLoop.Body = (*plan[T, S]).tasks, (*plan[T, S]).dotTasks
	d.packLoop.Body, d.compactLoop.Body = (*packing[T]).columns, (*packing[T]).rows
	return d
}

func driverOf[T, S Number]() *driver[T, S] {
	for _, row := range drivers {
		if d, ok := row.(*driver[T, S]); ok {
			return d
		}
	}
	panic(fmt.Sprintf("gemm: no kernels sum products of %T in %T", T(0), S(0)))
}
