package nn

import (
	"cmp"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
)

// LayerNorm gives each vector along the last axis a mean of 0 and a variance of 1, then scales and shifts it.
type LayerNorm struct {
	Gamma, Beta *runnel.Variable // [width]
	Epsilon     float64          // added to the variance; 0.001 at first
}

// NewLayerNorm returns a layer for vectors of the given width.
func NewLayerNorm(p *Params, width int) *LayerNorm {
	return &LayerNorm{p.New("gamma", Fill(1), width), p.New("beta", Fill(0), width), 1e-3}
}

// Call normalizes x, of shape [..., width].
func (l *LayerNorm) Call(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
	centred := ops.Sub(s, x, ops.Mean(s, x, ops.Along(-1), ops.KeepDims()))
	variance := ops.Mean(s, ops.Square(s, centred), ops.Along(-1), ops.KeepDims())
	normal := ops.Mul(s, centred, ops.Rsqrt(s, ops.Add(s, variance, l.Epsilon)))
	return ops.Add(s, ops.Mul(s, normal, l.Gamma), l.Beta)
}

// BatchNorm gives each channel a mean of 0 and a variance of 1 over the batch, then scales and shifts it.
type BatchNorm struct {
	Gamma, Beta    *runnel.Variable // [channels]
	Mean, Variance *runnel.Variable // moving averages; that of the variance is unbiased
	Momentum       float64          // the share of each average that a step keeps; 0.99 at first
	Epsilon        float64          // added to the variance; 0.001 at first
}

// NewBatchNorm returns a layer for so many channels.
func NewBatchNorm(p *Params, channels int) *BatchNorm {
	return &BatchNorm{
		Gamma: p.New("gamma", Fill(1), channels), Beta: p.New("beta", Fill(0), channels),
		Mean: p.NewState("moving_mean", Fill(0), channels), Variance: p.NewState("moving_variance", Fill(1), channels),
		Momentum: 0.99, Epsilon: 1e-3,
	}
}

// Call normalizes x, of shape [..., channels]. In training it uses the batch's statistics and updates the moving
// averages; otherwise it uses those.
func (l *BatchNorm) Call(s *runnel.Scope, x *runnel.Tensor, training bool) *runnel.Tensor {
	if x.Shape().Rank() == 4 {
		return l.pictures(s, x, training)
	}
	flat := ops.ExpandDims(s, ops.ExpandDims(s, rows(s, x), 1), 1)
	return raw.Reshape(s, l.pictures(s, flat, training), ops.Shape(s, x))
}

func (l *BatchNorm) pictures(s *runnel.Scope, x *runnel.Tensor, training bool) *runnel.Tensor {
	still := s.NoGrad()
	y, mean, variance, _, _, _ := raw.FusedBatchNormV3(s, x, l.Gamma.Read(s), l.Beta.Read(s),
		l.Mean.Read(still), l.Variance.Read(still),
		runnel.Attrs{"epsilon": l.Epsilon, "exponential_avg_factor": 1 - l.Momentum, "is_training": training})
	if training {
		if err := cmp.Or(l.Mean.Assign(still, mean), l.Variance.Assign(still, variance)); err != nil {
			return runnel.Poison(err)
		}
	}
	return y
}
