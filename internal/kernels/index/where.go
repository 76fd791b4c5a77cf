package index

import (
	"encoding/binary"
	"math/bits"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

// nonzero returns a bool for each element of x. Converting a complex number would overlook its imaginary part.
func nonzero(c *op.Call, x dense.Tensor) dense.Tensor {
	if !x.DType().IsComplex() {
		return c.Convert(x, dense.Bool)
	}
	mask := c.Temp(dense.Bool, x.Shape()...)
	for i, v := range dense.Data[complex128](c.Convert(x, dense.Complex128)) {
		dense.Data[bool](mask)[i] = v != 0
	}
	return mask
}

// where packs the bools into words, counts the bits of each tile of those, and then lists the bits.
func where(c *op.Call) error {
	const grain = 256
	shape, chosen := c.In[0].Shape(), dense.Data[uint8](nonzero(c, c.In[0]))
	words := op.Scratch[uint64](c, team.Tiles(len(chosen), 64))
	before := op.Scratch[int64](c, team.Tiles(len(words), grain)+1)
	clear(before)
	c.For(len(words), grain, func(lo, hi int) {
		count := 0
		for i := lo; i < hi; i++ {
			words[i] = packBools(chosen[64*i:])
			count += bits.OnesCount64(words[i])
		}
		before[lo/grain+1] = int64(count)
	})
	for i := 1; i < len(before); i++ {
		before[i] += before[i-1]
	}
	if out := dense.Data[int64](c.NewOutput(0, int(before[len(before)-1]), len(shape))); len(out) > 0 {
		c.For(len(words), grain, func(lo, hi int) {
			listBits(out[int(before[lo/grain])*len(shape):], words[lo:hi], 64*lo, shape)
		})
	}
	return nil
}

// packBools returns a bit for each of the first 64 bytes that is not zero.
func packBools(x []byte) (word uint64) {
	const low, gather = 0x7f7f7f7f7f7f7f7f, 0x0002040810204081
	if len(x) < 64 {
		var whole [64]byte
		x = append(whole[:0], x...)[:64]
	}
	for i, all := 0, (*[64]byte)(x); i < 64; i += 8 {
		eight := binary.LittleEndian.Uint64(all[i:])
		word = word>>8 | ((eight&low+low|eight)&^low*gather)&(0xff<<56)
	}
	return word
}

// listBits writes the coordinates of each bit that is set, where the first bit stands for a flat index.
func listBits(out []int64, words []uint64, first int, shape []int) {
	var room [8]int64
	last, rowStart := len(shape)-1, first-shape[len(shape)-1]
	row, width, n := append(room[:0], make([]int64, last)...), shape[last], 0
	for i, word := range words {
		for ; word != 0; word &= word - 1 {
			flat := first + 64*i + bits.TrailingZeros64(word)
			if flat-rowStart >= width {
				rowStart = flat - flat%width
				for axis, rest := last-1, flat/width; axis >= 0; axis-- {
					row[axis], rest = int64(rest%shape[axis]), rest/shape[axis]
				}
			}
			for _, coordinate := range row {
				out[n] = coordinate
				n++
			}
			out[n] = int64(flat - rowStart)
			n++
		}
	}
}
