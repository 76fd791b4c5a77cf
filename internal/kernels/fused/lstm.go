package fused

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/product"
	"github.com/runnel-ml/runnel/internal/op"
)

// _LSTM is a whole loop of _LSTMCell over x, of shape [steps, batch, features].
//
// A step streams the recurrent weights through the cache, and everything else that the step needs then misses it, so it
// pays to need little. The columns are regrouped in blocks of units with their four gates side by side. A thread keeps
// the same blocks from step to step, finishes each with its gates, and walks them in alternate directions, so that it
// starts with those that its cache still holds.
func init() {
	op.Define("_LSTM", op.Def{
		Signature: &op.Signature{
			Inputs:  float32s("x", "kernel", "recurrent_kernel", "bias", "hidden", "cell"),
			Outputs: float32s("sequence", "last_cell"),
			Attrs:   []op.AttrDef{structAttr[GateOrder]("order")},
		},
		Shape: sequenceShape,
		Kernel: func(n *op.Node) (op.Kernel, error) {
			order, err := gateOrder(n)
			return func(c *op.Call) error { return runSequence(c, order) }, err
		},
	})
}

func sequenceShape(s *op.Infer) error {
	x, kernel, recurrent, state := s.WithRank(0, 3), s.WithRank(1, 2), s.WithRank(2, 2), s.WithRank(4, 2)
	s.SameShape(4, 5)
	s.Same("numbers of features", x[2], kernel[0])
	gates := s.Same("numbers of gates", s.Same("numbers of gates", kernel[1], recurrent[1]), s.WithRank(3, 1)[0])
	batch, units := s.Same("batch sizes", x[1], state[0]), s.Same("numbers of units", recurrent[0], state[1])
	if units != op.Unknown {
		s.Same("numbers of gates", gates, 4*units)
	}
	s.Set(0, x[0], batch, units)
	s.Set(1, batch, units)
	return nil
}

// blockUnits makes a block of a 256-unit layer 128 KiB, a quarter of a second-level cache.
const blockUnits = 32

// regroup copies the gates of units [first, last) of each row of src to consecutive columns of dst.
func regroup(dst []float32, stride int, src dense.Tensor, order [4]int, first, last int) {
	units := src.Dim(-1) / 4
	for r, row := range slices.Collect(slices.Chunk(data(src), 4*units)) {
		for g, part := range order {
			copy(dst[r*stride+g*(last-first):], row[part*units+first:part*units+last])
		}
	}
}

func regroupAll(src dense.Tensor, order [4]int) []float32 {
	dst, units := make([]float32, src.Len()), src.Dim(-1)/4
	for first := 0; first < units && len(dst) > 0; first += blockUnits {
		regroup(dst[4*first:], 4*units, src, order, first, min(first+blockUnits, units))
	}
	return dst
}

// regrouped is the key of a form of weights.
type regrouped struct {
	order  [4]int
	gates  int
	blocks bool
}

func packBlocks(w dense.Tensor, order [4]int) (blocks []*gemm.Packed) {
	units := w.Dim(0)
	memory, loan := scratch.Get[float32](units * 4 * blockUnits)
	defer loan.Release()
	for first := 0; first < units; first += blockUnits {
		width := 4 * (min(first+blockUnits, units) - first)
		regroup(memory, width, w, order, first, first+width/4)
		blocks = append(blocks, gemm.Pack(gemm.RowMajor(memory, units, width)))
	}
	return blocks
}

type sequenceStep struct {
	blocks                      []*gemm.Packed
	gates, before, hidden, cell []float32
	batch, units, parts         int
	backwards                   bool
	stop                        team.Stop
}

var sequenceLoop = team.Loop[sequenceStep]{Body: func(s *sequenceStep, part, end int) {
	lo, hi := part*len(s.blocks)/s.parts, end*len(s.blocks)/s.parts
	p := gemm.Product[float32]{A: gemm.RowMajor(s.before, s.batch, s.units), Serial: true, Stop: s.stop}
	for i := lo; i < hi; i++ {
		block := i
		if s.backwards {
			block = lo + hi - 1 - i
		}
		first := block * blockUnits
		n := min(blockUnits, s.units-first)
		p.C = gemm.Matrix[float32]{Data: s.gates[4*first:], Rows: s.batch, Cols: 4 * n, RowStride: 4 * s.units, ColStride: 1}
		p.Packed, p.Residual = s.blocks[block], p.C.Data
		p.Run()
		for row := range s.batch {
			z, at := p.C.Data[4*s.units*row:], row*s.units+first
			vec.LSTMCell(s.hidden[at:at+n], s.cell[at:at+n], z[:n], z[n:2*n], z[2*n:3*n], z[3*n:4*n])
		}
	}
}}

// minSharedStep is the number of multiplications in a step that pays for meeting another thread after it.
const minSharedStep = 1 << 16

func runSequence(c *op.Call, order [4]int) error {
	x, kernel, recurrent, bias := c.In[0], c.In[1], c.In[2], c.In[3]
	sequence, cell := data(c.Output(0)), data(c.CopyOf(5, 1))
	if len(sequence) == 0 {
		return nil
	}
	batch, units, rows := x.Dim(1), recurrent.Dim(0), x.Dim(0)*x.Dim(1)
	key := regrouped{order: order, gates: 4 * units}
	gates := op.Scratch[float32](c, rows*4*units)
	inputs := gemm.Product[float32]{
		C: gemm.RowMajor(gates, rows, 4*units), A: gemm.RowMajor(data(x), rows, x.Dim(2)), Stop: c.Stop(),
	}
	inputs.Packed = product.Derive(kernel, key, func() *gemm.Packed {
		return gemm.Pack(gemm.RowMajor(regroupAll(kernel, order), x.Dim(2), 4*units))
	})
	key.gates = 0 // a bias is regrouped the same whatever its shape
	inputs.Bias = product.Derive(bias, key, func() []float32 { return regroupAll(bias, order) })
	inputs.Run()

	key.gates, key.blocks = 4*units, true
	step := sequenceStep{cell: cell, hidden: data(c.In[4]), batch: batch, units: units, stop: c.Stop()}
	step.blocks = product.Derive(recurrent, key, func() []*gemm.Packed { return packBlocks(recurrent, order) })
	step.parts = max(1, min(team.Size(), len(step.blocks), 4*units*units*batch/minSharedStep))
	for t := range x.Dim(0) {
		step.before, step.hidden = step.hidden, sequence[t*batch*units:]
		step.gates, step.backwards = gates[t*batch*4*units:], t%2 == 1
		sequenceLoop.Run(step.stop, step.parts, 1, step)
	}
	return nil
}
