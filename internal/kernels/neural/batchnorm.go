package neural

import (
	"math"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/norm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, version := range []string{"", "V2", "V3"} {
		op.Define("FusedBatchNorm"+version, op.Def{
			Shape: batchNormShape, Widen: op.Halves,
			Kernel: func(n *op.Node) (op.Kernel, error) { return parseBatchNorm(n).forward, nil },
			Grad:   func(g *op.Backward) { batchNormGradient(g, "FusedBatchNormGrad"+version) },
		})
		op.Define("FusedBatchNormGrad"+version, op.Def{
			Shape: batchNormGradShape, Widen: op.Halves,
			Kernel: func(n *op.Node) (op.Kernel, error) { return parseBatchNorm(n).backward, nil },
			Saves:  op.SavesInputs, Grad: batchNormSecondGradient,
		})
	}
}

type batchNorm struct {
	epsilon, factor         float32
	training, channelsFirst bool
}

func parseBatchNorm(n *op.Node) batchNorm {
	return batchNorm{
		n.Float("epsilon"), n.Float("exponential_avg_factor"),
		n.Bool("is_training"), strings.HasPrefix(n.Str("data_format"), "NC"),
	}
}

// channels checks that x is a batch of images and the given inputs have a value for each of its channels, and returns
// their number.
func (b batchNorm) channels(s *op.Infer, x op.Shape, vectors ...int) int {
	channels := op.Unknown
	switch rank := x.Rank(); {
	case !x.Ranked:
	case rank != 4 && rank != 5:
		op.Failf("x must have rank 4 or 5, but has shape %s", x)
	case b.channelsFirst:
		channels = x.Dims[1]
	default:
		channels = x.Dims[rank-1]
	}
	for _, i := range vectors {
		n := s.WithRank(i, 1)[0]
		if !op.CompatibleDims(n, channels) {
			op.Failf("%s has %d values for %d channels", s.InputName(i), n, channels)
		}
		channels = max(channels, n)
	}
	return channels
}

func batchNormShape(s *op.Infer) error {
	b, vectors := parseBatchNorm(s.Node), []int{1, 2, 3, 4}
	if b.training && b.factor == 1 { // The old moments are not read, and usually empty.
		s.WithRank(3, 1)
		s.WithRank(4, 1)
		vectors = vectors[:2]
	}
	perChannel := op.Dims(b.channels(s, s.Input(0), vectors...))
	s.SetShape(0, s.Input(0))
	for i := 1; i < 5; i++ {
		s.SetShape(i, perChannel)
	}
	if s.NumOutputs() > 5 {
		s.Set(5)
	}
	return nil
}

func batchNormGradShape(s *op.Infer) error {
	x := s.SameShape(0, 1)
	channels := parseBatchNorm(s.Node).channels(s, x, 2, 3, 4)
	s.SetShape(0, x)
	s.Set(1, channels)
	s.Set(2, channels)
	s.Set(3, 0)
	s.Set(4, 0)
	return nil
}

func float32s(t dense.Tensor) []float32 { return dense.Data[float32](t) }

func (b batchNorm) layout(x dense.Tensor) layout {
	if !b.channelsFirst {
		return layout{channels: x.Dim(-1)}
	}
	return layout{x.Dim(0), x.Dim(1), x.Len() > x.Dim(0)*x.Dim(1)}
}

// inverseDeviation returns 1/sqrt(variance+epsilon).
func (b batchNorm) inverseDeviation(c *op.Call, variance []float32) []float32 {
	r := op.Scratch[float32](c, len(variance))
	vec.AddScalar(r, variance, b.epsilon)
	vmath.Rsqrt.Narrow(r, r)
	return r
}

// forward keeps the mean and the biased variance that it normalized by in the first two reserve spaces.
func (b batchNorm) forward(c *op.Call) error {
	if len(c.Out) > 5 {
		c.ZeroOutput(5)
	}
	if c.In[0].Len() == 0 {
		c.Output(0)
		for i := 1; i < 5; i++ {
			moments := float32s(c.ZeroOutput(i))
			vec.AddScalar(moments, moments, float32(math.NaN()))
		}
		return nil
	}
	l := b.layout(c.In[0])
	x := l.input(c, 0)
	if b.training {
		n, mean, variance := float64(x.Len()/l.channels), float32s(c.Output(3)), float32s(c.Output(4))
		norm.Moments(c.Stop(), mean, variance, float32s(x))
		b.average(float32s(c.Output(1)), c.In[3], mean, 1)
		b.average(float32s(c.Output(2)), c.In[4], variance, float32(n/max(n-1, 1)))
	} else {
		for i := range 4 {
			c.SetOutput(1+i, c.In[3+i%2])
		}
	}
	scale := b.inverseDeviation(c, float32s(c.Out[4]))
	vec.Mul(scale, scale, float32s(c.In[1]))
	y := l.overwrite(c, 0, x)
	norm.Apply(c.Stop(), float32s(y), float32s(x), float32s(c.Out[3]), scale, float32s(c.In[2]))
	l.finish(c, y)
	return nil
}

// average sets dst to the running average of a moment, given its value in this batch and a correction of its bias.
func (b batchNorm) average(dst []float32, old dense.Tensor, batch []float32, correction float32) {
	vec.MulScalar(dst, batch, b.factor*correction)
	if b.factor != 1 {
		vec.Axpy(dst, float32s(old), 1-b.factor)
	}
}

func (b batchNorm) backward(c *op.Call) error {
	dScale, dOffset := float32s(c.ZeroOutput(1)), float32s(c.ZeroOutput(2))
	c.Output(3)
	c.Output(4)
	if c.In[0].Len() == 0 {
		c.Output(0)
		return nil
	}
	l := b.layout(c.In[0])
	dy, x, mean := l.input(c, 0), float32s(l.input(c, 1)), float32s(c.In[3])
	r := b.inverseDeviation(c, float32s(c.In[4]))
	norm.GradientSums(c.Stop(), dOffset, dScale, x, float32s(dy), mean)
	vec.Mul(dScale, dScale, r)

	gain, shift, dx := op.Scratch[float32](c, l.channels), op.Scratch[float32](c, l.channels), l.overwrite(c, 0, dy)
	vec.Mul(gain, r, float32s(c.In[2]))
	if b.training {
		// dx = gain * (dy - mean(dy) - (x-mean)*r*mean(dy*(x-mean)*r))
		n := float32(len(x) / l.channels)
		for ch, g := range gain {
			shift[ch], r[ch] = -g*dOffset[ch]/n, -g*r[ch]*dScale[ch]/n
		}
		norm.ApplyGradient(c.Stop(), float32s(dx), x, float32s(dy), mean, r, shift, gain)
	} else {
		clear(shift)
		norm.Apply(c.Stop(), float32s(dx), float32s(dy), shift, gain, shift)
	}
	l.finish(c, dx)
	return nil
}

func batchNormGradient(g *op.Backward, name string) {
	inputs := append([]op.Value{g.Upstream(0), g.Input(0), g.Input(1)}, g.Outputs[3:]...)
	if !g.Bool("is_training") {
		inputs[3], inputs[4] = g.Input(3), g.Input(4)
	}
	for i, d := range g.Ops(name, g.Only("epsilon", "data_format", "is_training"), inputs...)[:3] {
		g.Set(i, d)
	}
}

// batchNormSecondGradient differentiates the gradient op. In training it takes the moments from x rather than from the
// reserve spaces, since they depend on x too.
func batchNormSecondGradient(g *op.Backward) {
	b, rank := parseBatchNorm(g.Node), g.Input(1).Shape().Rank()
	if rank == op.Unknown {
		rank = len(g.Str("data_format"))
	}
	axes, column := []int{0, 1, 2, 3}[:rank-1], []int{-1}
	if b.channelsFirst {
		axes, column = []int{0, 2, 3, 4}[:rank-1], []int{-1, 1, 1, 1}[:rank-1]
	}
	single := func(v op.Value) op.Value { return g.Cast(v, dense.Float32) }
	perChannel := func(v op.Value) op.Value { return g.Op("Reshape", v, g.Int32s(column...)) }
	mean := func(v op.Value) op.Value { return perChannel(g.Op("Mean", v, g.Int32s(axes...))) }

	dy, x, scale := single(g.Input(0)), single(g.Input(1)), perChannel(g.Input(2))
	u, uScale, uOffset := single(g.Upstream(0)), perChannel(g.Upstream(1)), perChannel(g.Upstream(2))
	var centered, variance op.Value
	if b.training {
		centered = g.Sub(x, mean(x))
		variance = mean(g.Op("Square", centered))
	} else {
		centered, variance = g.Sub(x, perChannel(g.Input(3))), perChannel(g.Input(4))
	}
	r := g.Op("Rsqrt", g.Add(variance, g.Number(float64(b.epsilon), variance)))
	normal, gain := g.Mul(centered, r), g.Mul(scale, r)
	// The Jacobian of normal by x is r times project, which is symmetric.
	project := func(v op.Value) op.Value {
		if !b.training {
			return v
		}
		return g.Sub(g.Sub(v, mean(v)), g.Mul(normal, mean(g.Mul(v, normal))))
	}
	product, dNormal := g.Mul(u, project(dy)), g.Mul(uScale, dy)
	if b.training {
		both := g.Add(g.Mul(u, mean(g.Mul(dy, normal))), g.Mul(dy, mean(g.Mul(u, normal))))
		dNormal = g.Sub(project(g.Sub(dNormal, g.Mul(gain, both))), g.Mul(normal, g.Mul(gain, mean(product))))
	}
	dtype := g.Type("T")
	g.Set(0, g.Cast(g.Add(g.Mul(gain, project(u)), g.Add(g.Mul(uScale, normal), uOffset)), dtype))
	g.Set(1, g.Cast(g.Mul(r, dNormal), dtype))
	g.Set(2, g.Op("Sum", g.Mul(r, product), g.Int32s(axes...)))
}
