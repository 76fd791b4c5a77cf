package vec

import "math"

// A gate kernel sets rows > 0 runs of cols elements, which lie stride apart in dst, to the products of the activated
// runs of x and of gates, which lie twice as far apart.
type gate func(dst, x, gates []float32, rows, cols, stride int)

// Gating is a gated activation of rows that have two halves.
type Gating struct {
	Value, Gate Kind // the activations of the halves
	GateFirst   bool
}

func (g Gating) kernel() gate {
	switch [2]Kind{g.Value, g.Gate} {
	case [2]Kind{KindTanh, KindSigmoid}:
		return sequence.tanhBySigmoid
	case [2]Kind{KindNone, KindSigmoid}:
		return sequence.bySigmoid
	case [2]Kind{KindNone, KindSwish}:
		return sequence.bySwish
	case [2]Kind{KindNone, KindGelu}:
		return sequence.byGelu
	}
	return nil
}

// Valid reports whether [Gating.Apply] knows the two activations.
func (g Gating) Valid() bool { return g.kernel() != nil }

// Apply sets each row of dst, of cols > 0 elements, to the product of the activated halves of a row of x. The call is
// not divided between rows, so it is for a few.
func (g Gating) Apply(dst, x []float32, cols int) {
	rows := len(dst) / cols
	x = head(x, 2*rows*cols)
	for from := 0; from < cols && rows > 0; from += maxCall {
		values, gates := x[from:], x[cols+from:]
		if g.GateFirst {
			values, gates = gates, values
		}
		g.kernel()(dst[from:], values, gates, rows, min(maxCall, cols-from), cols)
	}
}

func portableGate(value, gating Kind) gate {
	return func(dst, x, gates []float32, rows, cols, stride int) {
		for row := range rows {
			y := dst[row*stride:][:cols]
			Activation{Kind: gating}.Apply(y, gates[2*row*stride:])
			for i := range y {
				factor := x[2*row*stride+i]
				if value == KindTanh {
					factor = float32(math.Tanh(float64(factor)))
				}
				y[i] *= factor
			}
		}
	}
}
