package lower

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
)

func init() {
	defineMath(func(c *call) *value {
		x := c.in[0]
		return x.add(c.in[1].spread(x.Dims, c.channelAxis(x.rank())))
	}, nil, "BiasAdd", "BiasAddV1")
	defineMath(func(c *call) *value {
		dy := c.in[0]
		return dy.sum(except(dy.rank(), c.channelAxis(dy.rank()))...)
	}, nil, "BiasAddGrad")
	defineAll(rule{lower: batchNorm, widened: true}, "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
	defineAll(rule{lower: batchNormGrad, widened: true},
		"FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
	define(resizeBilinear, []int{1}, "ResizeBilinear")
	define(resizeBilinearGrad, nil, "ResizeBilinearGrad")
	define(func(c *call) *value {
		x := c.in[0]
		return x.take(1, nearest(c, x.Dims[1], c.dims()[1])).take(2, nearest(c, x.Dims[2], c.dims()[2]))
	}, []int{1}, "ResizeNearestNeighbor")
	defineMath(func(c *call) *value {
		dy := c.in[0]
		for _, axis := range []int{1, 2} {
			dy = sendBack(dy, axis, c.dims()[axis], nearest(c, c.dims()[axis], dy.Dims[axis]))
		}
		return dy
	}, []int{1}, "ResizeNearestNeighborGrad")
}

// channelwise returns the axes of x other than its channels, and what spreads a value for each channel over x.
func channelwise(c *call, x *value) (others []int, spread func(*value) *value) {
	axis := c.channelAxis(x.rank())
	return except(x.rank(), axis), func(v *value) *value { return v.spread(x.Dims, axis) }
}

// batchNorm keeps the mean and the biased variance that it normalized by in the first two reserve spaces.
func batchNorm(c *call) []*value {
	x, scale, offset, mean, variance := c.in[0], c.in[1], c.in[2], c.in[3], c.in[4]
	others, spread := channelwise(c, x)
	runningMean, runningVariance := mean, variance
	if c.n.Bool("is_training") || isEmpty(x) {
		average := func(old, batch *value) *value {
			if factor := c.n.Float("exponential_avg_factor"); factor != 1 {
				return batch.mul(factor).add(old.mul(1 - factor))
			}
			return batch
		}
		n := float64(dense.Count(pick(x.Dims, others)))
		mean = x.mean(others...)
		variance = x.sub(spread(mean)).square().mean(others...)
		runningMean, runningVariance = average(runningMean, mean), average(runningVariance, variance.mul(n/max(n-1, 1)))
	}
	y := x.sub(spread(mean)).mul(spread(variance.add(c.n.Float("epsilon")).rsqrt().mul(scale))).add(spread(offset))
	return []*value{y, runningMean, runningVariance, mean, variance, x.operand(0)}[:len(c.out)]
}

func batchNormGrad(c *call) []*value {
	dy, x, scale, mean, variance := c.in[0], c.in[1], c.in[2], c.in[3], c.in[4]
	others, spread := channelwise(c, x)
	r := variance.add(c.n.Float("epsilon")).rsqrt()
	normal := x.sub(spread(mean)).mul(spread(r))
	dScale, dOffset := dy.mul(normal).sum(others...), dy.sum(others...)
	if c.n.Bool("is_training") {
		n := dense.Count(pick(x.Dims, others))
		dy = dy.sub(spread(dOffset.div(n))).sub(normal.mul(spread(dScale.div(n))))
	}
	none := c.constant(dense.New(dense.Float32, 0))
	return []*value{dy.mul(spread(scale.mul(r))), dScale, dOffset, none, none}
}

// centers returns where each of out pixels lies among the in pixels that it is made from. The arithmetic is in
// float32, as on the host.
func centers(c *call, in, out int) []float32 {
	step, offset := float32(in)/float32(out), float32(0)
	if c.n.Bool("align_corners") && in > 1 && out > 1 {
		step = float32(in-1) / float32(out-1)
	}
	if c.n.Bool("half_pixel_centers") {
		offset = 0.5
	}
	return xslices.Map(span(0, out), func(o int) float32 { return (float32(o) + offset) * step })
}

func nearest(c *call, in, out int) *value {
	round := math.Floor
	if c.n.Bool("align_corners") {
		round = math.Round
	}
	return c.ints(xslices.Map(centers(c, in, out), func(x float32) int { return min(int(round(float64(x))), in-1) }))
}

// neighbours returns the two pixels that each of out pixels lies between, and the weight of the second.
func neighbours(c *call, in, out int) (before, after, weight *value) {
	lower, upper, weights := make([]int, out), make([]int, out), centers(c, in, out)
	for o, x := range weights {
		if c.n.Bool("half_pixel_centers") {
			x -= 0.5
		}
		floor := math.Floor(float64(x))
		lower[o], upper[o] = min(max(int(floor), 0), in-1), min(int(math.Ceil(float64(x))), in-1)
		weights[o] = x - float32(floor)
	}
	return c.ints(lower), c.ints(upper), c.constant(dense.Of(weights))
}

func resizeBilinear(c *call) *value {
	x := c.in[0].as(dense.Float32)
	for _, axis := range []int{2, 1} {
		before, after, weight := neighbours(c, x.Dims[axis], c.dims()[axis])
		a := x.take(axis, before)
		x = a.add(x.take(axis, after).sub(a).mul(weight.spread(a.Dims, axis)))
	}
	return x
}

func resizeBilinearGrad(c *call) *value {
	dy := c.in[0]
	for _, axis := range []int{1, 2} {
		size := c.dims()[axis]
		before, after, weight := neighbours(c, size, dy.Dims[axis])
		weight = weight.spread(dy.Dims, axis)
		dy = sendBack(dy.mul(weight.fromOne()), axis, size, before).add(sendBack(dy.mul(weight), axis, size, after))
	}
	return dy
}

// sendBack is the transpose of take from an axis of the given size.
func sendBack(dy *value, axis, size int, indices *value) *value {
	rows := dy.moveAxis(axis, 0)
	return dy.b.full(dy.shaped(with(rows.Dims, 0, size)), 0).scatter(accumulate, indices, rows).moveAxis(0, axis)
}
