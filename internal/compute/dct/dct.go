// Package dct has the arithmetic of JPEG, to the bit as libjpeg-turbo does it: the discrete cosine transforms of blocks,
// the resampling of chroma, and the conversions of colours.
package dct

import (
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

//go:generate go -C ../../../tools run ./asmgen/dct

// A kernelSet holds the kernels of one instruction set. They take whole steps, and leave the rest to Go.
type kernelSet struct {
	cpu.Features     // that it needs
	lanes        int // of 16 bits; 0 if there are no kernels

	fastInverse, inverse, forward        func(*blockArgs)
	enlarge, double, halve, toRGB, weigh func(*rowArgs)
}

// kernelSets lists what this processor can run, best first, and kernels is the set in use.
var (
	kernelSets = cpu.Runnable(append(simdKernels, &kernelSet{}))
	kernels    = kernelSets[0]
)

// cover calls run for whole steps, of which the last may overlap the one before it, and reports whether they covered n.
func cover(n, step int, run func(at, count int)) bool {
	if step == 0 || n < step {
		return false
	}
	if run(0, n/step); n%step != 0 {
		run(n-step, 1)
	}
	return true
}

// first returns the address of x, which must have n elements or more.
func first[T any](x []T, n int) unsafe.Pointer {
	_ = x[n-1]
	return unsafe.Pointer(unsafe.SliceData(x))
}

// Block is 8 by 8 coefficients in row-major order.
type Block [64]int16

// negated returns the negated matrix of a transform.
func negated(transform func(*line)) (matrix Block) {
	for column := range 8 {
		var v line
		v[column] = 1
		transform(&v)
		for row, entry := range v {
			matrix[8*row+column] = int16(-entry)
		}
	}
	return matrix
}

// matrices holds the inverse transforms by their size, and the forward one at 0.
var matrices = sync.OnceValue(func() *[9]Block {
	return &[9]Block{0: negated(forwardLine), 2: negated(quarterLine), 4: negated(halfLine), 8: negated(accurateLine)}
})

// rounding returns the arguments of an accurate transform that drops so many bits in each pass.
func rounding(matrix *Block, first, second int32) blockArgs {
	return blockArgs{
		matrix: unsafe.Pointer(matrix), drops: [2]int32{first, second}, biases: [2]int32{1 << (first - 1), 1 << (second - 1)},
	}
}

// run calls a kernel, and returns how many steps it left undone.
func (a blockArgs) run(kernel func(*blockArgs), blocks []Block, samples []byte, stride, count int) int {
	n := count * kernels.lanes / 8
	a.blocks, a.samples, a.stride, a.count = first(blocks, n), first(samples, 7*stride+8*n), stride, count
	kernel(scratch.OnStack(&a))
	return a.count
}

// Inverse turns quantized blocks into samples.
type Inverse struct {
	quant Block
	size  int
	fast  bool
}

// NewInverse returns the transform that gives size by size samples, where size is 1, 2, 4 or 8. The last has a less
// accurate variant.
func NewInverse(quant *[64]int32, size int, accurate bool) *Inverse {
	if size == 8 && !accurate {
		return &Inverse{fastScales(quant), size, true}
	}
	t := &Inverse{size: size}
	for i, q := range quant {
		t.quant[i] = int16(q)
	}
	return t
}

// Row writes blocks side by side.
func (t *Inverse) Row(dst []byte, stride int, blocks []Block) {
	if t.size > 1 && cover(len(blocks), kernels.lanes/8, func(at, count int) {
		t.steps(dst[at*t.size:], stride, blocks[at:], count)
	}) {
		return
	}
	t.rowPortable(dst, stride, blocks)
}

func (t *Inverse) rowPortable(dst []byte, stride int, blocks []Block) {
	for i := range blocks {
		if t.fast {
			fastInverseBlock(dst[8*i:], stride, &blocks[i], &t.quant)
		} else {
			inverseBlock(dst[t.size*i:], stride, &blocks[i], &t.quant, t.size)
		}
	}
}

func (t *Inverse) steps(dst []byte, stride int, blocks []Block, count int) {
	if t.fast {
		blockArgs{quant: unsafe.Pointer(&t.quant)}.run(kernels.fastInverse, blocks, dst, stride, count)
		return
	}
	const most = 32 // blocks at a time
	var squares [64 * most]byte
	step, sumBits := kernels.lanes/8, [...]int32{2: 2, 4: 1, 8: 0}[t.size]
	args := rounding(&matrices()[t.size], accurateBits-extraBits+sumBits, accurateBits+extraBits+3+sumBits)
	args.quant, args.biases[1] = unsafe.Pointer(&t.quant), args.biases[1]+128<<args.drops[1]
	for at := 0; at < count*step; {
		steps, out := min(count-at/step, most/step), dst[at*t.size:]
		var undone int
		if t.size == 8 {
			undone = args.run(kernels.inverse, blocks[at:], out, stride, steps)
		} else {
			room := scratch.OnStack(&squares)[:]
			undone = args.run(kernels.inverse, blocks[at:], room, 8*most, steps)
			for y := range t.size {
				corners(out[y*stride:][:(steps-undone)*step*t.size], room[y*8*most:], t.size)
			}
		}
		if at += (steps - undone) * step; undone > 0 {
			t.rowPortable(dst[at*t.size:], stride, blocks[at:at+step])
			at += step
		}
	}
}

// corners fills dst with the first 2 or 4 of each 8 samples.
func corners(dst, samples []byte, size int) {
	if size == 4 {
		for i := range len(dst) / 4 {
			*(*[4]byte)(dst[4*i:]) = [4]byte(samples[8*i:])
		}
		return
	}
	for i := range len(dst) / 2 {
		*(*[2]byte)(dst[2*i:]) = [2]byte(samples[8*i:])
	}
}

// Forward turns samples into quantized blocks.
type Forward struct {
	quant       *[64]int32
	reciprocals [64]float32
}

// NewForward returns the transform for a table whose entries are from 1 to 255.
func NewForward(quant *[64]int32) *Forward {
	t := &Forward{quant: quant}
	for i, q := range quant {
		t.reciprocals[i] = (1 + 0x1p-20) / float32(8*q) // so that halves, and nothing less, round away from zero
	}
	return t
}

// Row fills blocks from squares of samples that lie side by side.
func (t *Forward) Row(blocks []Block, samples []byte, stride int) {
	args := rounding(&matrices()[0], accurateBits-extraBits, accurateBits+extraBits)
	args.quant = unsafe.Pointer(&t.reciprocals)
	if cover(len(blocks), kernels.lanes/8, func(at, count int) {
		args.run(kernels.forward, blocks[at:], samples[8*at:], stride, count)
	}) {
		return
	}
	for i := range blocks {
		forwardBlock(&blocks[i], samples[8*i:], stride, t.quant)
	}
}
