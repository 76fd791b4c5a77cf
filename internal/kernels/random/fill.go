package random

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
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

// inGroups calls body in parallel on stretches of out, each of whole groups but for the last, with the generator at the
// start of the stretch. A group takes the given number of blocks. The halves are made as float32, and then rounded.
func inGroups(c *op.Call, p philox, out dense.Tensor, blocks int, body func(p philox, part dense.Tensor)) {
	wide, group := out, 4
	if out.DType().IsHalf() {
		wide = c.Temp(dense.Float32, out.Len())
	} else if out.DType().Size() == 8 {
		group = 2
	}
	c.For((out.Len()+group-1)/group, team.Grain(32), func(lo, hi int) {
		body(p.skipped(uint64(lo*blocks)), wide.Slice(lo*group, []int{min(hi*group, wide.Len()) - lo*group}))
	})
	if out.DType().IsHalf() {
		dense.Convert(out, wide)
	}
}

// fillBits sets the elements of part, of 32 or 64 bits, to raw words.
func fillBits(p philox, part dense.Tensor) {
	p.fill(dense.Data[uint32](part.Bitcast(dense.Uint32, []int{len(part.Bytes()) / 4})))
}

func fullInts(c *op.Call, p philox, out dense.Tensor) error {
	inGroups(c, p, out, 1, fillBits)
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
	inGroups(c, p, out, 1, func(p philox, part dense.Tensor) {
		if fillBits(p, part); part.DType().Size() == 4 {
			wrap(dense.Data[uint32](part), uint32(from), uint32(to))
		} else {
			wrap(dense.Data[uint64](part), uint64(from), uint64(to))
		}
	})
	return nil
}

func wrap[T uint32 | uint64](words []T, from, to T) {
	for i, w := range words {
		words[i] = from + w%(to-from)
	}
}

// missingBits returns how much shorter a half's fraction is than float32's.
func missingBits(dtype dense.DType) int {
	switch dtype {
	case dense.Float16:
		return 23 - 10
	case dense.BFloat16:
		return 23 - 7
	}
	return 0
}

func uniform(c *op.Call, p philox, out dense.Tensor) error {
	shift := missingBits(out.DType())
	inGroups(c, p, out, 1, func(p philox, part dense.Tensor) {
		if fillBits(p, part); part.DType() == dense.Float64 {
			x := dense.Data[float64](part)
			for i, w := range dense.Data[uint64](part) {
				x[i] = unit64(uint32(w), uint32(w>>32))
			}
			return
		}
		x := dense.Data[float32](part)
		for i, w := range dense.Data[uint32](part) {
			x[i] = unit32(w << shift)
		}
	})
	return nil
}

func normal(c *op.Call, p philox, out dense.Tensor) error {
	return normalWithin(c, p, out, math.Inf(1), 1)
}

func truncated(c *op.Call, p philox, out dense.Tensor) error {
	return normalWithin(c, p, out, 2, perOutput*4/max(4, out.DType().Size()))
}

func normalWithin(c *op.Call, p philox, out dense.Tensor, bound float64, blocks int) error {
	inGroups(c, p, out, blocks, func(p philox, part dense.Tensor) {
		if part.DType() == dense.Float64 {
			keepWithin(p, dense.Data[float64](part), 2, blocks, bound, func(s *stream) (x, y float64) {
				return normals64(s.next())
			})
			return
		}
		keepWithin(p, dense.Data[float32](part), 4, blocks, float32(bound), func(s *stream) (x, y float32) {
			return normals32(s.word(), s.word())
		})
	})
	return nil
}

// keepWithin fills each group of dst from its own blocks, with those numbers of pair that lie in (-bound, bound).
func keepWithin[T dense.Float](p philox, dst []T, group, blocks int, bound T, pair func(*stream) (x, y T)) {
	s := new(stream)
	for i := 0; i < len(dst); p = p.skipped(uint64(blocks)) {
		s.philox, s.left = p, 0
		for end := min(i+group, len(dst)); i < end; {
			x, y := pair(s)
			for _, v := range [2]T{x, y} {
				if i < end && -bound < v && v < bound {
					dst[i] = v
					i++
				}
			}
		}
	}
}
