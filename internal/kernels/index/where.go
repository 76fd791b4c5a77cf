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
	shape, chosen := c.In[0].Shape(), dense.Data[uint8](nonzero(c, c.In[0]))
	n := team.Tiles(len(chosen), 64)
	room := op.Scratch[uint64](c, n+team.Tiles(n, whereGrain)+1)
	j := whereJob{chosen: chosen, shape: shape, words: room[:n], before: room[n:]}
	clear(j.before)
	packLoop.Run(c.Stop(), n, whereGrain, j)
	for i := 1; i < len(j.before); i++ {
		j.before[i] += j.before[i-1]
	}
	if j.out = dense.Data[int64](c.NewOutput(0, int(j.before[len(j.before)-1]), len(shape))); len(j.out) > 0 {
		listLoop.Run(c.Stop(), n, whereGrain, j)
	}
	return nil
}

const whereGrain = 256

type whereJob struct {
	chosen        []uint8
	shape         []int
	words, before []uint64 // before counts the bits before each tile
	out           []int64
}

var (
	packLoop = team.Loop[whereJob]{Body: func(j *whereJob, lo, hi int) {
		count := 0
		for i := lo; i < hi; i++ {
			j.words[i] = packBools(j.chosen[64*i:])
			count += bits.OnesCount64(j.words[i])
		}
		j.before[lo/whereGrain+1] = uint64(count)
	}}
	listLoop = team.Loop[whereJob]{Body: func(j *whereJob, lo, hi int) {
		listBits(j.out[int(j.before[lo/whereGrain])*len(j.shape):], j.words[lo:hi], 64*lo, j.shape)
	}}
)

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
