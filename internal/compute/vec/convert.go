package vec

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

// conversionKernels is one instruction set's conversions. Their twins are package dense's own.
type conversionKernels struct {
	cpu.Features
	table conversionTable
}

type conversionTable = dense.Conversions

func init() { useBestConversions() }

func useBestConversions() {
	if sets := cpu.Runnable(conversionSets); len(sets) > 0 {
		dense.UseConversions(&sets[0].table)
	}
}
