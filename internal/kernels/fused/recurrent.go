package fused

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/product"
	"github.com/runnel-ml/runnel/internal/op"
)

// _Recurrent is a whole loop that steps a cell over the sequence x. The gates of a step come from x·kernel + bias and
// from hidden·recurrent_kernel + recurrent_bias. The states are the hidden one, and then an LSTM's cell.
//
// A mask has the shape [steps, batch], in the order in which the steps are taken. Where it is false the states stay.
func init() {
	op.Define("_Recurrent", op.Def{
		Signature: &op.Signature{
			Inputs: append(float32s("x", "kernel", "bias", "recurrent_kernel", "recurrent_bias"),
				list("states", "N"), op.Arg{Name: "mask", Type: dense.Bool, NumberAttr: "M"}),
			Outputs: append(float32s("sequence"), list("last_states", "N")),
			Attrs:   []op.AttrDef{{Name: "N", Kind: "int"}, {Name: "M", Kind: "int"}, structAttr[Recurrence]("recurrence")},
		},
		Shape: recurrentShape,
		Kernel: func(n *op.Node) (op.Kernel, error) {
			r := RecurrenceOf(n)
			return r.run, r.check(n)
		},
	})
}

const firstState = 5 // among the inputs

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

func (r *Recurrence) check(n *op.Node) error {
	cell, states := len(r.Gates), 1
	if cell == LSTMCell {
		states = 2
	}
	if cell != SimpleCell && cell != GRUCell && cell != LSTMCell ||
		!slices.Equal(slices.Sorted(slices.Values(r.Gates)), []int{0, 1, 2, 3}[:cell]) {
		return status.Invalidf("the gates are %v, and must be a permutation of one, three or four", r.Gates)
	}
	if n.Int("N") != states || n.Int("M") > 1 {
		return status.Invalidf("the cell takes %d states and at most one mask, not %d and %d", states, n.Int("N"), n.Int("M"))
	}
	return nil
}

func recurrentShape(s *op.Infer) error {
	r := RecurrenceOf(s.Node)
	if err := r.check(s.Node); err != nil {
		return err
	}
	x, kernel, recurrent := s.WithRank(0, 3), s.WithRank(1, 2), s.WithRank(3, 2)
	steps, batch, units, gates := x[r.In.StepAxis()], x[1-r.In.StepAxis()], recurrent[0], recurrent[1]
	s.Same("numbers of features", x[2], kernel[0])
	for _, n := range []int{kernel[1], s.WithRank(2, 1)[0], s.WithRank(4, 1)[0]} {
		gates = s.Same("numbers of gates", gates, n)
	}
	for i := range s.Int("N") {
		state := s.WithRank(firstState+i, 2)
		batch, units = s.Same("batch sizes", batch, state[0]), s.Same("numbers of units", units, state[1])
	}
	if units != op.Unknown {
		s.Same("numbers of gates", gates, len(r.Gates)*units)
	}
	if s.Int("M") > 0 {
		mask := s.WithRank(s.NumInputs()-1, 2)
		steps, batch = s.Same("numbers of steps", steps, mask[0]), s.Same("batch sizes", batch, mask[1])
	}
	if r.Last {
		steps = 1
	}
	if r.Out.BatchMajor {
		s.Set(0, batch, steps, units)
	} else {
		s.Set(0, steps, batch, units)
	}
	for i := range s.Int("N") {
		s.Set(1+i, batch, units)
	}
	return nil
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

func (r *Recurrence) run(c *op.Call) error {
	x, sequence := c.In[0], c.Output(0)
	j := recurrentJob{
		Recurrence: r, x: data(x), sequence: data(sequence), hidden: data(c.CopyOf(firstState, 1)), stop: c.Stop(),
		steps: x.Dim(r.In.StepAxis()), batch: x.Dim(1 - r.In.StepAxis()), features: x.Dim(2),
	}
	if len(r.Gates) == LSTMCell {
		j.cell = data(c.CopyOf(firstState+1, 2))
	}
	if mask := c.In[len(c.In)-1]; mask.DType() == dense.Bool {
		j.mask = dense.Data[bool](mask)
	}
	if j.steps == 0 || len(j.hidden) == 0 {
		sequence.Zero()
		return nil
	}
	recurrent := c.In[3]
	solo := j.batch == 1 && recurrent.Len() >= minSoloWeights
	j.grouping = newGrouping(r.Gates, recurrent.Dim(0), solo)
	j.inputWeights, j.inputBias, j.stepBias = j.kernel(c.In[1]), j.bias(c.In[2]), j.bias(c.In[4])
	if solo {
		j.soloWeights = j.plainBlocks(recurrent)
	} else {
		j.stepWeights = j.blocks(recurrent)
	}
	j.share()
	return nil
}
