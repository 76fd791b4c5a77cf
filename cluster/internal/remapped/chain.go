package remapped

import (
	"math"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// chain applies the steps that a fused op lists. Each takes the result so far, and as many more inputs as it needs.
func (b *body) chain(x edge, steps ...string) edge {
	for _, step := range steps {
		x = b.step(x, step)
	}
	return x
}

func (b *body) step(x edge, name string) edge {
	times := func(x edge, by float64) edge { return b.Op("Mul", x, b.number(by)) }
	plus := func(x edge, term float64) edge { return b.Op("AddV2", x, b.number(term)) }
	switch name {
	case "BiasAdd": // which may have been an addition of a bias with more axes
		format := op.Attrs{"data_format": "NHWC"}
		if strings.HasPrefix(b.Str("data_format"), "NC") {
			format["data_format"] = "NCHW"
		}
		return b.OpWith(name, format, x, b.Reshape(b.next(), -1))
	case "FusedBatchNorm":
		return b.inheriting("FusedBatchNormV3", op.Attrs{"is_training": false},
			x, b.next(), b.next(), b.next(), b.next()).Out(0)
	case "Add":
		return b.Op("AddV2", x, b.next())
	case "Mul":
		return b.Op("Mul", x, b.next())
	case "LeakyRelu":
		return b.OpWith(name, op.Attrs{"alpha": b.Float("leakyrelu_alpha")}, x)
	case "_MklSwish":
		return b.Op("Mul", x, b.Op("Sigmoid", x))
	case "_FusedHardSwish":
		return b.Op("Mul", x, times(b.Op("Relu6", plus(x, 3)), 1./6))
	case "Mish":
		return b.Op("Mul", x, b.Op("Tanh", b.Op("Softplus", x)))
	case "GeluExact":
		return b.Op("Mul", times(x, 0.5), plus(b.Op("Erf", times(x, 1/math.Sqrt2)), 1))
	case "GeluApproximate":
		cubic := b.Op("AddV2", x, times(b.Op("Mul", b.Op("Square", x), x), 0.044715))
		return b.Op("Mul", times(x, 0.5), plus(b.Op("Tanh", times(cubic, math.Sqrt2/math.SqrtPi)), 1))
	}
	sig, err := op.SignatureOf(name)
	if b.Fail(err); err == nil && (len(sig.Outputs) != 1 || sig.Outputs[0].IsList() || sig.Effect() != op.NoEffect) {
		b.Fail(status.Invalidf("%s cannot be fused", name))
	}
	return b.Op(name, x)
}
