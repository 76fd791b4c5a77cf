package nn

import (
	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
)

// LSTM is a long short-term memory layer. Its gates lie in the order input, forget, cell, output.
type LSTM struct {
	Kernel    *runnel.Variable // [in, 4*units]
	Recurrent *runnel.Variable // [units, 4*units]
	Bias      *runnel.Variable // [4*units]
}

// LSTMState is what an [LSTM] carries from step to step. Both parts have the shape [batch, units]; H is the output.
type LSTMState struct{ H, C *runnel.Tensor }

// NewLSTM returns a layer from in features to so many units.
func NewLSTM(p *Params, in, units int) *LSTM {
	remember := func(s *runnel.Scope, _ *ops.Generator, _ []int) *runnel.Tensor {
		return ops.Pad(s, ops.Fill(s, runnel.Scalar[float32](1), units), [2]int{units, 2 * units})
	}
	return &LSTM{
		p.New("kernel", GlorotUniform, in, 4*units),
		p.New("recurrent_kernel", Orthogonal, units, 4*units),
		p.New("bias", remember, 4*units),
	}
}

// Call runs over x, [batch, steps, in], from the given state, in which a nil part stands for zeros. It returns the
// output of every step, [batch, steps, units], and the last state. A trace may leave the number of steps open.
func (l *LSTM) Call(s *runnel.Scope, x *runnel.Tensor, state LSTMState) (*runnel.Tensor, LSTMState) {
	units := runnel.Scalar(int32(l.Recurrent.Shape().Dim(0)))
	steps, shape := dim(s, x, 1), ops.Stack(s, 0, dim(s, x, 0), units)
	for _, part := range []**runnel.Tensor{&state.H, &state.C} {
		if *part == nil {
			*part = raw.Fill(s, shape, runnel.Scalar[float32](0))
		}
	}
	projected := ops.Add(s, ops.Einsum(s, "bti,ig->tbg", x, l.Kernel.Read(s)), l.Bias)
	gateShape := ops.Slice(s, ops.Shape(s, projected), []int{1}, []int{2})
	inputs, recurrent := raw.TensorListFromTensor(s, projected, gateShape), l.Recurrent.Read(s)

	type loop struct {
		Step, Outputs *runnel.Tensor
		State         LSTMState
	}
	end := ops.While(s, loop{runnel.Scalar[int32](0), raw.TensorListReserve(s, shape, steps, runnel.Float32), state},
		func(s *runnel.Scope, at loop) *runnel.Tensor { return ops.Less(s, at.Step, steps) },
		func(s *runnel.Scope, at loop) loop {
			input := raw.TensorListGetItem(s, inputs, at.Step, gateShape, runnel.Float32)
			gates := ops.Split(s, ops.Add(s, input, ops.MatMul(s, at.State.H, recurrent)), 1, 4)
			c := ops.Add(s, ops.Mul(s, ops.Sigmoid(s, gates[1]), at.State.C),
				ops.Mul(s, ops.Sigmoid(s, gates[0]), ops.Tanh(s, gates[2])))
			h := ops.Mul(s, ops.Sigmoid(s, gates[3]), ops.Tanh(s, c))
			return loop{ops.Add(s, at.Step, 1), raw.TensorListSetItem(s, at.Outputs, at.Step, h), LSTMState{h, c}}
		})
	return ops.Transpose(s, raw.TensorListStack(s, end.Outputs, shape, runnel.Float32), 1, 0, 2), end.State
}
