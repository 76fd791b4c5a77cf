package vec

import "math"

// Softmax sets dst to the softmax of the row x. A row with NaN or +Inf, or with nothing but -Inf, gives NaN throughout.
//
//go:noinline
func Softmax(dst, x []float32) {
	x = head(x, len(dst))
	if len(dst) > maxCall {
		MulScalar(dst, dst, 1/ExpSum(dst, x, Max(x)))
		return
	}
	active.softmax(dst, x)
}

// ExpSum sets dst[i] to exp(x[i]-shift), within 8 ULP, and returns the sum. No x[i] may exceed shift.
func ExpSum(dst, x []float32, shift float32) float32 {
	if len(dst) > maxCall {
		half := split(len(dst))
		return ExpSum(dst[:half], x, shift) + ExpSum(dst[half:], x[half:], shift)
	}
	return active.expSum(dst, head(x, len(dst)), shift)
}

// LayerNorm sets dst[i] to (x[i]-mean)/sqrt(variance+epsilon)*gamma[i] + beta[i], with the moments of the row x.
//
//go:noinline
func LayerNorm(dst, x, gamma, beta []float32, epsilon float32) {
	n := len(dst)
	if n > maxCall {
		SubScalar(dst, x, Sum(head(x, n))/float32(n))
		MulScalar(dst, dst, 1/sqrt(Dot(dst, dst)/float32(n)+epsilon))
		MulAdd(dst, dst, gamma, beta)
		return
	}
	active.layerNorm(dst, head(x, n), head(gamma, n), head(beta, n), epsilon, float32(n))
}

// LSTMCell advances len(hidden) units by one step, given their four gates before activation:
//
//	cell = sigmoid(forget)*cell + sigmoid(input)*tanh(update)
//	hidden = sigmoid(output)*tanh(cell)
func LSTMCell(hidden, cell, input, forget, update, output []float32) {
	const most = maxCall / 4
	for len(hidden) > most {
		LSTMCell(hidden[:most], cell, input, forget, update, output)
		hidden, cell = hidden[most:], cell[most:]
		input, forget, update, output = input[most:], forget[most:], update[most:], output[most:]
	}
	n := len(hidden)
	active.lstmCell(hidden, head(cell, n), head(input, n), head(forget, n), head(update, n), head(output, n))
}

func softmaxPortable(dst, x []float32) {
	scale := 1 / expSumPortable(dst, x, maxPortable(x))
	for i := range dst {
		dst[i] *= scale
	}
}

func expSumPortable(dst, x []float32, shift float32) float32 {
	for i, v := range x {
		dst[i] = float32(math.Exp(float64(v - shift)))
	}
	return sumPortable(dst)
}

func layerNormPortable(dst, x, gamma, beta []float32, epsilon, count float32) {
	mean := sumPortable(x) / count
	for i, v := range x {
		dst[i] = v - mean
	}
	scale := 1 / sqrt(dotPortable(dst, dst)/count+epsilon)
	for i, v := range dst {
		dst[i] = v*scale*gamma[i] + beta[i]
	}
}

func lstmCellPortable(hidden, cell, input, forget, update, output []float32) {
	for i := range hidden {
		c := sigmoid(float64(forget[i]))*float64(cell[i]) + sigmoid(float64(input[i]))*math.Tanh(float64(update[i]))
		cell[i], hidden[i] = float32(c), float32(sigmoid(float64(output[i]))*math.Tanh(c))
	}
}
