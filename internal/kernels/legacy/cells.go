package legacy

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define := func(name string, shape func(*op.Infer) error, kernel op.Kernel) {
		op.Define(name, op.Def{Shape: shape, Widen: op.Halves, Kernel: op.ByType("T", op.Kernels{dense.Float32: kernel})})
	}
	for _, name := range []string{"LSTMBlockCell", "BlockLSTM", "BlockLSTMV2"} {
		define(name, lstmShape, lstm)
	}
	define("GRUBlockCell", gruShape, gru)
}

func floats(t dense.Tensor) []float32 { return dense.Data[float32](t) }

// plus is a + times*b, for sizes that may be unknown.
func plus(a, times, b int) int {
	if a == op.Unknown || b == op.Unknown {
		return op.Unknown
	}
	return a + times*b
}

// expect fails unless input i has the given dimensions.
func expect(s *op.Infer, i int, dims ...int) {
	if !s.Input(i).Compatible(op.Dims(dims...)) {
		op.Failf("%s must have the shape %s, but has %s", s.InputName(i), op.Dims(dims...), s.Input(i))
	}
}

// lstmShape serves one step, and a sequence, which has a length before its other inputs and time as its first axis.
func lstmShape(s *op.Infer) error {
	first := s.NumInputs() - 8
	if first > 0 {
		s.Scalars(0)
	}
	x, units := s.WithRank(first, 2+first), s.WithRank(first+1, 2)[1]
	expect(s, first+1, x[first], units)
	expect(s, first+2, x[first], units)
	expect(s, first+3, plus(x[first+1], 1, units), plus(0, 4, units))
	for i := range 3 {
		expect(s, first+4+i, units)
	}
	expect(s, first+7, plus(0, 4, units))
	s.SetAll(append(slices.Clone(x[:first+1]), units)...)
	return nil
}

// product returns [x, h]·w, which lasts until the pool is given it.
func product(c *op.Call, x, h, w dense.Tensor) dense.Tensor {
	joined := op.Must(op.Eval(c.Env, "ConcatV2", nil, x, h, dense.Scalar[int32](1)))[0]
	defer c.Pool.Release(joined)
	return op.Must(op.Eval(c.Env, "MatMul", nil, joined, w))[0]
}

// affine deals the columns of [x, h]·w + b out to the gates, an equal run to each.
func affine(c *op.Call, x, h, w, b dense.Tensor, gates ...[]float32) {
	y, units := product(c, x, h, w), b.Len()/len(gates)
	defer c.Pool.Release(y)
	for i, gate := range gates {
		for at := 0; at < len(gate); at += units {
			vec.Add(gate[at:at+units], floats(y)[at*len(gates)+i*units:], floats(b)[i*units:])
		}
	}
}

func lstm(c *op.Call) error {
	in, steps := c.In[len(c.In)-8:], 1
	x, state, hidden := in[0], in[1], in[2]
	if len(c.In) == 8 {
		x = x.Reshape(slices.Concat([]int{1}, x.Shape()))
	} else if steps = c.In[0].Int(0); steps < 0 || steps > x.Dim(0) {
		return status.Invalidf("seq_len_max is %d, but there are %d steps", steps, x.Dim(0))
	}
	var outputs [7]dense.Tensor
	for i := range outputs {
		outputs[i] = c.Output(i).Reshape(slices.Concat(x.Shape()[:1], state.Shape()))
		dense.ClearSlice(floats(outputs[i])[steps*state.Len():])
	}
	spare := op.Scratch[float32](c, state.Len())
	for t := 0; t < steps && state.Len() > 0; t++ {
		c.Check()
		var out [7][]float32
		for i := range out {
			out[i] = floats(outputs[i].Row(t))
		}
		gates := [...][]float32{out[0], out[4], out[2], out[3]}
		if c.Node.Op == "BlockLSTMV2" {
			gates[1], gates[2] = gates[2], gates[1]
		}
		affine(c, x.Row(t), hidden, in[3], in[7], gates[:]...)
		lstmStep(c.Node, out, floats(state), spare, in[4:7])
		state, hidden = outputs[1].Row(t), outputs[6].Row(t)
	}
	return nil
}

// lstmStep finishes one step. The outputs are in the op's order, and the gates hold what their activations take.
func lstmStep(n *op.Node, out [7][]float32, previous, spare []float32, peepholes []dense.Tensor) {
	input, state, forget, output, candidate, squashed, hidden := out[0], out[1], out[2], out[3], out[4], out[5], out[6]
	open := func(gate, seen []float32, peephole int) {
		if n.Bool("use_peephole") {
			vec.MulRow(spare, seen, floats(peepholes[peephole]))
			vec.Add(gate, gate, spare)
		}
		vec.Sigmoid(gate, gate)
	}
	open(input, previous, 0)
	vec.AddScalar(forget, forget, n.Float("forget_bias"))
	open(forget, previous, 1)
	vec.Tanh(candidate, candidate)
	vec.Mul(spare, forget, previous)
	vec.MulAdd(state, input, candidate, spare)
	if clip := n.Float("cell_clip"); clip > 0 {
		vec.Activation{Kind: vec.KindClamp, Alpha: -clip, Beta: clip}.Apply(state, state)
	}
	open(output, state, 2)
	vec.Tanh(squashed, state)
	vec.Mul(hidden, output, squashed)
}

func gruShape(s *op.Infer) error {
	x, units := s.WithRank(0, 2), s.WithRank(1, 2)[1]
	expect(s, 1, x[0], units)
	expect(s, 2, plus(x[1], 1, units), plus(0, 2, units))
	expect(s, 3, plus(x[1], 1, units), units)
	expect(s, 4, plus(0, 2, units))
	expect(s, 5, units)
	s.SetAll(x[0], units)
	return nil
}

func gru(c *op.Call) error {
	x, previous := c.In[0], floats(c.In[1])
	reset, update, candidate, hidden := floats(c.Output(0)), floats(c.Output(1)), floats(c.Output(2)), c.Output(3)
	affine(c, x, c.In[1], c.In[2], c.In[4], reset, update)
	vec.Sigmoid(reset, reset)
	vec.Sigmoid(update, update)
	vec.Mul(floats(hidden), previous, reset)
	affine(c, x, hidden, c.In[3], c.In[5], candidate)
	vec.Tanh(candidate, candidate)
	vec.Sub(floats(hidden), previous, candidate)
	vec.MulAdd(floats(hidden), update, floats(hidden), candidate)
	return nil
}
