package random

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// TensorFlow's numbers for algorithms. Its CPU kernels have no ThreeFry.
const (
	algorithmPhilox   = 1
	algorithmThreeFry = 2
	algorithmAuto     = 3
)

// stateLength is the number of words in a generator's variable: two of counter and one of key.
const stateLength = 3

// source returns the generator for one call, and moves any state behind it past the given number of blocks.
type source func(c *op.Call, blocks int) philox

// input returns the index of the first of the named inputs that the node has, or -1.
func input(n *op.Node, names ...string) int {
	for _, name := range names {
		if i, _ := n.InputRange(name); i >= 0 {
			return i
		}
	}
	return -1
}

// sourceOf returns the source that the node's signature calls for.
func sourceOf(n *op.Node) source {
	algorithm := input(n, "alg", "algorithm")
	if seed := input(n, "seed"); seed >= 0 {
		return func(c *op.Call, _ int) philox { return fromSeed(c.In[seed]) }
	}
	if key := input(n, "key"); key >= 0 {
		return func(c *op.Call, _ int) philox {
			checkAlgorithm(c, algorithm)
			counter := dense.Data[uint64](c.In[key+1])
			return philox{Low: counter[0], High: counter[1], Key: dense.Data[uint64](c.In[key])[0]}
		}
	}
	if input(n, "resource") >= 0 {
		return func(c *op.Call, blocks int) philox {
			checkAlgorithm(c, algorithm)
			return advance(c, uint64(blocks))
		}
	}
	first := philox{Key: uint64(n.Int("seed")), High: uint64(n.Int("seed2"))}
	if first == (philox{}) {
		first = philox{Key: rand.Uint64(), High: rand.Uint64()}
	}
	var used atomic.Uint64
	return func(_ *op.Call, blocks int) philox { return first.Skipped(used.Add(uint64(blocks)) - uint64(blocks)) }
}

// checkSource is the part of a shape function that checks the inputs of the source.
func checkSource(s *op.Infer) error {
	for i, arg := range s.Sig.Inputs {
		switch arg.Name {
		case "seed":
			s.Same("the length of seed and the required length", s.WithRank(i, 1)[0], 2)
		case "key":
			s.Same("the length of key and the required length", s.WithRank(i, 1)[0], 1)
		case "counter":
			if n := s.WithRank(i, 1)[0]; n != op.Unknown && n < 2 {
				return status.Invalidf("counter has length %d, but needs 2", n)
			}
		case "alg", "algorithm", "delta":
			s.Scalars(i)
		}
	}
	return nil
}

func checkAlgorithm(c *op.Call, input int) {
	if input < 0 {
		return
	}
	if id := c.In[input].Int(0); id != algorithmPhilox && id != algorithmAuto {
		code := status.InvalidArgument
		if id == algorithmThreeFry && c.In[0].DType() == dense.Resource {
			code = status.Unimplemented
		}
		op.Fail(status.Errorf(code, "algorithm %d is not supported: use %d, which is Philox", id, algorithmPhilox))
	}
}

func fromSeed(seed dense.Tensor) philox { return scrambled(uint64(seed.Int(0)), uint64(seed.Int(1))) }

// advance returns the generator in the variable of input 0, and moves the variable on.
func advance(c *op.Call, blocks uint64) (p philox) {
	err := c.Update(op.Must(op.VariableOf(c.In[0])), func(value dense.Tensor) error {
		if value.DType() != dense.Int64 || value.Rank() != 1 || value.Len() < stateLength {
			return status.Invalidf("a generator's state must be %d int64 values, but is %s", stateLength, value.Type())
		}
		state := dense.Data[uint64](value)
		p = philox{Low: state[0], High: state[1], Key: state[2]}
		after := p.Skipped(blocks)
		state[0], state[1] = after.Low, after.High
		return nil
	})
	return op.Must(p, err)
}

func init() {
	for _, name := range []string{"StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg"} {
		define(name, fixedShapes([]int{1}, []int{2}, nil), op.Always(func(c *op.Call) error {
			p := fromSeed(c.In[0])
			dense.Data[uint64](c.Output(0))[0] = p.Key
			copy(dense.Data[uint64](c.Output(1)), []uint64{p.Low, p.High})
			if len(c.Out) > 2 {
				dense.Data[int32](c.Output(2))[0] = algorithmPhilox
			}
			return nil
		}))
	}
	define("StatelessRandomGetAlg", op.ScalarOutputs, op.Always(func(c *op.Call) error {
		dense.Data[int32](c.Output(0))[0] = algorithmPhilox
		return nil
	}))
	for _, name := range []string{"RngSkip", "RngReadAndSkip"} {
		define(name, fixedShapes([]int{stateLength}), sampling(func(c *op.Call, from source) error {
			p := from(c, c.In[2].Int(0)*perOutput)
			if len(c.Out) > 0 {
				copy(dense.Data[uint64](c.Output(0)), []uint64{p.Low, p.High, p.Key})
			}
			return nil
		}))
	}
}

// define registers an op through which no gradient flows.
func define(name string, shape func(*op.Infer) error, kernel func(*op.Node) (op.Kernel, error)) {
	op.Define(name, op.Def{Shape: shape, Kernel: kernel, Grad: op.NoGradient, Saves: op.SavesNothing, KeepsNothing: true})
}

// sampling is a Def.Kernel that hands a sampler the node's source.
func sampling(sample func(*op.Call, source) error) func(*op.Node) (op.Kernel, error) {
	return func(n *op.Node) (op.Kernel, error) {
		from := sourceOf(n)
		return func(c *op.Call) error { return sample(c, from) }, nil
	}
}

func fixedShapes(shapes ...[]int) func(*op.Infer) error {
	return func(s *op.Infer) error {
		for i := range s.NumOutputs() {
			s.Set(i, shapes[i]...)
		}
		return checkSource(s)
	}
}

// requestedShape is the shape function of an op whose output has the shape that an input spells out.
func requestedShape(s *op.Infer) error {
	shape := input(s.Node, "shape")
	s.WithRank(shape, 1)
	s.Set(0, s.ShapeValue(shape)...)
	return checkSource(s)
}
