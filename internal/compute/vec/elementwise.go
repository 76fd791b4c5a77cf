package vec

// AddRow sets dst[i] to x[i]+y[i%len(y)]. dst holds a whole number of rows.
func AddRow(dst, x, y []float32) { active.addRow.run(Add, dst, x, y) }

// MulRow sets dst[i] to x[i]*y[i%len(y)]. dst holds a whole number of rows.
func MulRow(dst, x, y []float32) { active.mulRow.run(Mul, dst, x, y) }

// Axpy adds s*x[i] to dst[i]. The product may or may not be rounded.
func Axpy(dst, x []float32, s float32) { active.axpy.run(dst, x, s) }

// ScaleShift sets dst[i] to x[i]*scale+shift. The product may or may not be rounded.
func ScaleShift(dst, x []float32, scale, shift float32) { active.scaleShift.run(dst, x, scale, shift) }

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
