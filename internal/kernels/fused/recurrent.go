package fused

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/product"
	"github.com/runnel-ml/runnel/internal/op"
)

// _Recurrent is a whole loop that steps a cell over the sequence x. The gates of a step come from x·kernel + bias and
// from hidden·recurrent_kernel + recurrent_bias. The states are the hidden one, and then an LSTM's cell.
//
// A mask has the shape [steps, batch], in the order in which the steps are taken. Where it is false the states stay.
//
// _RecurrentPair is two such layers, with their inputs and their outputs one after the other. Threads run them at once.
func init() {
	inputs := append(float32s("x", "kernel", "bias", "recurrent_kernel", "recurrent_bias"),
		list("states", "N"), op.Arg{Name: "mask", Type: dense.Bool, NumberAttr: "M"})
	outputs := append(float32s("sequence"), list("last_states", "N"))
	attrs := []op.AttrDef{{Name: "N", Kind: "int"}, {Name: "M", Kind: "int"}, structAttr[Recurrence]("recurrence")}
	twice := func(args []op.Arg) []op.Arg {
		return slices.Concat(args, xslices.Map(args, func(a op.Arg) op.Arg { a.Name = "other_" + a.Name; return a }))
	}
	for name, signature := range map[string]*op.Signature{
		"_Recurrent":     {Inputs: inputs, Outputs: outputs, Attrs: attrs},
		"_RecurrentPair": {Inputs: twice(inputs), Outputs: twice(outputs), Attrs: append(slices.Clip(attrs), structAttr[Recurrence]("other"))},
	} {
		op.Define(name, op.Def{
			Signature: signature,
			Shape: func(s *op.Infer) error {
				for _, l := range op.Must(recurrentLayers(s.Node)) {
					l.shape(s)
				}
				return nil
			},
			Kernel: func(n *op.Node) (op.Kernel, error) {
				layers, err := recurrentLayers(n)
				return func(c *op.Call) error { return runRecurrent(c, layers) }, err
			},
		})
	}
}

// The cells, by their number of gates.
const (
	SimpleCell = 1 // an activation of the sum
	GRUCell    = 3 // update, reset and candidate, as in [vec.GRUCell]
	LSTMCell   = 4 // input, forget, update and output, as in [vec.LSTMCell]
)

// A Recurrence describes a _Recurrent.
type Recurrence struct {
	Gates      []int          // which part of a row each of the cell's gates is
	Activation vec.Activation // of a simple cell
	In, Out    Walk
	Last       bool // the sequence that comes out has only the last step
	Holds      bool // a masked step repeats the output before it, which is zero at first; otherwise it gives zeros
}

// A Walk is how steps lie in a sequence. The zero one has the shape [steps, batch, features].
type Walk struct{ BatchMajor, Reversed bool }

// RecurrenceOf returns the description of a _Recurrent.
func RecurrenceOf(n *op.Node) Recurrence { return op.Get[Recurrence](n.Attrs, "recurrence") }

// StepAxis returns the axis along which the steps lie.
func (w Walk) StepAxis() int {
	if w.BatchMajor {
		return 1
	}
	return 0
}

// row returns the index of a step's row among those of a sequence.
func (w Walk) row(step, example, steps, batch int) int {
	if w.Reversed {
		step = steps - 1 - step
	}
	if w.BatchMajor {
		return example*steps + step
	}
	return step*batch + example
}

// A recurrentLayer is a layer's place in its op.
type recurrentLayer struct {
	Recurrence
	in, out int // the first of its inputs and of its outputs
	states  int
	masked  bool
}

const firstState = 5 // among a layer's inputs

func recurrentLayers(n *op.Node) ([]recurrentLayer, error) {
	states, masks := n.Int("N"), n.Int("M")
	layers := []recurrentLayer{{Recurrence: RecurrenceOf(n), states: states, masked: masks > 0}}
	if n.Op == "_RecurrentPair" {
		layers = append(layers, recurrentLayer{op.Get[Recurrence](n.Attrs, "other"), len(n.InTypes) / 2, 1 + states, states, masks > 0})
	}
	for _, l := range layers {
		cell := len(l.Gates)
		if cell != SimpleCell && cell != GRUCell && cell != LSTMCell ||
			!slices.Equal(slices.Sorted(slices.Values(l.Gates)), []int{0, 1, 2, 3}[:cell]) {
			return nil, status.Invalidf("the gates are %v, and must be a permutation of one, three or four", l.Gates)
		}
		if want := 1 + cell/LSTMCell; states != want || masks > 1 {
			return nil, status.Invalidf("the cell takes %d states and at most one mask, not %d and %d", want, states, masks)
		}
	}
	return layers, nil
}

func (l *recurrentLayer) shape(s *op.Infer) {
	in := func(i, rank int) []int { return s.WithRank(l.in+i, rank) }
	x, kernel, recurrent := in(0, 3), in(1, 2), in(3, 2)
	steps, batch, units, gates := x[l.In.StepAxis()], x[1-l.In.StepAxis()], recurrent[0], recurrent[1]
	s.Same("numbers of features", x[2], kernel[0])
	for _, n := range []int{kernel[1], in(2, 1)[0], in(4, 1)[0]} {
		gates = s.Same("numbers of gates", gates, n)
	}
	for i := range l.states {
		state := in(firstState+i, 2)
		batch, units = s.Same("batch sizes", batch, state[0]), s.Same("numbers of units", units, state[1])
	}
	if units != op.Unknown {
		s.Same("numbers of gates", gates, len(l.Gates)*units)
	}
	if l.masked {
		mask := in(firstState+l.states, 2)
		steps, batch = s.Same("numbers of steps", steps, mask[0]), s.Same("batch sizes", batch, mask[1])
	}
	if l.Last {
		steps = 1
	}
	if l.Out.BatchMajor {
		s.Set(l.out, batch, steps, units)
	} else {
		s.Set(l.out, steps, batch, units)
	}
	for i := range l.states {
		s.Set(l.out+1+i, batch, units)
	}
}

// The columns of the weights are regrouped in blocks of units, with a block's gates side by side.
// Recurrent weights of up to cachedStep numbers stay in the second-level cache, and so make one block.
const cachedStep = 1 << 16

// blockUnits is the size of a block, by the number of gates. Its columns fill a few of the widest tiles.
var blockUnits = [...]int{SimpleCell: 128, GRUCell: 64, LSTMCell: 32}

// A grouping is the order of the columns of regrouped weights.
type grouping struct {
	gates        [LSTMCell]int
	count        int // of the gates
	units, block int
}

func newGrouping(gates []int, units int, solo bool) grouping {
	g := grouping{count: len(gates), units: units, block: blockUnits[len(gates)]}
	if copy(g.gates[:], gates); solo {
		g.block = soloUnits[g.count]
	} else if g.count*units*units <= cachedStep {
		g.block = units
	}
	return g
}

// regroup returns the columns of units [first, last) of the rows of src.
func (g grouping) regroup(src []float32, first, last int) gemm.Matrix[float32] {
	rows := len(src) / (g.count * g.units)
	dst := scratch.Aligned[float32](rows * g.count * (last - first))[:0]
	for row := range slices.Chunk(src, g.count*g.units) {
		for lo := first; lo < last; lo += g.block {
			for _, part := range g.gates[:g.count] {
				dst = append(dst, row[part*g.units:][lo:min(lo+g.block, last)]...)
			}
		}
	}
	return gemm.RowMajor(dst, rows, g.count*(last-first))
}

// The keys of the forms of weights, of which one tensor may have several.
type (
	regroupedBias   grouping
	regroupedKernel grouping
	regroupedBlocks grouping
	regroupedPlain  grouping
)

func (g grouping) bias(t dense.Tensor) []float32 {
	return product.Derive(t, regroupedBias(g), func() []float32 { return g.regroup(data(t), 0, g.units).Data })
}

func (g grouping) kernel(t dense.Tensor) *gemm.Packed {
	return product.Derive(t, regroupedKernel(g), func() *gemm.Packed { return gemm.Pack(g.regroup(data(t), 0, g.units)) })
}

func (g grouping) blocks(t dense.Tensor) []*gemm.Packed {
	return product.Derive(t, regroupedBlocks(g), func() (blocks []*gemm.Packed) {
		for first := 0; first < g.units; first += g.block {
			blocks = append(blocks, gemm.Pack(g.regroup(data(t), first, min(first+g.block, g.units))))
		}
		return blocks
	})
}

func (g grouping) plainBlocks(t dense.Tensor) [][]float32 {
	return product.Derive(t, regroupedPlain(g), func() (blocks [][]float32) {
		for first := 0; first < g.units; first += g.block {
			blocks = append(blocks, g.regroup(data(t), first, min(first+g.block, g.units)).Data)
		}
		return blocks
	})
}

var pairLoop = team.Loop[[2]recurrentJob]{Body: func(jobs *[2]recurrentJob, i, _ int) { jobs[i].run(1) }}

func runRecurrent(c *op.Call, layers []recurrentLayer) error {
	var jobs [2]recurrentJob
	for i := range layers {
		layers[i].prepare(c, &jobs[i])
	}
	// A thread for each layer needs no meetings, and reads only that layer's weights.
	threads := team.Size()
	if len(layers) == 2 && jobs[0].isLong() && jobs[1].isLong() && (threads == 2 || jobs[0].sharesPoorly()) {
		pairLoop.Run(c.Stop(), 2, 1, jobs)
		return nil
	}
	for i := range layers {
		jobs[i].run(threads)
	}
	return nil
}

// prepare allocates the layer's outputs, and sets the job that computes them. That has no steps if they are complete.
func (l *recurrentLayer) prepare(c *op.Call, j *recurrentJob) {
	in, sequence := c.In[l.in:], c.Output(l.out)
	x, recurrent := in[0], in[3]
	*j = recurrentJob{
		Recurrence: &l.Recurrence, x: data(x), sequence: data(sequence), hidden: data(c.CopyOf(l.in+firstState, l.out+1)),
		steps: x.Dim(l.In.StepAxis()), batch: x.Dim(1 - l.In.StepAxis()), features: x.Dim(2), stop: c.Stop(),
	}
	if len(l.Gates) == LSTMCell {
		j.cell = data(c.CopyOf(l.in+firstState+1, l.out+2))
	}
	if l.masked {
		j.mask = dense.Data[bool](in[firstState+l.states])
	}
	if j.steps == 0 || len(j.hidden) == 0 {
		j.steps = 0
		sequence.Zero()
		return
	}
	solo := j.batch == 1 && recurrent.Len() >= minSoloWeights
	j.grouping = newGrouping(l.Gates, recurrent.Dim(0), solo)
	j.inputWeights, j.inputBias, j.stepBias = j.kernel(in[1]), j.bias(in[2]), j.bias(in[4])
	if solo {
		j.soloWeights = j.plainBlocks(recurrent)
	} else {
		j.stepWeights = j.blocks(recurrent)
	}
}
