package rnn

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/product"
	"github.com/runnel-ml/runnel/internal/op"
)

// axes returns the axis of time in sequences, which is that of the cells in states, and the axis of the batch.
func (n *network) axes() (time, batch int) {
	if n.timeMajor {
		return 0, 1
	}
	return 1, 0
}

func forwardShape(s *op.Infer) error {
	n, x, state := parse(s.Node), s.WithRank(0, 3), op.Dims(s.WithRank(1, 3)...)
	cellAxis, batchAxis := n.axes()
	s.WithRank(3, 1)
	if s.Set(2); n.mode == "lstm" {
		state = state.Merge(s.SameShape(1, 2))
		s.SetShape(2, state)
	}
	batch := s.Same("the batch sizes of input and input_h", x[batchAxis], state.Dims[batchAxis])
	if s.NumInputs() == 5 {
		s.Same("the batch size and the number of sequence lengths", batch, s.WithRank(4, 1)[0])
	}
	if cells := state.Dims[cellAxis]; cells > 0 && cells%n.directions != 0 {
		return status.Invalidf("input_h of shape %s lacks a state for one direction", state)
	}
	s.Set(0, x[0], x[1], max(n.directions*state.Dims[2], op.Unknown))
	s.SetShape(1, state)
	for i := 3; i < s.NumOutputs(); i++ {
		s.Set(i, 0)
	}
	return nil
}

// pass is one run of a network over a batch of sequences.
type pass struct {
	network
	stop       team.Stop
	params     dense.Tensor
	steps      int
	lengths    []int
	fed, mixed []float32 // what the inputs add to the gates at every step, and what the states add at one
}

// forward reads states as [cells, batch, units] even where their shape puts the batch first, because TensorFlow hands
// them to cuDNN unmoved. The two agree for a single cell, which is all that Keras uses.
func (n network) forward(c *op.Call) error {
	timeAxis, batchAxis := n.axes()
	in, batch := c.In[0], c.In[0].Dim(batchAxis)
	n.setSizes(c.In[1].Dim(timeAxis)/n.directions, c.In[1].Dim(2), in.Dim(2))
	n.checkParams(c.In[3])
	if n.layers > 1 && c.Node.Bool("is_training") && c.Node.Float("dropout") != 0 {
		return status.Errorf(status.Unimplemented, "dropout between layers is not supported")
	}
	p := pass{network: n, stop: c.Stop(), params: c.Convert(c.In[3], dense.Float32), steps: in.Dim(timeAxis)}
	if p.lengths = slices.Repeat([]int{p.steps}, batch); len(c.In) == 5 {
		p.lengths = c.In[4].Ints()
	}
	if i := slices.IndexFunc(p.lengths, func(length int) bool { return length < 0 || length > p.steps }); i >= 0 {
		return status.Invalidf("sequence %d has length %d, but there are %d time steps", i, p.lengths[i], p.steps)
	}
	p.fed = float32s(c.Temp(dense.Float32, p.steps, batch, n.gates, n.units))
	p.mixed = float32s(c.Temp(dense.Float32, batch, n.gates, n.units))

	hidden, memory := c.Temp(dense.Float32, c.In[1].Shape()...), c.Temp(dense.Float32, c.In[1].Shape()...)
	if dense.Convert(hidden, c.In[1]); n.mode == "lstm" {
		dense.Convert(memory, c.In[2])
	}
	x, size := c.Convert(in, dense.Float32), batch*n.units
	for layer := range n.layers {
		y := c.Temp(dense.Float32, c.OutputDims(0)...)
		y.Zero()
		for cell := layer * n.directions; y.Len() > 0 && cell < (layer+1)*n.directions; cell++ {
			p.feed(cell, float32s(x))
			p.recur(cell, float32s(y), float32s(hidden)[cell*size:], float32s(memory)[cell*size:])
		}
		x = y
	}
	results := []dense.Tensor{x, hidden}
	if n.mode == "lstm" {
		results = append(results, memory)
	}
	for i := range c.Out {
		if i < len(results) {
			c.SetOutput(i, c.Convert(results[i], in.DType()))
		} else {
			c.ZeroOutput(i)
		}
	}
	return nil
}

func float32s(t dense.Tensor) []float32 { return dense.Data[float32](t) }

// product returns dst = x·weightsᵀ + biases, for the parameters at the given offsets.
func (p *pass) product(dst, x []float32, columns, weightsAt, biasesAt int) gemm.Product[float32] {
	params, width := float32s(p.params), p.gates*p.units
	rows, weights := len(dst)/width, gemm.RowMajor(params[weightsAt:], width, columns).Transposed()
	type place struct{ at, rows, columns int }
	packed := product.Derive(p.params, place{weightsAt, width, columns}, func() *gemm.Packed { return gemm.Pack(weights) })
	return gemm.Product[float32]{
		C: gemm.RowMajor(dst, rows, width), A: gemm.RowMajor(x, rows, columns), Packed: packed, Stop: p.stop,
		Epilogue: gemm.Epilogue[float32]{Bias: params[biasesAt:][:width]},
	}
}

// feed computes what the inputs x add to the gates of a cell, for all steps at once.
func (p *pass) feed(cell int, x []float32) {
	if columns := p.fanIn(cell); columns > 0 {
		product := p.product(p.fed, x, columns, p.weightsAt(cell), p.biasesAt(cell))
		product.Run()
		return
	}
	biases, gates := float32s(p.params)[p.biasesAt(cell):], p.gates
	for i := range len(p.fed) / p.units {
		vec.Add(p.fed[i*p.units:][:p.units], x[i/gates*p.units:], biases[i%gates*p.units:])
	}
}

// recur runs a cell along each sequence, and writes its part of the outputs y. The second direction starts from each
// sequence's own end.
func (p *pass) recur(cell int, y, hidden, memory []float32) {
	direction, width := cell%p.directions, p.gates*p.units
	mix := p.product(p.mixed, hidden, p.units, p.weightsAt(cell)+width*p.fanIn(cell), p.biasesAt(cell)+width)
	for step := range slices.Max(p.lengths) {
		mix.Run()
		for b, length := range p.lengths {
			if step >= length {
				continue
			}
			t := step
			if direction == 1 {
				t = length - 1 - step
			}
			row := b*p.steps + t
			if p.timeMajor {
				row = t*len(p.lengths) + b
			}
			h := hidden[b*p.units:][:p.units]
			p.advance(h, memory[b*p.units:], p.fed[row*width:][:width], p.mixed[b*width:][:width])
			copy(y[(row*p.directions+direction)*p.units:], h)
		}
	}
}

// advance moves one sequence's state h, and an LSTM's memory, on by a step. It overwrites gates.
func (p *pass) advance(h, memory, gates, mixed []float32) {
	u := len(h)
	if p.mode == "gru" {
		reset, update, candidate := gates[:u], gates[u:2*u], gates[2*u:]
		vec.Add(gates[:2*u], gates, mixed)
		vec.Sigmoid(gates[:2*u], gates)
		vec.MulAdd(candidate, reset, mixed[2*u:], candidate)
		vec.Tanh(candidate, candidate)
		vec.Sub(h, h, candidate)
		vec.MulAdd(h, h, update, candidate)
		return
	}
	vec.Add(gates, gates, mixed)
	switch p.mode {
	case "lstm":
		vec.LSTMCell(h, memory, gates, gates[u:], gates[2*u:], gates[3*u:])
	case "rnn_tanh":
		vec.Tanh(h, gates)
	default:
		vec.MaximumScalar(h, gates, 0)
	}
}
