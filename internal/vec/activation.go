package vec

import (
	"fmt"
	"math"
)

// Kind is the function that an Activation computes.
type Kind uint8

// The kinds of activation. All of them keep a NaN.
const (
	KindNone      Kind = iota // x
	KindClamp                 // min(max(x, Alpha), Beta): ReLU is 0 to +Inf, ReLU6 is 0 to 6
	KindLeakyRelu             // x if x > 0, else Alpha*x
	KindElu                   // x if x > 0, else exp(x)-1
	KindSigmoid               // 1/(1+exp(-x))
	KindTanh                  // tanh(x)
	KindSwish                 // x*sigmoid(x)
	KindHardSwish             // x*min(max(x+3, 0), 6)/6
	KindGelu                  // x*(1+erf(x/sqrt(2)))/2
	KindGeluTanh              // x*(1+tanh(sqrt(2/pi)*(x+0.044715*x^3)))/2
)

var kindNames = [...]string{
	"", "clamp", "leaky_relu", "elu", "sigmoid", "tanh", "swish", "hard_swish", "gelu", "gelu_tanh",
}

// String returns the name that ParseActivation takes.
func (k Kind) String() string { return kindNames[k] }

// Activation is an element-wise function that follows a layer. The zero value is the identity.
type Activation struct {
	Kind        Kind
	Alpha, Beta float32
}

// ParseActivation returns the activation called name: "", "clamp", "leaky_relu", "elu", "sigmoid", "tanh", "swish",
// "hard_swish", "gelu" or "gelu_tanh".
func ParseActivation(name string, alpha, beta float32) (Activation, error) {
	for k, known := range kindNames {
		if name == known {
			return Activation{Kind(k), alpha, beta}, nil
		}
	}
	return Activation{}, fmt.Errorf("unknown activation %q; want one of %q", name, kindNames)
}

// Apply sets dst[i] to the activation of src[i]. dst may be src.
func (a Activation) Apply(dst, src []float32) {
	for i, v := range src[:len(dst)] {
		x := float64(v)
		switch a.Kind {
		case KindClamp:
			x = float64(min(max(v, a.Alpha), a.Beta))
		case KindLeakyRelu:
			if x <= 0 {
				x *= float64(a.Alpha)
			}
		case KindElu:
			if x < 0 {
				x = math.Expm1(x)
			}
		case KindSigmoid:
			x = 1 / (1 + math.Exp(-x))
		case KindTanh:
			x = math.Tanh(x)
		case KindSwish:
			x /= 1 + math.Exp(-x)
		case KindHardSwish:
			x *= min(max(x+3, 0), 6) / 6
		case KindGelu:
			x *= math.Erfc(-x/math.Sqrt2) / 2
		case KindGeluTanh:
			x *= (1 + math.Tanh(math.Sqrt2/math.SqrtPi*(x+0.044715*x*x*x))) / 2
		}
		dst[i] = float32(x)
	}
}

// ApplyRows applies the activation in place to rows runs of cols elements that start stride elements apart.
func (a Activation) ApplyRows(x []float32, rows, cols, stride int) {
	for r := range rows {
		row := x[r*stride:][:cols]
		a.Apply(row, row)
	}
}
