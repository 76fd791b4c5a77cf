package rnn_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

const steps, batch, inputs, units = 4, 3, 5, 9

var gateCounts = map[string]int{"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}

func random(seed int, shape ...int) dense.Tensor {
	return optest.Random(uint64(seed), dense.Float32, shape...)
}

func doubles(t dense.Tensor) []float64 { return slices.Clone(dense.Data[float64](t.As(dense.Float64))) }

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// step is the plain recurrence. Weights and biases are those of each gate for the input, and then for the state.
func step(mode string, weights, biases []dense.Tensor, x, h, c []float64) []float64 {
	next, gates := make([]float64, units), gateCounts[mode]
	for u := range next {
		affine := func(i int, v []float64) float64 {
			sum := biases[i].Float(u)
			for j := range v {
				sum += weights[i].Row(u).Float(j) * v[j]
			}
			return sum
		}
		gate := func(g int) float64 { return affine(g, x) + affine(gates+g, h) }
		switch mode {
		case "lstm":
			c[u] = sigmoid(gate(1))*c[u] + sigmoid(gate(0))*math.Tanh(gate(2))
			next[u] = sigmoid(gate(3)) * math.Tanh(c[u])
		case "gru":
			z := sigmoid(gate(1))
			next[u] = z*h[u] + (1-z)*math.Tanh(affine(2, x)+sigmoid(gate(0))*affine(5, h))
		case "rnn_tanh":
			next[u] = math.Tanh(gate(0))
		default:
			next[u] = max(gate(0), 0)
		}
	}
	return next
}

type model struct {
	mode               string
	layers, directions int
	weights, biases    []dense.Tensor
}

func newModel(mode string, layers, directions int) model {
	m, gates := model{mode: mode, layers: layers, directions: directions}, gateCounts[mode]
	for i := range layers * directions * 2 * gates {
		columns := units
		if cell := i / gates / 2; i/gates%2 == 0 && cell < directions {
			columns = inputs
		} else if i/gates%2 == 0 {
			columns = directions * units
		}
		m.weights, m.biases = append(m.weights, random(10+i, units, columns)), append(m.biases, random(100+i, units))
	}
	return m
}

func (m model) attrs() op.Attrs {
	return op.Attrs{"rnn_mode": m.mode, "direction": []string{"unidirectional", "bidirectional"}[m.directions-1]}
}

func (m model) sizes() []dense.Tensor {
	return []dense.Tensor{dense.Scalar(int32(m.layers)), dense.Scalar(int32(units)), dense.Scalar(int32(inputs))}
}

func (m model) params(t *testing.T) dense.Tensor {
	return optest.Run(t, "CudnnRNNCanonicalToParams", m.attrs(), slices.Concat(m.sizes(), m.weights, m.biases)...)[0]
}

// reference returns the outputs and the final states for time-major inputs.
func (m model) reference(x, h0, c0 dense.Tensor, lengths []int) []dense.Tensor {
	y, h, c := dense.New(dense.Float64, steps, batch, m.directions*units), doubles(h0), doubles(c0)
	for b, length := range lengths {
		var sequence [][]float64
		for t := range length {
			sequence = append(sequence, doubles(x.Row(t).Row(b)))
		}
		for layer := range m.layers {
			outputs := make([][]float64, length)
			for direction := range m.directions {
				cell := layer*m.directions + direction
				state, first := (cell*batch+b)*units, cell*2*gateCounts[m.mode]
				for i := range length {
					t := []int{i, length - 1 - i}[direction]
					next := step(m.mode, m.weights[first:], m.biases[first:], sequence[t], h[state:][:units], c[state:])
					copy(h[state:], next)
					outputs[t] = append(outputs[t], next...)
				}
			}
			sequence = outputs
		}
		for t, output := range sequence {
			copy(dense.Data[float64](y.Row(t).Row(b)), output)
		}
	}
	return []dense.Tensor{y, dense.Of(h, h0.Shape()...), dense.Of(c, h0.Shape()...)}
}

func TestMatchesThePlainRecurrence(t *testing.T) {
	for mode := range gateCounts {
		for _, m := range []model{newModel(mode, 1, 1), newModel(mode, 2, 1), newModel(mode, 2, 2)} {
			t.Run(fmt.Sprint(mode, m.layers, m.directions), func(t *testing.T) {
				cells, params, outputs := m.layers*m.directions, m.params(t).Constant(), 2
				if mode == "lstm" {
					outputs = 3
				}
				x, h, c := random(1, steps, batch, inputs), random(2, cells, batch, units),
					random(3, cells, batch, units)
				check := func(got []dense.Tensor, lengths ...int) {
					for i, want := range m.reference(x, h, c, lengths)[:outputs] {
						optest.Close(t, got[i], want.As(dense.Float32), 1e-4)
					}
				}
				check(optest.Run(t, "CudnnRNN", m.attrs(), x, h, c, params), steps, steps, steps)
				check(optest.Run(t, "CudnnRNNV3", m.attrs(), x, h, c, params, dense.Of([]int32{2, 4, 0})), 2, 4, 0)
			})
		}
	}
}

// Keras puts the batch first, concatenates the parameters itself, and gives a GRU a scalar for its unused state.
func TestKerasForm(t *testing.T) {
	swap := func(x dense.Tensor) dense.Tensor {
		return optest.Run(t, "Transpose", nil, x, dense.Of([]int32{1, 0, 2}))[0]
	}
	for _, mode := range []string{"lstm", "gru"} {
		m, x, h := newModel(mode, 1, 1), random(1, steps, batch, inputs), random(2, 1, batch, units)
		var params []float32
		for _, part := range slices.Concat(m.weights, m.biases) {
			params = append(params, dense.Data[float32](part)...)
		}
		c := swap(h)
		if mode == "gru" {
			c = dense.Scalar(float32(0))
		}
		got := optest.Run(t, "CudnnRNNV3", op.Attrs{"rnn_mode": mode, "time_major": false},
			swap(x), swap(h), c, dense.Of(params), dense.Of([]int32{4, 1, 3}))
		for i, want := range m.reference(x, h, h, []int{4, 1, 3})[:2] {
			optest.Close(t, swap(got[i]), want.As(dense.Float32), 1e-5)
		}
	}
}

func TestSkipInput(t *testing.T) {
	attrs := op.Attrs{"rnn_mode": "rnn_relu", "input_mode": "skip_input"}
	x, h := dense.Of([]float32{1, 2}, 2, 1, 1), dense.Of([]float32{3}, 1, 1, 1)
	got := optest.Run(t, "CudnnRNNV2", attrs, x, h, h, dense.Of([]float32{2, 10, 100}))
	optest.Close(t, got[0], dense.Of([]float32{117, 346}, 2, 1, 1), 0)
}

func TestParamsConvertBothWays(t *testing.T) {
	m := newModel("gru", 2, 2)
	params, sized, split := m.params(t), m.attrs(), m.attrs()
	sized["T"], sized["S"], split["num_params"] = dense.Float32, dense.Int32, len(m.weights)
	size := optest.Run(t, "CudnnRNNParamsSize", sized, m.sizes()...)[0]
	optest.Close(t, size, dense.Of([]int32{int32(params.Len())}), 0)
	got := optest.Run(t, "CudnnRNNParamsToCanonical", split, append(m.sizes(), params)...)
	if !slices.EqualFunc(got, slices.Concat(m.weights, m.biases), dense.Equal) {
		t.Error("the parameters did not come back")
	}
}

func TestErrors(t *testing.T) {
	x, h, params := random(1, steps, batch, inputs), random(2, 1, batch, units), newModel("lstm", 1, 1).params(t)
	optest.Fails(t, status.InvalidArgument, "params has 10 values", "CudnnRNN", nil, x, h, h, random(3, 10))
	optest.Fails(t, status.InvalidArgument, "lacks a state",
		"CudnnRNN", op.Attrs{"direction": "bidirectional"}, x, h, h, params)
	optest.Fails(t, status.InvalidArgument, "sequence 1 has length 5",
		"CudnnRNNV3", nil, x, h, h, params, dense.Of([]int32{1, 5, 1}))
	optest.Fails(t, status.Unimplemented, "projections", "CudnnRNNV3", op.Attrs{"num_proj": 2}, x, h, h, params,
		dense.Of([]int32{1, 1, 1}))
}
