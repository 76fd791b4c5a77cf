//go:build !purego

package vec

import "golang.org/x/sys/cpu"

// Supported returns those of a package's two sets of kernels that this processor runs, best first.
func Supported[Set any](avx512, avx2 *Set) []*Set {
	switch x := &cpu.X86; {
	case !x.HasAVX2 || !x.HasFMA:
		return nil
	case x.HasAVX512F && x.HasAVX512DQ && x.HasBMI2:
		return []*Set{avx512, avx2}
	}
	return []*Set{avx2}
}

// runnable lists the implementations that this processor runs, best first.
func runnable() []*kernels { return append(Supported(&avx512, &avx2), &portable) }
