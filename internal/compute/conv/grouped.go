package conv

import (
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

// forwardGroups takes each band through all the groups, or through a share of them if there are too few bands for the
// threads.
func (j *joined) forwardGroups() {
	h, threads := &j.Height, team.Size()
	least := 2 * minBandPixels
	if j.Batch > 1 && j.outPixels() < least {
		j.wholeImages()
		return
	}
	if j.filter.method.filterLen(&j.Shape) > cachedFilter {
		least *= 8
	}
	j.unit, j.bands = 1, ints.CeilDiv(h.Out, max(ints.CeilDiv(least, j.Width.Out), h.overlap(), 2*bandCache/(h.Stride*j.rowSize())))
	grain := j.Groups
	for j.Batch*j.bands*j.Groups < 2*threads*grain && grain%2 == 0 && threads > 1 {
		grain /= 2
	}
	groupLoop.Run(j.stop, j.Batch*j.bands*j.Groups, grain, *j)
}

var groupLoop = team.Loop[joined]{Body: func(j *joined, lo, hi int) {
	image, top, rows := j.locate(lo / j.Groups)
	in, out := j.InChannels/j.Groups, j.OutChannels/j.Groups
	from, count := lo%j.Groups, hi-lo
	share := joined{Shape: j.Shape, x: j.x}
	share.InChannels = count * in
	parts := [1]Part{{
		Data: j.x[from*in:], Height: j.Height.In, Width: j.Width.In, Stride: j.InChannels, Channels: count * in, Down: 1, Across: 1,
	}}
	if count < j.Groups {
		share.parts = scratch.OnStack(&parts)[:]
	}
	s := share.unpadded(1, rows)
	x, buffer := scratch.Get[float32](s.inSize())
	defer buffer.Release()
	for row := range s.Height.In {
		share.gather(x[row*share.rowSize():], image, top*j.Height.Stride+row)
	}
	windows, tables := s.windows(4)
	defer tables.release()
	for g := from; g < from+count; g++ {
		first := (image*j.Height.Out + top) * j.Width.Out * j.OutChannels
		p := gemm.Product[float32]{
			C: group(&j.Shape, j.y[first:], s.outPixels(), j.OutChannels, g), A: gemm.RowMajor(x[(g-from)*in:], s.outPixels(), count*in),
			Windows: windows, Packed: &j.filter.parts[g], Epilogue: ofGroup(&j.Epilogue, first, g*out), Serial: true, Stop: j.stop,
		}
		p.A.Cols = j.filterRows()
		p.Run()
	}
}}
