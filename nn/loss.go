package nn

import (
	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
)

// CrossEntropy returns the mean loss of logits of shape [..., classes]. The labels are either integer classes of shape
// [...], or probabilities with the shape of the logits. For the loss of each row, see ops.CrossEntropy.
func CrossEntropy(s *runnel.Scope, logits, labels *runnel.Tensor) *runnel.Tensor {
	switch {
	case logits.Shape().Rank() == 2:
	case labels.DType().IsInteger():
		logits, labels = rows(s, logits), ops.Reshape(s, labels, -1)
	default:
		logits, labels = rows(s, logits), rows(s, labels)
	}
	return ops.Mean(s, ops.CrossEntropy(s, logits, labels))
}

// rows merges all axes of x but the last.
func rows(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
	width := ops.Gather(s, ops.Shape(s, x), ops.Sub(s, raw.Rank(s, x), 1), 0)
	return raw.Reshape(s, x, ops.Stack(s, 0, runnel.Scalar[int32](-1), width))
}

// BinaryCrossEntropy returns the mean loss of logits against probabilities of the same shape.
func BinaryCrossEntropy(s *runnel.Scope, logits, labels *runnel.Tensor) *runnel.Tensor {
	return ops.Mean(s, ops.Sub(s, ops.Softplus(s, logits), ops.Mul(s, logits, alike(logits, labels))))
}

// MeanSquaredError returns the mean square of the differences between two tensors of one shape.
func MeanSquaredError(s *runnel.Scope, predicted, target *runnel.Tensor) *runnel.Tensor {
	return ops.Mean(s, ops.SquaredDifference(s, predicted, alike(predicted, target)))
}

// MeanAbsoluteError returns the mean magnitude of the differences between two tensors of one shape.
func MeanAbsoluteError(s *runnel.Scope, predicted, target *runnel.Tensor) *runnel.Tensor {
	return ops.Mean(s, ops.Abs(s, ops.Sub(s, predicted, alike(predicted, target))))
}

// Huber is half of [MeanSquaredError] for differences up to delta, and grows linearly beyond.
func Huber(s *runnel.Scope, predicted, target *runnel.Tensor, delta float64) *runnel.Tensor {
	size := ops.Abs(s, ops.Sub(s, predicted, alike(predicted, target)))
	near := ops.Minimum(s, size, delta)
	return ops.Mean(s, ops.Mul(s, near, ops.Sub(s, size, ops.Mul(s, near, 0.5))))
}

// alike returns target if it has the shape of predicted. Broadcasting [n,1] against [n] would quietly pair every
// prediction with every target.
func alike(predicted, target *runnel.Tensor) *runnel.Tensor {
	a, b := predicted.Shape(), target.Shape()
	if a != nil && b != nil && !op.Dims(a...).Compatible(op.Dims(b...)) {
		return invalid("predictions have the shape %s, but their targets %s", a, b)
	}
	return target
}
