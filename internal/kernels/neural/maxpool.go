package neural

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// wide is a type that the ordered dtypes are widened to.
type wide interface {
	float32 | float64 | int64 | uint64
}

// lowest returns the least finite value of T.
func lowest[T dense.Real]() T {
	floor := -math.MaxFloat64
	switch dtype := dense.DTypeOf[T](); {
	case dtype == dense.Float32:
		floor = -math.MaxFloat32
	case dtype.IsUnsigned():
		floor = 0
	case dtype.IsInteger():
		floor = -math.Ldexp(1, 8*dtype.Size()-1)
	}
	return T(floor)
}

// maxPool passes over NaN and gives at least the lowest finite value, as TensorFlow does.
func maxPool[T wide](c *op.Call, g geometry) error {
	maxPoolInto(dense.Data[T](c.Output(0)), dense.Data[T](c.In[0]), &g)
	return nil
}

func maxPoolInto[T wide](y, x []T, g *geometry) {
	floor, channels := lowest[T](), g.channels
	g.each(func(out int, taps []int) {
		for ch := range channels {
			top := floor
			for _, tap := range taps {
				if v := x[tap+ch]; v > top {
					top = v
				}
			}
			y[out+ch] = top
		}
	})
}

// poolArgs is the operands of the vectorized poolings: x and dx are shaped like the image, and y like the result.
type poolArgs struct {
	geometry
	x, dx, y []float32
}

func maxPool32(c *op.Call, g geometry) error {
	if !g.vectorizes() {
		return maxPool[float32](c, g)
	}
	a := poolArgs{geometry: g, x: float32s(c.In[0]), y: float32s(c.Output(0))}
	maxPoolLoop.Run(g.stop, g.images*g.height.out, team.Grain(g.rowCost()), a)
	return nil
}

var maxPoolLoop = team.Loop[poolArgs]{Body: func(a *poolArgs, lo, hi int) {
	size, meter := a.width.out*a.channels, a.stop.Meter()
	for row := lo; row < hi; row++ {
		y := a.y[row*size:][:size]
		start, w := a.rowWindow(row)
		for o := range a.width.out {
			left, right := a.width.span(o)
			w.Cols = right - left
			meter.Add(w.Rows * w.Cols * a.channels)
			vec.MaxWindow(y[o*a.channels:][:a.channels], a.x[start+left*a.channels:], w)
		}
		if finite := vec.Min(y) >= -math.MaxFloat32; !finite { // The vector kernel keeps NaN and -Inf.
			strip := geometry{1, flatAxis, axis{w.Rows, 1, w.Rows, 1, 0}, a.width, a.channels, a.stop}
			maxPoolInto(y, a.x[start:], &strip)
		}
	}
}}

// argmax returns the first tap with the greatest value in a channel. A NaN wins only if it comes first.
func argmax[T wide](x []T, taps []int, channel int) int {
	best := taps[0] + channel
	for _, tap := range taps[1:] {
		if x[tap+channel] > x[best] {
			best = tap + channel
		}
	}
	return best
}

func maxPoolGrad[T wide](c *op.Call, g geometry) error {
	x, dy, dx := dense.Data[T](c.In[0]), dense.Data[T](c.In[2]), dense.Data[T](c.ZeroOutput(0))
	if channels := g.channels; len(x) > 0 {
		g.each(func(out int, taps []int) {
			for ch := range channels {
				dx[argmax(x, taps, ch)] += dy[out+ch]
			}
		})
	}
	return nil
}

func maxPoolGrad32(c *op.Call, g geometry) error {
	if !g.vectorizes() {
		return maxPoolGrad[float32](c, g)
	}
	a := poolArgs{g, float32s(c.In[0]), float32s(c.Output(0)), float32s(c.In[2])}
	maxPoolGradLoop.Run(g.stop, g.images, team.Grain(g.height.out*g.rowCost()), a)
	return nil
}

var maxPoolGradLoop = team.Loop[poolArgs]{Body: func(a *poolArgs, lo, hi int) {
	a.backward(lo, hi, func(a *poolArgs, at int, dy []float32, w vec.Window) {
		vec.MaxWindowGrad(a.dx[at:], a.x[at:], dy, w)
	})
}}

// maxPool3DGrad follows TensorFlow's CPU, which gives the whole gradient to every input that is near the maximum.
func maxPool3DGrad(c *op.Call, g geometry) error {
	const near = 1e-5
	x, y, dy := float32s(c.In[0]), float32s(c.In[1]), float32s(c.In[2])
	dx := float32s(c.ZeroOutput(0))
	g.each(func(out int, taps []int) {
		for _, tap := range taps {
			for ch := range g.channels {
				if d := x[tap+ch] - y[out+ch]; -near < d && d < near {
					dx[tap+ch] += dy[out+ch]
				}
			}
		}
	})
	return nil
}

func maxPoolGradGrad[T wide](c *op.Call, g geometry) error {
	x, y, ddx := dense.Data[T](c.In[0]), dense.Data[T](c.In[1]), dense.Data[T](c.In[2])
	ddy := dense.Data[T](c.ZeroOutput(0))
	g.each(func(out int, taps []int) {
		for ch := range g.channels {
			for _, tap := range taps {
				if x[tap+ch] == y[out+ch] {
					ddy[out+ch] = ddx[tap+ch]
					break
				}
			}
		}
	})
	return nil
}

func maxPoolWithArgmax[T wide](c *op.Call, g geometry) error {
	x, y, indices := dense.Data[T](c.In[0]), dense.Data[T](c.Output(0)), dense.Data[int64](c.Output(1))
	period := g.inSize()
	if c.Node.Bool("include_batch_in_index") {
		period = len(x)
	}
	g.each(func(out int, taps []int) {
		for ch := range g.channels {
			best := argmax(x, taps, ch)
			y[out+ch], indices[out+ch] = x[best], int64(best%period)
		}
	})
	return nil
}

// flatArgmax returns the op's argmax input as indices into the whole batch, each within its own image.
func flatArgmax(c *op.Call, g *geometry) ([]int, error) {
	indices, size, withBatch := c.In[2].Ints(), g.inSize(), c.Node.Bool("include_batch_in_index")
	for i, index := range indices {
		start := i / g.outSize() * size
		if !withBatch {
			indices[i] += start
		}
		if indices[i] < start || indices[i] >= start+size {
			return nil, status.Invalidf("argmax %d is %d, which is outside its image of %d elements", i, index, size)
		}
	}
	return indices, nil
}

func scatterArgmax[T wide](c *op.Call, g geometry) error {
	indices, err := flatArgmax(c, &g)
	dy, dx := dense.Data[T](c.In[1]), dense.Data[T](c.ZeroOutput(0))
	for i, index := range indices {
		dx[index] += dy[i]
	}
	return err
}

func gatherArgmax(c *op.Call, g geometry) error {
	indices, err := flatArgmax(c, &g)
	ddy := c.Output(0)
	for i, index := range indices {
		dense.Copy(ddy, i, c.In[1], index, 1)
	}
	return err
}
