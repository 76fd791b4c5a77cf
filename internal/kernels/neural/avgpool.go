package neural

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// avgPool does not count the padding.
func avgPool[T dense.Float](c *op.Call, g geometry) error {
	x, y, channels := dense.Data[T](c.In[0]), dense.Data[T](c.Output(0)), g.channels
	g.each(func(out int, taps []int) {
		for ch := range channels {
			var sum T
			for _, tap := range taps {
				sum += x[tap+ch]
			}
			y[out+ch] = sum / T(len(taps))
		}
	})
	return nil
}

func avgPoolGrad[T dense.Float](c *op.Call, g geometry) error {
	dy, dx, channels := dense.Data[T](c.In[1]), dense.Data[T](c.ZeroOutput(0)), g.channels
	g.each(func(out int, taps []int) {
		for ch := range channels {
			share := dy[out+ch] / T(len(taps))
			for _, tap := range taps {
				dx[tap+ch] += share
			}
		}
	})
	return nil
}

func avgPool32(c *op.Call, g geometry) error {
	if !g.vectorizes() {
		return avgPool[float32](c, g)
	}
	a := poolArgs{geometry: g, x: float32s(c.In[0]), y: float32s(c.Output(0))}
	avgPoolLoop.Run(g.stop, g.images*g.height.out, team.Grain(g.rowCost()), a)
	return nil
}

var avgPoolLoop = team.Loop[poolArgs]{Body: func(a *poolArgs, lo, hi int) {
	meter := a.stop.Meter()
	for row := lo; row < hi; row++ {
		start, w := a.rowWindow(row)
		for o := range a.width.out {
			left, right := a.width.span(o)
			w.Cols = right - left
			meter.Add(w.Rows * w.Cols * a.channels)
			y := a.y[(row*a.width.out+o)*a.channels:][:a.channels]
			vec.SumWindow(y, a.x[start+left*a.channels:], w, 1/float32(w.Rows*w.Cols))
		}
	}
}}

func avgPoolGrad32(c *op.Call, g geometry) error {
	if !g.vectorizes() {
		return avgPoolGrad[float32](c, g)
	}
	a := poolArgs{geometry: g, dx: float32s(c.Output(0)), y: float32s(c.In[1])}
	avgPoolGradLoop.Run(g.stop, g.images, team.Grain(g.height.out*g.rowCost()), a)
	return nil
}

var avgPoolGradLoop = team.Loop[poolArgs]{Body: func(a *poolArgs, lo, hi int) {
	a.backward(lo, hi, func(a *poolArgs, at int, dy []float32, w vec.Window) {
		share := 1 / float32(w.Rows*w.Cols)
		for r := range w.Rows {
			for c := range w.Cols {
				vec.Axpy(a.dx[at+r*w.RowStride+c*w.ColStride:][:len(dy)], dy, share)
			}
		}
	})
}}

// backward sets dx for images [lo, hi) to the sum of what spread adds for each output pixel, given the offset of the
// pixel's window. Rows are cleared just before their first use, so that they are still in the cache.
func (a *poolArgs) backward(lo, hi int, spread func(a *poolArgs, at int, dy []float32, w vec.Window)) {
	cleared, meter := lo*a.inSize(), a.stop.Meter()
	for row := lo * a.height.out; row < hi*a.height.out; row++ {
		start, w := a.rowWindow(row)
		end := start + w.Rows*w.RowStride
		clear(a.dx[cleared:end])
		cleared = end
		for o := range a.width.out {
			left, right := a.width.span(o)
			w.Cols = right - left
			meter.Add(w.Rows * w.Cols * a.channels)
			spread(a, start+left*a.channels, a.y[(row*a.width.out+o)*a.channels:][:a.channels], w)
		}
	}
	clear(a.dx[cleared : hi*a.inSize()])
}
