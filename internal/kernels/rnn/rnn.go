// Package rnn runs cuDNN's recurrent ops on the CPU, so that models exported on a GPU load anywhere.
//
// TensorFlow has no CPU kernels for them to compare with; the tests compare with the recurrences that cuDNN documents,
// and with parameters packed as Keras packs them. Only the forward pass exists, and it computes in float32 whatever the
// dtype. Projections and dropout between layers are refused.
package rnn

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, name := range []string{"CudnnRNN", "CudnnRNNV2", "CudnnRNNV3"} {
		op.Define(name, op.Def{Shape: forwardShape, Kernel: withNetwork(network.forward)})
	}
	op.Define("CudnnRNNParamsSize", op.Def{
		Shape: func(s *op.Infer) error {
			s.Scalars(0, 1, 2)
			s.Set(0, 1)
			return nil
		},
		Kernel: withSizes(func(n network, c *op.Call) error {
			c.Output(0).SetInts([]int{n.size()})
			return nil
		}),
	})
	for _, version := range []string{"", "V2"} {
		op.Define("CudnnRNNCanonicalToParams"+version, op.Def{
			Shape: func(s *op.Infer) error {
				s.Scalars(0, 1, 2)
				s.Set(0, op.Unknown)
				return nil
			},
			Kernel: withSizes(network.join),
		})
		op.Define("CudnnRNNParamsToCanonical"+version, op.Def{
			Shape: func(s *op.Infer) error {
				s.Scalars(0, 1, 2)
				s.WithRank(3, 1)
				return nil
			},
			Kernel: withSizes(network.split),
		})
	}
}

// network is a stack of recurrent layers. Each has a cell for each direction, and cells are numbered layer by layer.
//
// Its parameters are one vector: for each cell the input weights [gates*units, inputs] and the recurrent weights
// [gates*units, units], and after all of those for each cell the input biases and the recurrent biases. The gates of an
// LSTM are input, forget, update and output; those of a GRU are reset, update and candidate.
type network struct {
	mode, inputMode       string
	gates, directions     int
	timeMajor             bool
	layers, units, inputs int
}

func parse(n *op.Node) network {
	net := network{
		mode: n.Str("rnn_mode"), inputMode: n.Str("input_mode"), gates: 1, directions: 1,
		timeMajor: n.Op != "CudnnRNNV3" || n.Bool("time_major"),
	}
	switch net.mode {
	case "lstm":
		net.gates = 4
	case "gru":
		net.gates = 3
	}
	if n.Str("direction") == "bidirectional" {
		net.directions = 2
	}
	return net
}

func withNetwork(run func(network, *op.Call) error) func(*op.Node) (op.Kernel, error) {
	return func(n *op.Node) (op.Kernel, error) {
		if n.Int("num_proj") != 0 {
			return nil, status.Errorf(status.Unimplemented, "num_proj is %d, but projections are not supported",
				n.Int("num_proj"))
		}
		net := parse(n)
		return func(c *op.Call) error { return run(net, c) }, nil
	}
}

// withSizes is withNetwork for the ops whose first inputs are the numbers of layers, units and inputs.
func withSizes(run func(network, *op.Call) error) func(*op.Node) (op.Kernel, error) {
	return withNetwork(func(n network, c *op.Call) error {
		n.setSizes(c.In[0].Int(0), c.In[1].Int(0), c.In[2].Int(0))
		return run(n, c)
	})
}

func (n *network) setSizes(layers, units, inputs int) {
	n.layers, n.units, n.inputs = layers, units, inputs
	if min(layers, units, inputs) < 1 || (n.skipsInput() && inputs != units) {
		op.Failf("there is no network of %d layers, %d units and %d inputs in input mode %s",
			layers, units, inputs, n.inputMode)
	}
	// This is near the number of parameters, which therefore cannot overflow.
	op.Must(dense.CheckShape(dense.Uint8, []int{layers, n.gates, units, units + inputs}))
}

// skipsInput reports whether the first layer adds its input to each gate as it is.
func (n *network) skipsInput() bool {
	return n.inputMode == "skip_input" || (n.inputMode == "auto_select" && n.inputs == n.units)
}

func (n *network) cells() int { return n.layers * n.directions }

// fanIn returns the columns of a cell's input weights.
func (n *network) fanIn(cell int) int {
	switch {
	case cell >= n.directions:
		return n.directions * n.units
	case n.skipsInput():
		return 0
	}
	return n.inputs
}

// weightsAt returns where a cell's weights start. The biases start where those of one more cell would.
func (n *network) weightsAt(cell int) int {
	first := min(cell, n.directions)
	return n.gates * n.units * (cell*n.units + first*n.fanIn(0) + (cell-first)*n.fanIn(n.directions))
}

func (n *network) biasesAt(cell int) int { return n.weightsAt(n.cells()) + cell*2*n.gates*n.units }

func (n *network) size() int { return n.biasesAt(n.cells()) }

func (n *network) checkParams(params dense.Tensor) {
	if params.Len() < n.size() {
		op.Failf("params has %d values, but %d %s layers of %d units on %d inputs need %d",
			params.Len(), n.layers, n.mode, n.units, n.inputs, n.size())
	}
}

// canonical returns the shapes of the separate weights and biases of every gate, of which there must be count.
func (n *network) canonical(count int) (shapes [][]int) {
	half := 2 * n.gates * n.cells()
	if count != 2*half {
		op.Failf("the network has %d weights and as many biases, not %d together", half, count)
	}
	for i := range half {
		columns := n.units
		if i/n.gates%2 == 0 {
			columns = n.fanIn(i / n.gates / 2)
		}
		shapes = append(shapes, []int{n.units, columns})
	}
	for range half {
		shapes = append(shapes, []int{n.units})
	}
	return shapes
}

func (n network) join(c *op.Call) error {
	shapes := n.canonical(len(c.In) - 3)
	for i, part := range c.In[3:] {
		if part.Len() != dense.Count(shapes[i]) {
			return status.Invalidf("parameter %d is %s, but must have the size of %v", i, part.Type(), shapes[i])
		}
	}
	params, at := c.NewOutput(0, n.size()), 0
	for _, part := range c.In[3:] {
		dense.Copy(params, at, part, 0, part.Len())
		at += part.Len()
	}
	return nil
}

func (n network) split(c *op.Call) error {
	n.checkParams(c.In[3])
	at := 0
	for i, shape := range n.canonical(len(c.Out)) {
		c.SetOutput(i, c.In[3].Slice(at, shape))
		at += dense.Count(shape)
	}
	return nil
}
