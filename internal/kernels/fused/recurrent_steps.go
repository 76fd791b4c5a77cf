package fused

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// The examples of a batch do not depend on each other, so a thread takes some through all steps and never waits for
// another. Only where they are few and the weights large do threads share the units instead, and meet after each step.
// A thread then keeps the same blocks from step to step. It walks them in alternate directions, so that it starts with
// those that its cache still holds.

const (
	chunkRows     = 128     // of the input, whose products are made at once and stay in cache until their steps
	maxExamples   = 96      // that go through the steps together
	manyExamples  = 6       // keep the multipliers busy wherever the weights are
	minSharedStep = 1 << 16 // multiplications that pay for meeting another thread
)

type recurrentJob struct {
	*Recurrence
	grouping
	steps, batch, features int
	x, sequence            []float32
	hidden, cell           []float32 // the first states, which become the last
	mask                   []bool

	inputWeights        *gemm.Packed
	stepWeights         []*gemm.Packed // by blocks
	soloWeights         [][]float32    // in their place, for a single example
	inputBias, stepBias []float32

	byUnits bool
	stop    team.Stop
}

var examplesLoop = team.Loop[recurrentJob]{Body: (*recurrentJob).examples}

// isLong reports whether the job pays for waking another thread.
func (j *recurrentJob) isLong() bool {
	return float64(j.steps)*float64(j.batch)*float64(j.count*j.units*(j.units+j.features)) >= 8*minSharedStep
}

// sharesPoorly reports whether the job has neither examples nor units enough for more than two threads.
func (j *recurrentJob) sharesPoorly() bool {
	return j.batch <= 2 && j.count*j.units*j.units <= 2*cachedStep
}

// run computes the job on some threads.
func (j *recurrentJob) run(threads int) {
	if j.steps == 0 {
		return
	}
	if !j.isLong() {
		threads = 1
	}
	cached := j.count*j.units*j.units <= 2*cachedStep
	if j.byUnits = threads > 1 && j.batch < manyExamples*threads && (!cached || j.batch == 1); j.byUnits {
		j.examples(0, j.batch)
		return
	}
	groups := ints.RoundUp(ints.CeilDiv(j.batch, maxExamples), threads)
	examplesLoop.Run(j.stop, j.batch, ints.CeilDiv(j.batch, groups), *j)
}

// live reports whether an example takes a step. No products are made for those that do not.
func (j *recurrentJob) live(step, example int) bool {
	return j.mask == nil || j.mask[step*j.batch+example]
}

// examples takes examples [lo, hi) through all steps.
func (j *recurrentJob) examples(lo, hi int) {
	rows, width := hi-lo, j.count*j.units
	chunk := ints.CeilDiv(j.steps, ints.CeilDiv(j.steps, max(1, chunkRows/rows)))
	hidden := j.hidden[lo*j.units : hi*j.units]
	s := recurrentStep{recurrentJob: *j, lo: lo, hi: hi, parts: 1, after: hidden}
	var inputs, gathered []float32
	loan := borrow(part{&inputs, chunk * rows * width}, part{&gathered, rows * max(chunk*j.features, j.units)},
		part{&s.sums, rows * width}, part{&s.carried, width}, part{&s.before, len(hidden)})
	defer loan.Release()
	if j.byUnits {
		s.parts = max(1, min(team.Size(), ints.CeilDiv(j.units, j.block), width*j.units*rows/minSharedStep))
	}
	for s.step < j.steps {
		end := min(s.step+chunk, j.steps)
		s.inputs = inputs
		s.inputProducts(gathered[:0], end)
		for ; s.step < end; s.step++ {
			s.before, s.after = s.after, s.before
			j.stop.Check()
			switch s.gatherStates(gathered[:0]); {
			case s.parts > 1:
				unitsLoop.Run(j.stop, s.parts, 1, s)
			case j.soloWeights != nil && s.states.Rows > 0:
				s.sweep()
			default:
				s.run(0, 1)
			}
			s.inputs, s.taken = s.inputs[s.states.Rows*width:], s.taken+min(1, s.states.Rows)
		}
	}
	copy(hidden, s.after)
}

// A recurrentStep is one step of examples [lo, hi).
type recurrentStep struct {
	recurrentJob
	step, lo, hi  int
	taken         int       // steps before this one in which some example was live
	parts         int       // into which the blocks are divided
	before, after []float32 // the hidden state

	// These have rows only for the live examples.
	states       gemm.Matrix[float32] // from before
	inputs, sums []float32            // the gates' shares of the input, and room for those of the hidden state

	carried []float32 // see sweep
}

// inputProducts fills inputs for the steps up to end. It gathers their rows in x.
func (s *recurrentStep) inputProducts(x []float32, end int) {
	rows := 0
	for step := s.step; step < end; step++ {
		for example := s.lo; example < s.hi; example++ {
			if s.live(step, example) {
				x, rows = append(x, s.x[s.In.row(step, example, s.steps, s.batch)*s.features:][:s.features]...), rows+1
			}
		}
	}
	p := gemm.Product[float32]{
		C: gemm.RowMajor(s.inputs, rows, s.count*s.units), A: gemm.RowMajor(x, rows, s.features), Packed: s.inputWeights,
		Serial: !s.byUnits, Stop: s.stop,
	}
	p.Bias = s.inputBias
	p.Run()
}

// gatherStates sets states, which it copies to room if some examples are not live.
func (s *recurrentStep) gatherStates(room []float32) {
	if s.mask == nil || !slices.Contains(s.mask[s.step*s.batch:][s.lo:s.hi], false) {
		s.states = gemm.RowMajor(s.before, s.hi-s.lo, s.units)
		return
	}
	for row := range s.hi - s.lo {
		if s.live(s.step, s.lo+row) {
			room = append(room, s.before[row*s.units:][:s.units]...)
		}
	}
	s.states = gemm.RowMajor(room, len(room)/s.units, s.units)
}

var unitsLoop = team.Loop[recurrentStep]{Body: (*recurrentStep).run}

func (s *recurrentStep) backwards() bool { return s.taken%2 == 1 }

// run computes parts [from, to).
func (s *recurrentStep) run(from, to int) {
	blocks, width := ints.CeilDiv(s.units, s.block), s.count*s.units
	lo, hi := from*blocks/s.parts, to*blocks/s.parts
	p := gemm.Product[float32]{A: s.states, Serial: true, Stop: s.stop}
	for i := lo; i < hi; i++ {
		block := i
		if s.backwards() {
			block = lo + hi - 1 - i
		}
		first := block * s.block
		n, at := min(s.block, s.units-first), s.count*first
		switch {
		case s.states.Rows == 0:
		case s.soloWeights != nil:
			s.soloProduct(block)
		default:
			p.C = gemm.Matrix[float32]{Data: s.sums[at:], Rows: s.states.Rows, Cols: s.count * n, RowStride: width, ColStride: 1}
			if p.Packed, p.Bias = s.stepWeights[block], s.stepBias[at:]; s.count != GRUCell {
				p.Residual = s.inputs[at:]
			}
			p.Run()
		}
		for example := s.lo; example < s.hi; example++ {
			if s.live(s.step, example) {
				s.advance(example, first, n, at)
				at += width
			} else {
				s.stay(example, first, n)
			}
		}
	}
}

// advance applies the cell to n units of an example, whose gates begin at an offset in inputs and sums.
func (s *recurrentStep) advance(example, first, n, gates int) {
	at := (example-s.lo)*s.units + first
	hidden, z := s.after[at:at+n], s.sums[gates:]
	switch s.count {
	case LSTMCell:
		vec.LSTMCell(hidden, s.cell[example*s.units+first:], z, z[n:], z[2*n:], z[3*n:])
	case GRUCell:
		vec.GRUCell(hidden, s.before[at:], s.inputs[gates:], z)
	default:
		s.Activation.Apply(hidden, z)
	}
	if !s.Last || s.mask != nil || s.step == s.steps-1 {
		copy(s.output(s.step, example)[first:], hidden)
	}
}

// stay is advance for an example that is not live.
func (s *recurrentStep) stay(example, first, n int) {
	at := (example-s.lo)*s.units + first
	copy(s.after[at:at+n], s.before[at:])
	if output := s.output(s.step, example)[first:][:n]; s.Holds && s.step > 0 {
		copy(output, s.output(s.step-1, example)[first:])
	} else {
		clear(output)
	}
}

func (j *recurrentJob) output(step, example int) []float32 {
	if j.Last {
		return j.sequence[example*j.units:]
	}
	return j.sequence[j.Out.row(step, example, j.steps, j.batch)*j.units:]
}
