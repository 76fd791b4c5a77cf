package conv

import (
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

// forwardGroups takes each band through all the groups. A group's channels are gathered by themselves, so that a row
// of its window is one run.
func (j *joined) forwardGroups() {
	h, threads := &j.Height, team.Size()
	least := 2 * minBandPixels
	if j.filter.method.filterLen(&j.Shape) > cachedFilter {
		least *= 8
	}
	j.unit, j.bands = 1, ints.CeilDiv(h.Out, max(ints.CeilDiv(least, j.Width.Out), 2*bandCache/(h.Stride*j.rowSize())))
	grain := j.Groups
	for j.Batch*j.bands*j.Groups < 2*threads*grain && grain%2 == 0 && threads > 1 {
		grain /= 2
	}
	groupLoop.Run(j.stop, j.Batch*j.bands*j.Groups, grain, *j)
}

var groupLoop = team.Loop[joined]{Body: func(j *joined, lo, hi int) {
	image, top, rows := j.locate(lo / j.Groups)
	in, out := j.InChannels/j.Groups, j.OutChannels/j.Groups
	one := joined{Shape: j.Shape}
	one.InChannels, one.OutChannels, one.Groups = in, out, 1
	s := one.unpadded(1, rows)
	x, buffer := scratch.Get[float32](s.inSize())
	defer buffer.Release()
	windows, tables := s.windows(4)
	defer tables.release()
	for g := lo % j.Groups; g <= (hi-1)%j.Groups; g++ {
		parts := [1]Part{{
			Data: j.x[g*in:], Height: j.Height.In, Width: j.Width.In, Stride: j.InChannels, Channels: in, Down: 1, Across: 1,
		}}
		one.parts = scratch.OnStack(&parts)[:]
		for row := range s.Height.In {
			one.gather(x[row*one.rowSize():], image, top*j.Height.Stride+row)
		}
		first := (image*j.Height.Out + top) * j.Width.Out * j.OutChannels
		p := gemm.Product[float32]{
			C: group(&j.Shape, j.y[first:], s.outPixels(), j.OutChannels, g), A: gemm.RowMajor(x, s.outPixels(), s.filterRows()),
			Windows: windows, Packed: &j.filter.parts[g], Epilogue: ofGroup(&j.Epilogue, first, g*out), Serial: true, Stop: j.stop,
		}
		p.Run()
	}
}}
