package vec

// Kind is the function that an Activation computes.
type Kind uint8

// The kinds of activation. All of them keep a NaN.
const (
	KindNone              Kind = iota // x
	KindClamp                         // min(max(x, Alpha), Beta): ReLU is 0 to +Inf, ReLU6 is 0 to 6
	KindLeakyRelu                     // x if x > 0, else Alpha*x
	KindElu                           // x if x > 0, else exp(x)-1
	KindSigmoid                       // 1/(1+exp(-x))
	KindTanh                          // tanh(x)
	KindSwish                         // x*sigmoid(x)
	KindHardSwish                     // x*(min(max(x+3, 0), 6)*(1/6))
	KindHardSwishQuotient             // x*min(max(x+3, 0), 6)/6, which overflows sooner
	KindGelu                          // x*(1+erf(x/sqrt(2)))/2
	KindGeluTanh                      // x*(1+tanh(sqrt(2/pi)*(x+0.044715*x^3)))/2
)

var kindNames = [...]string{
	"", "clamp", "leaky_relu", "elu", "sigmoid", "tanh", "swish", "hard_swish", "hard_swish_quotient", "gelu",
	"gelu_tanh",
}

func (k Kind) String() string { return kindNames[k] }

// Activation is an element-wise function that follows a layer. The zero value is the identity.
type Activation struct {
	Kind        Kind
	Alpha, Beta float32
}

// Apply sets dst[i] to the activation of x[i]. Sigmoid and tanh are as exact as the functions of those names. For the
// other smooth kinds the error is at most 6e-7*max(1, |x|).
func (a Activation) Apply(dst, x []float32) {
	if a.Kind != KindNone {
		active.activations[a.Kind].run(dst, x, a.Alpha, a.Beta)
	} else if len(dst) > 0 && &dst[0] != &x[0] {
		copy(dst, head(x, len(dst)))
	}
}

// ApplyRows applies the activation in place to rows runs of cols elements that start stride elements apart.
func (a Activation) ApplyRows(x []float32, rows, cols, stride int) {
	switch {
	case a.Kind == KindNone || rows <= 0 || cols <= 0:
	case stride == cols || rows == 1:
		a.Apply(head(x, rows*cols), x)
	case rows*cols > maxCall:
		a.ApplyRows(x, rows/2, cols, stride)
		a.ApplyRows(x[rows/2*stride:], rows-rows/2, cols, stride)
	default:
		checkGrid(x, cols, rows, stride, 1, 0)
		active.activations[a.Kind](x, x, rows, cols, stride, a.Alpha, a.Beta)
	}
}
