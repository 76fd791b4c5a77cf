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

// affine returns [x, h]·w + b.
func affine(c *op.Call, x, h, w, b dense.Tensor) []float32 {
	joined := op.Must(op.Eval(c.Env, "ConcatV2", nil, x, h, dense.Scalar[int32](1)))[0]
	y := floats(op.Must(op.Eval(c.Env, "MatMul", nil, joined, w))[0])
	for at := 0; at < len(y); at += b.Len() {
		vec.Add(y[at:at+b.Len()], y[at:at+b.Len()], floats(b))
	}
	return y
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
		outputs[i] = c.ZeroOutput(i).Reshape(slices.Concat(x.Shape()[:1], state.Shape()))
	}
	units := state.Dim(1)
	for t := 0; t < steps && state.Len() > 0; t++ {
		c.Check()
		gates := affine(c, x.Row(t), hidden, in[3], in[7])
		for b := range state.Dim(0) {
			var out [7][]float32
			for i := range out {
				out[i] = floats(outputs[i].Row(t).Row(b))
			}
			lstmRow(c.Node, out, gates[4*units*b:][:4*units], floats(state.Row(b)), in[4:7])
		}
		state, hidden = outputs[1].Row(t), outputs[6].Row(t)
	}
	return nil
}

// lstmRow computes one step of one example. The outputs are in the op's order, and start as zeros.
func lstmRow(n *op.Node, out [7][]float32, gates, previous []float32, peepholes []dense.Tensor) {
	input, state, forget, output, candidate, squashed, hidden := out[0], out[1], out[2], out[3], out[4], out[5], out[6]
	order := [][]float32{input, candidate, forget, output}
	if n.Op == "BlockLSTMV2" {
		order = [][]float32{input, forget, candidate, output}
	}
	for i, gate := range order {
		copy(gate, gates[i*len(gate):])
	}
	peeps := n.Bool("use_peephole")
	open := func(gate, seen []float32, peephole int, bias float32) {
		for j, weight := range floats(peepholes[peephole]) {
			if gate[j] += bias; peeps {
				gate[j] += seen[j] * weight
			}
		}
		vec.Sigmoid(gate, gate)
	}
	open(input, previous, 0, 0)
	open(forget, previous, 1, n.Float("forget_bias"))
	vec.Tanh(candidate, candidate)
	clip := n.Float("cell_clip")
	for j := range state {
		if state[j] = input[j]*candidate[j] + forget[j]*previous[j]; clip > 0 {
			state[j] = max(-clip, min(state[j], clip))
		}
	}
	open(output, state, 2, 0)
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
	x, previous, units := c.In[0], floats(c.In[1]), c.In[1].Dim(1)
	reset, update, candidate, hidden := floats(c.Output(0)), floats(c.Output(1)), floats(c.Output(2)), c.Output(3)
	gates := affine(c, x, c.In[1], c.In[2], c.In[4])
	vec.Sigmoid(gates, gates)
	for b := range x.Dim(0) {
		copy(reset[b*units:], gates[2*b*units:][:units])
		copy(update[b*units:], gates[(2*b+1)*units:][:units])
	}
	vec.Mul(floats(hidden), previous, reset)
	vec.Tanh(candidate, affine(c, x, hidden, c.In[3], c.In[5]))
	for i, u := range update {
		floats(hidden)[i] = u*(previous[i]-candidate[i]) + candidate[i]
	}
	return nil
}
