package vec

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

// sequenceKernels serve attention and recurrent layers.
type sequenceKernels struct {
	cpu.Features
	gruCell      func(hidden, before, input, recurrent []float32)
	softmaxBlock func(x, tops, sums []float32, cols, stride int) // len(tops) > 0

	tanhBySigmoid, bySigmoid, bySwish, byGelu gate

	addProduct     func(sums, x, w []float32)            // len(x) > 0
	addProductPair func(sums, x, others, y, w []float32) // len(x) > 0
}

var (
	sequencePortable = sequenceKernels{
		gruCell: gruCellPortable, softmaxBlock: softmaxBlockPortable,
		tanhBySigmoid: portableGate(KindTanh, KindSigmoid), bySigmoid: portableGate(KindNone, KindSigmoid),
		bySwish: portableGate(KindNone, KindSwish), byGelu: portableGate(KindNone, KindGelu),
		addProduct: addProductPortable, addProductPair: addProductPairPortable,
	}
	sequence = cpu.Runnable(append(sequenceSets, &sequencePortable))[0]
)

// SoftmaxBlock applies [Softmax] in place to len(tops) runs of cols > 0 elements that start stride elements apart. It
// sets tops to the greatest element of each run that has no NaN.
func SoftmaxBlock(x, tops []float32, cols, stride int) {
	const cached = 4096 // elements that stay in the first-level cache from one pass to the next
	var sums [16]float32
	together := min(len(sums), max(1, cached/cols))
	for first := 0; first < len(tops); first += together {
		rows, n := x[first*stride:], min(together, len(tops)-first)
		if checkGrid(rows, cols, n, stride, 1, 0); cols > maxCall {
			tops[first] = Max(rows[:cols])
			Softmax(rows[:cols], rows)
		} else {
			sequence.softmaxBlock(rows, tops[first:first+n], scratch.OnStack(&sums)[:n], cols, stride)
		}
	}
}

// GRUCell advances len(hidden) units by one step. Input and recurrent each hold three gates, one after the other:
//
//	update = sigmoid(input[0] + recurrent[0])
//	reset = sigmoid(input[1] + recurrent[1])
//	hidden = update*before + (1-update)*tanh(input[2] + reset*recurrent[2])
//
// Hidden overlaps none of the others. The call is not divided, so it is for a block of some hundred units.
func GRUCell(hidden, before, input, recurrent []float32) {
	n := len(hidden)
	sequence.gruCell(hidden, head(before, n), head(input, 3*n), head(recurrent, 3*n))
}

// AddProduct adds to sums the product of the vector x and the row-major matrix w, one term after the other. So a sum
// may be divided between calls, with the same result. The call is not divided, so it is for a few columns.
func AddProduct(sums, x, w []float32) {
	if len(x) > 0 {
		sequence.addProduct(sums, x, head(w, len(x)*len(sums)))
	}
}

// AddProductPair is [AddProduct] for two vectors, which reads w once.
func AddProductPair(sums, x, others, y, w []float32) {
	if len(x) > 0 {
		sequence.addProductPair(sums, x, head(others, len(sums)), head(y, len(x)), head(w, len(x)*len(sums)))
	}
}

func addProductPortable(sums, x, w []float32) {
	for k, factor := range x {
		for j, weight := range w[k*len(sums):][:len(sums)] {
			sums[j] += factor * weight
		}
	}
}

func addProductPairPortable(sums, x, others, y, w []float32) {
	addProductPortable(sums, x, w)
	addProductPortable(others, y, w)
}

func softmaxBlockPortable(x, tops, _ []float32, cols, stride int) {
	for i := range tops {
		row := x[i*stride:][:cols]
		tops[i] = maxPortable(row)
		softmaxPortable(row, row)
	}
}

func gruCellPortable(hidden, before, input, recurrent []float32) {
	n := len(hidden)
	for i := range hidden {
		update, reset := sigmoid(float64(input[i]+recurrent[i])), sigmoid(float64(input[n+i]+recurrent[n+i]))
		candidate := math.Tanh(float64(input[2*n+i]) + reset*float64(recurrent[2*n+i]))
		hidden[i] = float32(update*float64(before[i]) + (1-update)*candidate)
	}
}
