//go:build !purego

package vec

import "golang.org/x/sys/cpu"

// The sets of kernels that this processor runs, here and in packages gemm and conv.
var (
	HasAVX2   = cpu.X86.HasAVX2 && cpu.X86.HasFMA
	HasAVX512 = HasAVX2 && cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasBMI2
)

// runnable lists the implementations that this processor runs, best first.
func runnable() []*kernels {
	switch {
	case HasAVX512:
		return []*kernels{&avx512, &avx2, &portable}
	case HasAVX2:
		return []*kernels{&avx2, &portable}
	}
	return []*kernels{&portable}
}
