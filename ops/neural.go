package ops

import (
	"math"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/ops/raw"
)

var (
	opSoftmax    = eager.Op{Name: "Softmax"}
	opLogSoftmax = eager.Op{Name: "LogSoftmax"}
	opBiasAdd    = eager.Op{Name: "BiasAdd"}
	opSwish      = eager.Op{Name: "_Activation", Attrs: op.Attrs{"activation": vec.Activation{Kind: vec.KindSwish}}}
	opGelu       = eager.Op{Name: "_Activation", Attrs: op.Attrs{"activation": vec.Activation{Kind: vec.KindGelu}}}

	// Its key is the slope's bits, which tell the two zeros apart.
	leakyRelus = eager.Variants[uint32]{Name: "LeakyRelu", Attrs: func(bits uint32) op.Attrs {
		return op.Attrs{"alpha": math.Float32frombits(bits)}
	}}
)

// LeakyRelu returns x where it is positive, and slope * x elsewhere.
func LeakyRelu[A Operand](s *runnel.Scope, x A, slope float32) *runnel.Tensor {
	return unary(s, leakyRelus.Of(math.Float32bits(slope)), x)
}

// Swish returns x * sigmoid(x), which is also called SiLU.
func Swish[A Operand](s *runnel.Scope, x A) *runnel.Tensor {
	t := tensorOf(s, x)
	if fusable(s, t) {
		return issue(s, &opSwish, t)
	}
	return Mul(s, t, Sigmoid(s, t))
}

// Gelu returns x times the normal distribution function of x, exactly rather than by tanh.
func Gelu[A Operand](s *runnel.Scope, x A) *runnel.Tensor {
	t := tensorOf(s, x)
	if fusable(s, t) {
		return issue(s, &opGelu, t)
	}
	return Mul(s, Mul(s, 0.5, t), Add(s, 1, Erf(s, Div(s, t, math.Sqrt2))))
}

// fusable reports whether a function of x can be one op in place of its parts.
func fusable(s *runnel.Scope, x *runnel.Tensor) bool {
	return x.DType() == runnel.Float32 && (*eager.Scope)(s).Immediate((*tensor.Handle)(x))
}

// Softmax returns exp(x), scaled to sum to one along the last axis.
func Softmax[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opSoftmax, x) }

// LogSoftmax returns the logarithm of [Softmax], without overflow.
func LogSoftmax[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opLogSoftmax, x) }

// BiasAdd adds a vector along the last axis of x.
func BiasAdd[A, B Operand](s *runnel.Scope, x A, bias B) *runnel.Tensor {
	return binary(s, &opBiasAdd, x, bias)
}

// CrossEntropy returns the loss of each row of logits, which has the shape [batch, classes]. The labels are either an
// integer class for each row, or probabilities with the shape of the logits.
func CrossEntropy(s *runnel.Scope, logits, labels *runnel.Tensor) *runnel.Tensor {
	both := raw.SoftmaxCrossEntropyWithLogits
	if labels.DType().IsInteger() {
		both = raw.SparseSoftmaxCrossEntropyWithLogits
	}
	loss, _ := both(s, logits, labels)
	return loss
}
