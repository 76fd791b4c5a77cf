package descent

// The generator in tools/asmgen/descent reads this file.

// Number is what rules compute in.
type Number interface {
	float32 | float64 | complex64 | complex128
}

// A Step is what a rule works on: stretches of the weights and of their slots, none shorter than the gradient's, and its
// settings. The slots are in the order of TensorFlow's ops.
type Step[T Number] struct {
	W, A, B, C, Grad []T

	Rate           T // the learning rate, with any correction of the moments' bias
	Momentum       T
	Decay1, Decay2 T // the weights of a new sample in the first and the second moment
	Keep1, Keep2   T // 1 minus each
	Epsilon        T

	L1, L2, Shrinkage T
	Power             T // of the accumulator, in Ftrl
	Scale             T // of Ftrl's linear slot

	Against, Neutral, Along T // the gains of a gradient, by its sign and its average's
}

type (
	stepFloat32 Step[float32]
	stepFloat64 Step[float64]
)
