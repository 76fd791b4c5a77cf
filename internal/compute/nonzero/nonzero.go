// Package nonzero holds the kernels with which package gemm skips the zeros of a left operand.
//
// A term that is not skipped costs a load for each multiplication. That gains nothing on NEON, which multiplies faster
// than it loads, so there are kernels for x86 alone.
package nonzero

import (
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

//go:generate go -C ../../../tools run ./asmgen/nonzero

// Kernels are those of one instruction set.
type Kernels struct {
	cpu.Features     // that they need
	columns      int // of a panel
	byPanels     [MaxPanels + 1]func(*Args)
}

// For returns the kernels that need just these features and have panels of so many columns, or nil.
func For(features cpu.Features, columns int) *Kernels {
	for _, k := range simdKernels {
		if k.Features == features && k.columns == columns {
			return k
		}
	}
	return nil
}

// Clamp makes a limit its results to [lo, hi].
func (a *Args) Clamp(lo, hi float32) { a.clamp, a.lo, a.hi = 1, lo, hi }

// Run does what a asks, on so many panels. It checks no bounds.
func (k *Kernels) Run(a *Args, panels int) { k.byPanels[panels](scratch.OnStack(a)) }
