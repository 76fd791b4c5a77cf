package move

import (
	"math/bits"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

//go:generate go -C ../../../tools run ./asmgen/move

// Kernels count in bytes, and trust their operands. Every count is positive.
type (
	// A rowsKernel writes count rows of size > 0 bytes.
	rowsKernel func(dst, src *byte, dstStep, srcStep, count, size int)
	// An indexedKernel copies between count rows and the rows of a table that the indices name. It stops at an index
	// that is not in [0, limit), and returns how many rows are left. It reads ahead more indices than it uses.
	indexedKernel func(rows, table *byte, indices *int64, step, count, size, limit, ahead int) (left int)
	// A bandKernel transposes 16*count bytes from each of as many rows as make band bytes of a column.
	bandKernel func(dst, src *byte, dstStep, srcStep, count int)
	// A pickKernel writes pickSize bytes count times. It reads as many from each source, and each source has a step and
	// a table of maxPickSize bytes. That gives the byte of the source that each byte written is, or else noPick.
	pickKernel func(dst *byte, sources **byte, steps *int, tables *byte, dstStep, count int)
)

const maxPickSize, maxLoads, noPick = 64, 8, 0x80

// kernels is one implementation of the package.
type kernels struct {
	cpu.Features // that it needs
	also         cpu.Features

	copyRows                rowsKernel
	fillRows                [5]rowsKernel // by the logarithm of the size of the one element that a row of src has
	gatherRows, scatterRows indexedKernel

	transposers []transposer // the widest first

	pickSize int                  // or 0, if picking gains nothing
	pick     [maxLoads]pickKernel // by the number of sources, less one
}

type transposer struct {
	band   int
	bySize [5]bandKernel // by the logarithm of the size of an element
}

func (k *kernels) Present() bool { return (k.Features | k.also).Present() }

// runnable lists the implementations that this processor runs, best first.
func runnable() []*kernels { return cpu.Runnable(append(simdKernels, &portable)) }

var active = runnable()[0]

func log2(size int) int { return bits.TrailingZeros(uint(size)) }

// isPowerUpTo reports whether size > 0 is a power of two, of at most limit.
func isPowerUpTo(size, limit int) bool { return size <= limit && size&(size-1) == 0 }

func add(p *byte, offset int) *byte { return (*byte)(unsafe.Add(unsafe.Pointer(p), offset)) }
