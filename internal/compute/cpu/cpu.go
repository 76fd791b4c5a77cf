// Package cpu is the one table of the processor features that kernels need. Every set of kernels says which of them it
// needs, and [Runnable] picks the sets that this processor can run. GODEBUG=cpu.NAME=off hides a feature.
package cpu

import (
	"cmp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/cpu"
)

// Features is a set of extensions of the instruction set. Portable kernels need the empty one.
type Features uint32

// The features, which combine with |.
const (
	AVX2   Features = 1 << iota // with FMA and F16C
	AVX512                      // F, CD, BW, DQ and VL, with BMI2 for masks
	NEON
	VBMI // AVX-512's permutations of bytes
	BF16 // of AVX-512
)

var (
	hasAVX2   = cpu.X86.HasAVX2 && cpu.X86.HasFMA && cpu.X86.HasF16C
	hasAVX512 = hasAVX2 && cpu.X86.HasAVX512F && cpu.X86.HasAVX512CD && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ &&
		cpu.X86.HasAVX512VL && cpu.X86.HasBMI2
)

// table has a row for each feature, in the order of their bits.
var table = [...]struct {
	name    string
	present bool
}{
	{"avx2", hasAVX2},
	{"avx512", hasAVX512},
	{"neon", runtime.GOARCH == "arm64"}, // Go requires it
	{"vbmi", hasAVX512 && cpu.X86.HasAVX512VBMI},
	{"bf16", cpu.X86.HasAVX512BF16},
}

// Present reports whether this processor has all of f.
func (f Features) Present() bool {
	for i, row := range table {
		if f&(1<<i) != 0 && !row.present {
			return false
		}
	}
	return true
}

func (f Features) String() string {
	var names []string
	for i, row := range table {
		if f&(1<<i) != 0 {
			names = append(names, row.name)
		}
	}
	return cmp.Or(strings.Join(names, "+"), "portable")
}

// Runnable returns those sets of kernels that this processor can run, in their order. A set embeds the [Features] that
// it needs.
func Runnable[Set interface{ Present() bool }](sets []Set) []Set {
	return slices.DeleteFunc(slices.Clone(sets), func(s Set) bool { return !s.Present() })
}
