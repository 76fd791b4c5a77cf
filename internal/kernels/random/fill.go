package random

import (
	"math"
	"math/bits"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/op"
)

// The samplers in this file have no parameters, and make a fixed number of outputs from each group of blocks: four,
// or two if they are 64 bits wide.

func init() {
	defineFill(uniform, dense.DType.IsFloat,
		"RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2", "StatefulUniform")
	defineFill(normal, dense.DType.IsFloat, "RandomStandardNormal", "StatelessRandomNormal", "StatelessRandomNormalV2",
		"StatefulStandardNormal", "StatefulStandardNormalV2")
	defineFill(truncated, dense.DType.IsFloat,
		"TruncatedNormal", "StatelessTruncatedNormal", "StatelessTruncatedNormalV2", "StatefulTruncatedNormal")
	defineFill(fullInts, isWideInteger, "StatelessRandomUniformFullInt", "StatelessRandomUniformFullIntV2",
		"StatefulUniformFullInt", "NonDeterministicInts")
	defineFill(boundedInts, isWideInteger,
		"RandomUniformInt", "StatelessRandomUniformInt", "StatelessRandomUniformIntV2", "StatefulUniformInt")
}

func isWideInteger(d dense.DType) bool { return d.IsInteger() && d.Size() >= 4 }

func defineFill(fill func(c *op.Call, p philox, out dense.Tensor) error, takes func(dense.DType) bool,
	names ...string) {
	kernel := func(n *op.Node) (op.Kernel, error) {
		if !takes(n.OutTypes[0]) {
			return nil, n.NoKernel("dtype")
		}
		return sampling(func(c *op.Call, from source) error {
			out := c.Output(0)
			return fill(c, from(c, out.Len()*perOutput), out)
		})(n)
	}
	for _, name := range names {
		define(name, requestedShape, kernel)
	}
}

// batchGroups is the most groups that are made at once.
const batchGroups = 512

// A batch is the room for some groups, each of which has the size of a block.
type batch struct {
	values, bits, more [batchGroups]vmath.Block
	offsets            [batchGroups]uint64
	short              [batchGroups]shortfall
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// view returns the memory of some blocks as elements of another type.
func view[T any](blocks []vmath.Block) []T {
	perBlock := int(unsafe.Sizeof(blocks[0]) / unsafe.Sizeof(*new(T)))
	return unsafe.Slice((*T)(unsafe.Pointer(&blocks[0])), len(blocks)*perBlock)
}

// inGroups fills out in parallel, batch by batch. body sets the groups of dst, given the generator at their start. A
// group takes the given number of blocks. The halves are made as float32, and then rounded.
func inGroups(c *op.Call, p philox, out dense.Tensor, blocks int, body func(b *batch, p philox, dst []vmath.Block)) {
	made := out.DType()
	if made.IsHalf() {
		made = dense.Float32
	}
	group := len(vmath.Block{}) * 4 / made.Size()
	c.For((out.Len()+group-1)/group, 4*batchGroups, func(lo, hi int) {
		b := batches.Get().(*batch)
		for ; lo < hi; lo += batchGroups {
			groups, at := min(batchGroups, hi-lo), unsafe.Add(out.Pointer(), lo*group*out.DType().Size())
			from, n := p.Skipped(uint64(lo*blocks)), min(groups*group, out.Len()-lo*group)
			if made == out.DType() && n == groups*group {
				body(b, from, unsafe.Slice((*vmath.Block)(at), groups))
			} else {
				body(b, from, b.values[:groups])
				dense.ConvertAt(at, unsafe.Pointer(&b.values), out.DType(), made, n)
			}
		}
		batches.Put(b)
	})
}

// next returns the first n blocks of a stream.
func (b *batch) next(p philox, n int) []vmath.Block {
	p.Fill(view[uint32](b.bits[:n]))
	return b.bits[:n]
}

func fullInts(c *op.Call, p philox, out dense.Tensor) error {
	inGroups(c, p, out, 1, func(_ *batch, p philox, dst []vmath.Block) { p.Fill(view[uint32](dst)) })
	return nil
}

func boundedInts(c *op.Call, p philox, out dense.Tensor) error {
	low, high := c.In[len(c.In)-2], c.In[len(c.In)-1]
	if low.Rank() != 0 || high.Rank() != 0 {
		return status.Invalidf("minval and maxval must be scalars, but are %s and %s", low.Type(), high.Type())
	}
	from, to := low.Int(0), high.Int(0)
	ordered := from < to
	if out.DType() == dense.Uint64 {
		ordered = uint64(from) < uint64(to)
	}
	if !ordered && out.Len() > 0 {
		return status.Invalidf("minval must be below maxval, but they are %s and %s", low, high)
	}
	bounds := [2]uint32{uint32(from), uint32(to - from)}
	inGroups(c, p, out, 1, func(b *batch, p philox, dst []vmath.Block) {
		bits := b.next(p, len(dst))
		if out.DType().Size() == 4 {
			vmath.Bounded(view[uint32](dst), view[uint32](bits), nil, &bounds)
			return
		}
		remainders(view[uint64](dst), view[uint64](bits), uint64(from), uint64(to-from))
	})
	return nil
}

// remainders sets dst[i] to from + words[i]%span. It multiplies by the reciprocal, which leaves a quotient at most one
// short.
func remainders(dst, words []uint64, from, span uint64) {
	reciprocal := math.MaxUint64 / span
	for i, w := range words {
		quotient, _ := bits.Mul64(w, reciprocal)
		r := w - quotient*span
		dst[i] = from + min(r, r-span)
	}
}

// units turns each block into a group of uniform numbers.
func units(dtype dense.DType, dst, bits []vmath.Block) {
	switch dtype {
	case dense.Float64:
		vmath.Uniform.Wide(view[float64](dst), view[uint64](bits))
	case dense.Float16:
		vmath.UniformFloat16(view[float32](dst), view[uint32](bits))
	case dense.BFloat16:
		vmath.UniformBFloat16(view[float32](dst), view[uint32](bits))
	default:
		vmath.Uniform.Narrow(view[float32](dst), view[uint32](bits))
	}
}

func uniform(c *op.Call, p philox, out dense.Tensor) error {
	inGroups(c, p, out, 1, func(b *batch, p philox, dst []vmath.Block) { units(out.DType(), dst, b.next(p, len(dst))) })
	return nil
}

// normals turns each block into a group of normal numbers.
func normals(dtype dense.DType, dst, bits []vmath.Block) {
	if dtype == dense.Float64 {
		vmath.Normal.Wide(view[[2]float64](dst), bits)
	} else {
		vmath.Normal.Narrow(view[[2]float32](dst), view[[2]uint32](bits))
	}
}

func normal(c *op.Call, p philox, out dense.Tensor) error {
	inGroups(c, p, out, 1, func(b *batch, p philox, dst []vmath.Block) { normals(out.DType(), dst, b.next(p, len(dst))) })
	return nil
}

func truncated(c *op.Call, p philox, out dense.Tensor) error {
	if out.DType() == dense.Float64 {
		inGroups(c, p, out, 2*perOutput/4, keepWithinTwo[float64])
	} else {
		inGroups(c, p, out, 4*perOutput/4, keepWithinTwo[float32])
	}
	return nil
}

// A shortfall is a group that has only so many of its numbers.
type shortfall struct{ group, kept uint16 }

// keepWithinTwo fills each group from its own blocks, with those of their normal numbers that lie between -2 and 2.
// Each round draws one more block for all the groups that are still short.
func keepWithinTwo[T dense.Float](b *batch, p philox, dst []vmath.Block) {
	dtype, values := dense.DTypeOf[T](), view[T](dst)
	size := len(values) / len(dst)
	spacing := uint64(size * perOutput / 4)
	for i := range dst {
		b.offsets[i] = uint64(i) * spacing
	}
	p.Blocks(b.bits[:len(dst)], b.offsets[:])
	normals(dtype, dst, b.bits[:len(dst)])

	n := 0
	for i := range dst {
		group := values[i*size:][:size]
		b.short[n].group = uint16(i)
		n += 1 - inside(group[0])&inside(group[1])&inside(group[size-2])&inside(group[size-1])
	}
	for i, s := range b.short[:n] {
		group := values[int(s.group)*size:][:size]
		b.short[i].kept = uint16(keepInside(group, 0, group))
	}
	for round := uint64(1); n > 0; round++ {
		short := b.short[:n]
		for i, s := range short {
			b.offsets[i] = uint64(s.group)*spacing + round
		}
		p.Blocks(b.bits[:n], b.offsets[:])
		normals(dtype, b.more[:n], b.bits[:n])
		more := view[T](b.more[:n])
		n = 0
		for i, s := range short {
			kept := keepInside(values[int(s.group)*size:][:size], int(s.kept), more[i*size:][:size])
			if short[n] = (shortfall{s.group, uint16(kept)}); kept < size {
				n++
			}
		}
	}
}

// inside returns 1 if x lies between -2 and 2, and otherwise 0. It has no branch.
func inside[T dense.Float](x T) int {
	if x*x < 4 {
		return 1
	}
	return 0
}

// keepInside adds to a group that has so many numbers, and returns how many it has then.
func keepInside[T dense.Float](group []T, kept int, candidates []T) int {
	var room [8]T
	n := 0
	for _, x := range candidates {
		room[n&7] = x
		n += inside(x)
	}
	for i := kept; i < len(group); i++ {
		group[i] = room[(i-kept)&7]
	}
	return min(kept+n, len(group))
}
