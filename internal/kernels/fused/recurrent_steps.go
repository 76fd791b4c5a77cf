package fused

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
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
	stepWeights         []*gemm.Packed
	inputBias, stepBias []float32

	byUnits bool
	stop    team.Stop
}

var examplesLoop = team.Loop[recurrentJob]{Body: (*recurrentJob).examples}

func (j *recurrentJob) share() {
	threads, width := team.Size(), j.count*j.units
	if float64(j.steps)*float64(j.batch)*float64(width*(j.units+j.features)) < 8*minSharedStep {
		threads = 1
	}
	cached := width*j.units <= 2*cachedStep
	if j.byUnits = threads > 1 && j.batch < manyExamples*threads && (!cached || j.batch == 1); j.byUnits {
		j.examples(0, j.batch)
		return
	}
	groups := ints.RoundUp(ints.CeilDiv(j.batch, maxExamples), threads)
	examplesLoop.Run(j.stop, j.batch, ints.CeilDiv(j.batch, groups), *j)
}

// examples takes examples [lo, hi) through all steps.
func (j *recurrentJob) examples(lo, hi int) {
	rows, width := hi-lo, j.count*j.units
	chunk := ints.CeilDiv(j.steps, ints.CeilDiv(j.steps, max(1, chunkRows/rows)))
	memory, loan := scratch.Get[float32]((chunk+1)*rows*width + rows*j.units)
	defer loan.Release()
	offsets, table := scratch.Get[int](chunk*rows + 1)
	defer table.Release()

	hidden := j.hidden[lo*j.units : hi*j.units]
	s := recurrentStep{recurrentJob: *j, lo: lo, rows: rows, parts: 1, after: hidden}
	inputs := memory[:chunk*rows*width]
	s.sums, s.before = memory[len(inputs):][:rows*width], memory[len(inputs)+rows*width:][:len(hidden)]
	if j.byUnits {
		s.parts = max(1, min(team.Size(), len(j.stepWeights), width*j.units*rows/minSharedStep))
	}
	for first := 0; first < j.steps; first += chunk {
		n := min(chunk, j.steps-first)
		j.inputProducts(inputs, offsets, lo, hi, first, n)
		for i := range n {
			at := i
			if j.In.Reversed {
				at = n - 1 - i
			}
			s.step, s.inputs, s.before, s.after = first+i, inputs[at*rows*width:], s.after, s.before
			if s.parts > 1 {
				unitsLoop.Run(j.stop, s.parts, 1, s)
			} else {
				j.stop.Check()
				s.run(0, 1)
			}
		}
	}
	copy(hidden, s.after)
}

// inputProducts computes the input's share of the gates for n steps of examples [lo, hi), in the order in which those
// steps lie in memory. Offsets is room for a table.
func (j *recurrentJob) inputProducts(dst []float32, offsets []int, lo, hi, first, n int) {
	if j.In.Reversed {
		first = j.steps - first - n
	}
	offsets = append(offsets[:0], 0) // the one run of each row
	for step := first; step < first+n; step++ {
		for example := lo; example < hi; example++ {
			offsets = append(offsets, 4*j.features*Walk{BatchMajor: j.In.BatchMajor}.row(step, example, j.steps, j.batch))
		}
	}
	rows := len(offsets) - 1
	p := gemm.Product[float32]{
		C: gemm.RowMajor(dst, rows, j.count*j.units), A: gemm.RowMajor(j.x, rows, j.features), Packed: j.inputWeights,
		Windows: gemm.Windows{Rows: offsets[1:], Runs: offsets[:1]}, Serial: !j.byUnits, Stop: j.stop,
	}
	p.Bias = j.inputBias
	p.Run()
}

// A recurrentStep is one step of some examples.
type recurrentStep struct {
	recurrentJob
	step, lo, rows int
	parts          int       // into which the blocks are divided
	inputs, sums   []float32 // the gates' shares of the input, and room for those of the hidden state
	before, after  []float32 // the hidden state
}

var unitsLoop = team.Loop[recurrentStep]{Body: (*recurrentStep).run}

// run computes parts [part, end).
func (s *recurrentStep) run(part, end int) {
	lo, hi := part*len(s.stepWeights)/s.parts, end*len(s.stepWeights)/s.parts
	var live []bool
	if s.mask != nil {
		live = s.mask[s.step*s.batch+s.lo:][:s.rows]
	}
	p := gemm.Product[float32]{A: gemm.RowMajor(s.before, s.rows, s.units), Serial: true, Stop: s.stop}
	for i := lo; i < hi; i++ {
		block := i
		if s.step%2 == 1 {
			block = lo + hi - 1 - i
		}
		first := block * s.block
		n, column := min(s.block, s.units-first), s.count*first
		if live == nil || slices.Contains(live, true) {
			p.C = gemm.Matrix[float32]{Data: s.sums[column:], Rows: s.rows, Cols: s.count * n, RowStride: s.count * s.units, ColStride: 1}
			if p.Packed, p.Bias = s.stepWeights[block], s.stepBias[column:]; s.count != GRUCell {
				p.Residual = s.inputs[column:]
			}
			p.Run()
		}
		for row := range s.rows {
			s.finish(row, first, n, live == nil || live[row])
		}
	}
}

// finish applies the cell to n units of a row, and writes their output.
func (s *recurrentStep) finish(row, first, n int, live bool) {
	at := row*s.units + first
	hidden, z := s.after[at:at+n], s.sums[s.count*at:]
	switch {
	case !live:
		copy(hidden, s.before[at:])
	case s.count == LSTMCell:
		vec.LSTMCell(hidden, s.cell[s.lo*s.units+at:], z, z[n:], z[2*n:], z[3*n:])
	case s.count == GRUCell:
		vec.GRUCell(hidden, s.before[at:], s.inputs[s.count*at:], z)
	default:
		s.Activation.Apply(hidden, z)
	}
	output := func(step int) []float32 {
		if s.Last {
			return s.sequence[(s.lo+row)*s.units+first:][:n]
		}
		return s.sequence[s.Out.row(step, s.lo+row, s.steps, s.batch)*s.units+first:][:n]
	}
	switch {
	case s.Last && s.mask == nil && s.step < s.steps-1:
	case live:
		copy(output(s.step), hidden)
	case s.Holds && s.step > 0:
		copy(output(s.step), output(s.step-1))
	default:
		clear(output(s.step))
	}
}
