package fused

import "github.com/runnel-ml/runnel/internal/compute/vec"

// With a single example, a step takes as long as the recurrent weights take to arrive. But once a step has finished some
// units, their rows of the weights can serve the next step too, in the same pass. A step that goes forwards through the
// blocks so reads only the rows of the units behind it, and carries their products with its new state to the next step.
// That one goes backwards, and does the same with the other rows. Each reads about half of the weights.
//
// Threads that share the units cannot do that, but add the same terms in the same order.

// minSoloWeights no longer fit a first-level cache.
const minSoloWeights = 1 << 15

// soloUnits is the size of a block, by the number of gates. Its sums fit in registers.
var soloUnits = [...]int{SimpleCell: 64, GRUCell: 32, LSTMCell: 32}

// A soloBlock is the units [first, end), with their columns of the weights.
type soloBlock struct {
	first, end    int
	column, width int
	weights       []float32
}

func (s *recurrentStep) soloBlock(i int) soloBlock {
	first, end := i*s.block, min((i+1)*s.block, s.units)
	return soloBlock{first, end, s.count * first, s.count * (end - first), s.soloWeights[i]}
}

func (b *soloBlock) of(gates []float32) []float32 { return gates[b.column:][:b.width] }

// add adds to the block's gates the terms of units [lo, hi) of a state.
func (b *soloBlock) add(gates, state []float32, lo, hi int) {
	vec.AddProduct(b.of(gates), state[lo:hi], b.weights[lo*b.width:])
}

// begin sets the block's sums to what the step before would have carried to this one.
func (s *recurrentStep) begin(b *soloBlock) {
	if copy(b.of(s.sums), b.of(s.stepBias)); s.backwards() {
		b.add(s.sums, s.before, 0, b.end)
	} else {
		b.add(s.sums, s.before, b.end, s.units)
	}
}

// addInputs completes the block's sums.
func (s *recurrentStep) addInputs(b *soloBlock) {
	if s.count != GRUCell {
		vec.Add(b.of(s.sums), b.of(s.sums), b.of(s.inputs))
	}
}

// soloProduct computes the sums of a block from nothing.
func (s *recurrentStep) soloProduct(block int) {
	b := s.soloBlock(block)
	if s.begin(&b); s.backwards() {
		b.add(s.sums, s.before, b.end, s.units)
	} else {
		b.add(s.sums, s.before, 0, b.end)
	}
	s.addInputs(&b)
}

// sweep takes a whole step, from the sums that were carried to it, and leaves those for the next.
func (s *recurrentStep) sweep() {
	copy(s.carried, s.stepBias)
	for i := range s.soloWeights {
		if s.backwards() {
			i = len(s.soloWeights) - 1 - i
		}
		b := s.soloBlock(i)
		if s.taken == 0 {
			s.begin(&b)
		}
		lo, hi := 0, b.first
		if s.backwards() {
			lo, hi = b.end, s.units
		}
		vec.AddProductPair(b.of(s.sums), s.before[lo:hi], b.of(s.carried), s.after[lo:hi], b.weights[lo*b.width:])
		if !s.backwards() { // the block's own rows, which stay in the first-level cache for the next step
			b.add(s.sums, s.before, b.first, b.end)
		}
		s.addInputs(&b)
		if s.advance(0, b.first, b.end-b.first, b.column); !s.backwards() {
			b.add(s.carried, s.after, b.first, b.end)
		}
	}
	s.sums, s.carried = s.carried, s.sums
}
