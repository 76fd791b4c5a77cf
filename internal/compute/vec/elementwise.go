package vec

// Add sets dst[i] to x[i]+y[i].
func Add(dst, x, y []float32) { active.add.run(dst, x, y) }

// AddScalar sets dst[i] to x[i]+s.
func AddScalar(dst, x []float32, s float32) { active.addScalar.run(dst, x, s) }

// Sub sets dst[i] to x[i]-y[i].
func Sub(dst, x, y []float32) { active.sub.run(dst, x, y) }

// SubScalar sets dst[i] to x[i]-s.
func SubScalar(dst, x []float32, s float32) { active.subScalar.run(dst, x, s) }

// Mul sets dst[i] to x[i]*y[i].
func Mul(dst, x, y []float32) { active.mul.run(dst, x, y) }

// MulScalar sets dst[i] to x[i]*s.
func MulScalar(dst, x []float32, s float32) { active.mulScalar.run(dst, x, s) }

// Div sets dst[i] to x[i]/y[i].
func Div(dst, x, y []float32) { active.div.run(dst, x, y) }

// DivScalar sets dst[i] to x[i]/s.
func DivScalar(dst, x []float32, s float32) { active.divScalar.run(dst, x, s) }

// Maximum sets dst[i] to the greater of x[i] and y[i], or NaN if either is.
func Maximum(dst, x, y []float32) { active.maximum.run(dst, x, y) }

// MaximumScalar sets dst[i] to the greater of x[i] and s, or NaN if either is.
func MaximumScalar(dst, x []float32, s float32) { active.maximumScalar.run(dst, x, s) }

// Minimum sets dst[i] to the lesser of x[i] and y[i], or NaN if either is.
func Minimum(dst, x, y []float32) { active.minimum.run(dst, x, y) }

// MinimumScalar sets dst[i] to the lesser of x[i] and s, or NaN if either is.
func MinimumScalar(dst, x []float32, s float32) { active.minimumScalar.run(dst, x, s) }

// SquaredDifference sets dst[i] to the square of x[i]-y[i].
func SquaredDifference(dst, x, y []float32) { active.squaredDifference.run(dst, x, y) }

// SquaredDifferenceScalar sets dst[i] to the square of x[i]-s.
func SquaredDifferenceScalar(dst, x []float32, s float32) {
	active.squaredDifferenceScalar.run(dst, x, s)
}

// ScalarSub sets dst[i] to s-x[i].
func ScalarSub(dst, x []float32, s float32) { active.scalarSub.run(dst, x, s) }

// ScalarDiv sets dst[i] to s/x[i].
func ScalarDiv(dst, x []float32, s float32) { active.scalarDiv.run(dst, x, s) }

// AddRow sets dst[i] to x[i]+y[i%len(y)]. dst holds a whole number of rows.
func AddRow(dst, x, y []float32) { active.addRow.run(active.add, dst, x, y) }

// MulRow sets dst[i] to x[i]*y[i%len(y)]. dst holds a whole number of rows.
func MulRow(dst, x, y []float32) { active.mulRow.run(active.mul, dst, x, y) }

// Axpy adds s*x[i] to dst[i]. The product may or may not be rounded.
func Axpy(dst, x []float32, s float32) { active.axpy.run(dst, x, s) }

// ScaleShift sets dst[i] to x[i]*scale+shift. The product may or may not be rounded.
func ScaleShift(dst, x []float32, scale, shift float32) { active.scaleShift.run(dst, x, scale, shift) }

// MulAdd sets dst[i] to x[i]*scale[i]+shift[i], exactly as Mul and then Add do.
func MulAdd(dst, x, scale, shift []float32) {
	for len(dst) > maxCall {
		MulAdd(dst[:maxCall], x, scale, shift)
		dst, x, scale, shift = dst[maxCall:], x[maxCall:], scale[maxCall:], shift[maxCall:]
	}
	active.mulAdd(dst, head(x, len(dst)), head(scale, len(dst)), head(shift, len(dst)))
}

// Neg sets dst[i] to -x[i].
func Neg(dst, x []float32) { active.neg.run(dst, x) }

// Abs sets dst[i] to |x[i]|.
func Abs(dst, x []float32) { active.abs.run(dst, x) }

// Square sets dst[i] to x[i]*x[i].
func Square(dst, x []float32) { Mul(dst, x, x) }

// Reciprocal sets dst[i] to 1/x[i].
func Reciprocal(dst, x []float32) { ScalarDiv(dst, x, 1) }

// Sqrt sets dst[i] to the square root of x[i].
func Sqrt(dst, x []float32) { active.sqrt.run(dst, x) }

// Rsqrt sets dst[i] to 1/sqrt(x[i]), within 1 ULP.
func Rsqrt(dst, x []float32) { active.rsqrt.run(dst, x) }

// Exp sets dst[i] to exp(x[i]), within 3 ULP. A subnormal result may be flushed to zero.
func Exp(dst, x []float32) { active.exp.run(dst, x) }

// Log sets dst[i] to the natural logarithm of x[i], within 2 ULP.
func Log(dst, x []float32) { active.log.run(dst, x) }

// Expm1 sets dst[i] to exp(x[i])-1, within 3 ULP. A subnormal result may lose its last bit.
func Expm1(dst, x []float32) { active.expm1.run(dst, x) }

// Log1p sets dst[i] to the natural logarithm of 1+x[i], within 3 ULP.
func Log1p(dst, x []float32) { active.log1p.run(dst, x) }

// Softplus sets dst[i] to log(1+exp(x[i])), within 5 ULP. A subnormal result may be flushed to zero.
func Softplus(dst, x []float32) { active.softplus.run(dst, x) }

// Sin sets dst[i] to sin(x[i]), within 3 ULP.
func Sin(dst, x []float32) { periodic(active.sin, portable.sin, dst, x) }

// Cos sets dst[i] to cos(x[i]), within 3 ULP.
func Cos(dst, x []float32) { periodic(active.cos, portable.cos, dst, x) }

// maxAngle is the greatest argument that vector kernels reduce exactly enough.
const maxAngle = 1e5

func periodic(fast, exact unary, dst, x []float32) {
	if x = head(x, len(dst)); Max(x) <= maxAngle && Min(x) >= -maxAngle {
		fast.run(dst, x)
		return
	}
	for i, v := range x {
		if -maxAngle <= v && v <= maxAngle {
			fast(dst[i:i+1], x[i:i+1])
		} else {
			exact(dst[i:i+1], x[i:i+1])
		}
	}
}

// Erf sets dst[i] to erf(x[i]), within 8 ULP.
func Erf(dst, x []float32) { active.erf.run(dst, x) }

// Erfc sets dst[i] to 1-erf(x[i]), within 10 ULP. A subnormal result may be flushed to zero.
func Erfc(dst, x []float32) { active.erfc.run(dst, x) }

// Tanh sets dst[i] to tanh(x[i]), within 10 ULP.
func Tanh(dst, x []float32) { active.activations[KindTanh].run(dst, x, 0, 0) }

// Sigmoid sets dst[i] to 1/(1+exp(-x[i])), within 8 ULP.
func Sigmoid(dst, x []float32) { active.activations[KindSigmoid].run(dst, x, 0, 0) }

// ReluGrad sets dst[i] to dy[i] times 1 where x[i] > 0, and times 0 elsewhere.
func ReluGrad(dst, dy, x []float32) { active.reluGrad.run(dst, dy, x) }

// Relu6Grad sets dst[i] to dy[i] times 1 where 0 < x[i] < 6, and times 0 elsewhere.
func Relu6Grad(dst, dy, x []float32) { active.relu6Grad.run(dst, dy, x) }

// SigmoidGrad sets dst[i] to y[i]*dy[i]*(1-y[i]), rounding each step.
func SigmoidGrad(dst, y, dy []float32) { active.sigmoidGrad.run(dst, y, dy) }

// TanhGrad sets dst[i] to (1-y[i]*y[i])*dy[i], rounding each step.
func TanhGrad(dst, y, dy []float32) { active.tanhGrad.run(dst, y, dy) }
