package neural

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/norm"
	"github.com/runnel-ml/runnel/internal/op"
)

// These are the batch normalization of graphs from before 2016, such as the first Inception models.
func init() {
	op.Define("BatchNormWithGlobalNormalization", op.Def{
		Shape: globalNormShape, Widen: op.Halves, Saves: op.SavesInputs,
		Kernel: op.ByType("T", op.Kernels{dense.Float32: globalNorm32, dense.Float64: globalNorm64}),
		Grad: func(g *op.Backward) {
			attrs := g.Only("variance_epsilon", "scale_after_normalization")
			for i, d := range g.Ops(g.Node.Op+"Grad", attrs, g.Input(0), g.Input(1), g.Input(2), g.Input(4),
				g.Upstream(0)) {
				g.Set(i, d)
			}
		},
	})
	op.Define("BatchNormWithGlobalNormalizationGrad", op.Def{
		Shape: globalNormShape, Widen: op.Floats, Kernel: op.ByType("T", op.Kernels{dense.Float64: globalNormGrad}),
	})
}

func globalNormShape(s *op.Infer) error {
	x, vectors := op.Dims(s.WithRank(0, 4)...), []int{1, 2, 3, 4}
	if s.NumOutputs() > 1 {
		x, vectors = x.Merge(s.SameShape(0, 4)), vectors[:3]
	}
	channels := batchNorm{}.channels(s, x, vectors...)
	s.SetShape(0, x)
	for i := 1; i < s.NumOutputs(); i++ {
		s.Set(i, channels)
	}
	return nil
}

// globalGains returns 1/sqrt(variance+epsilon) for each channel, and that times gamma if the op scales.
func globalGains[T dense.Float](c *op.Call, gamma dense.Tensor) (r, gain []T) {
	r, gain = op.Scratch[T](c, gamma.Len()), op.Scratch[T](c, gamma.Len())
	epsilon, scales := float64(c.Node.Float("variance_epsilon")), c.Node.Bool("scale_after_normalization")
	for ch, variance := range dense.Data[T](c.In[2]) {
		r[ch] = T(1 / math.Sqrt(float64(variance)+epsilon))
		if gain[ch] = r[ch]; scales {
			gain[ch] *= dense.Data[T](gamma)[ch]
		}
	}
	return r, gain
}

func globalNorm32(c *op.Call) error {
	if c.In[0].Len() == 0 {
		c.Output(0)
		return nil
	}
	_, gain := globalGains[float32](c, c.In[4])
	norm.Apply(c.Stop(), float32s(c.InPlace(0, 0)), float32s(c.In[0]), float32s(c.In[1]), gain, float32s(c.In[3]))
	return nil
}

func float64s(t dense.Tensor) []float64 { return dense.Data[float64](t) }

func globalNorm64(c *op.Call) error {
	_, gain := globalGains[float64](c, c.In[4])
	y, mean, beta := float64s(c.Output(0)), float64s(c.In[1]), float64s(c.In[3])
	for x := float64s(c.In[0]); len(x) > 0; x, y = x[len(gain):], y[len(gain):] {
		for ch, g := range gain {
			y[ch] = (x[ch]-mean[ch])*g + beta[ch]
		}
	}
	return nil
}

func globalNormGrad(c *op.Call) error {
	r, gain := globalGains[float64](c, c.In[3])
	x, mean, dx := float64s(c.In[0]), float64s(c.In[1]), float64s(c.Output(0))
	dMean, dVariance := float64s(c.Output(1)), float64s(c.Output(2))
	dBeta, dGamma := float64s(c.ZeroOutput(3)), float64s(c.ZeroOutput(4))
	for dy := float64s(c.In[4]); len(dy) > 0; x, dx, dy = x[len(gain):], dx[len(gain):], dy[len(gain):] {
		for ch, v := range dy[:len(gain)] {
			dx[ch] = v * gain[ch]
			dBeta[ch] += v
			dGamma[ch] += v * (x[ch] - mean[ch]) * r[ch]
		}
	}
	for ch := range gain {
		dMean[ch], dVariance[ch] = -dBeta[ch]*gain[ch], -dGamma[ch]*gain[ch]*r[ch]/2
	}
	if !c.Node.Bool("scale_after_normalization") {
		clear(dGamma)
	}
	return nil
}
