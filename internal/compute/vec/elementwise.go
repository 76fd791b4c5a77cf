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

// Erf sets dst[i] to erf(x[i]), within 8 ULP.
func Erf(dst, x []float32) { active.erf.run(dst, x) }

// Tanh sets dst[i] to tanh(x[i]), within 10 ULP.
func Tanh(dst, x []float32) { active.activations[KindTanh].run(dst, x, 0, 0) }

// Sigmoid sets dst[i] to 1/(1+exp(-x[i])), within 8 ULP.
func Sigmoid(dst, x []float32) { active.activations[KindSigmoid].run(dst, x, 0, 0) }
