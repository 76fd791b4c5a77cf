package ops

import (
	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/ops/raw"
)

// Generator is a stream of random numbers: those of TensorFlow's tf.random.Generator.from_seed, with Philox. Its state
// is a variable, so each draw is a side effect, and a traced function draws anew on every call.
type Generator struct{ state *runnel.Variable }

const philox = 1 // TensorFlow's number for the algorithm

// NewGenerator returns a generator on the scope's device. Like a variable, it cannot be made under a trace. The options
// are those of its state.
func NewGenerator(s *runnel.Scope, seed uint64, options ...runnel.VariableOption) *Generator {
	return &Generator{runnel.NewVariable(s, runnel.FromSlice([]int64{int64(seed), 0, 0}), options...)}
}

// State returns the variable that holds the counter and the key, to save or to restore.
func (g *Generator) State() *runnel.Variable {
	if g == nil {
		return nil
	}
	return g.state
}

// advance reserves the numbers for one draw.
func (g *Generator) advance(s *runnel.Scope, shape *runnel.Tensor) (key, counter *runnel.Tensor) {
	if g == nil {
		failed := runnel.Poison(status.Nil("generator"))
		return failed, failed
	}
	count := Cast(s, Prod(s, Cast(s, shape, runnel.Int64)), runnel.Uint64)
	state := raw.Bitcast(s, raw.RngReadAndSkip(s, g.state.Handle(), integer(philox), count), runnel.Uint64)
	return Slice(s, state, []int{2}, []int{1}), Slice(s, state, []int{0}, []int{2})
}

// A distribution has two ops that give the same numbers. One moves the state on itself. The other takes a key and a
// counter, and is the one that every device has and that tf.random.Generator issues.
type distribution struct{ stateful, stateless *eager.Variants[dense.DType] }

func newDistribution(stateful, stateless string) distribution {
	return distribution{eager.ByAttr[dense.DType](stateful, "dtype"), eager.ByAttr[dense.DType](stateless, "dtype")}
}

var (
	uniform         = newDistribution("StatefulUniform", "StatelessRandomUniformV2")
	normal          = newDistribution("StatefulStandardNormalV2", "StatelessRandomNormalV2")
	truncatedNormal = newDistribution("StatefulTruncatedNormal", "StatelessTruncatedNormalV2")
	integers        = newDistribution("StatefulUniformInt", "StatelessRandomUniformIntV2")

	statefulPhilox = (*runnel.Tensor)(tensor.Number(dense.Int64, int64(philox)))
)

func (g *Generator) draw(
	s *runnel.Scope, d distribution, dtype runnel.DType, shape *runnel.Tensor, bounds ...*runnel.Tensor,
) *runnel.Tensor {
	in := make([]*runnel.Tensor, 0, 6)
	if state := g.State().Handle(); (*eager.Scope)(s).Immediate((*tensor.Handle)(state), (*tensor.Handle)(shape)) {
		return issue(s, d.stateful.Of(dense.DType(dtype)), append(append(in, state, statefulPhilox, shape), bounds...)...)
	}
	key, counter := g.advance(s, shape)
	in = append(in, shape, key, counter, integer(philox))
	return issue(s, d.stateless.Of(dense.DType(dtype)), append(in, bounds...)...)
}

// Uniform returns floats in [0, 1).
func (g *Generator) Uniform(s *runnel.Scope, dtype runnel.DType, shape ...int) *runnel.Tensor {
	return g.draw(s, uniform, dtype, ints(shape...))
}

// UniformLike is [Generator.Uniform] with the dtype and shape of x, which a trace may leave open.
func (g *Generator) UniformLike(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
	return g.draw(s, uniform, x.DType(), Shape(s, x))
}

// Normal returns floats with mean 0 and standard deviation 1.
func (g *Generator) Normal(s *runnel.Scope, dtype runnel.DType, shape ...int) *runnel.Tensor {
	return g.draw(s, normal, dtype, ints(shape...))
}

// NormalLike is [Generator.Normal] with the dtype and shape of x, which a trace may leave open.
func (g *Generator) NormalLike(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
	return g.draw(s, normal, x.DType(), Shape(s, x))
}

// TruncatedNormal is [Generator.Normal] without the values that are more than 2 from the mean.
func (g *Generator) TruncatedNormal(s *runnel.Scope, dtype runnel.DType, shape ...int) *runnel.Tensor {
	return g.draw(s, truncatedNormal, dtype, ints(shape...))
}

// Integers returns integers in [low, high).
func (g *Generator) Integers(s *runnel.Scope, dtype runnel.DType, low, high int, shape ...int) *runnel.Tensor {
	bound := func(n int) *runnel.Tensor {
		x := examine(n)
		return (*runnel.Tensor)(x.resolve(nil, dense.DType(dtype)))
	}
	return g.draw(s, integers, dtype, ints(shape...), bound(low), bound(high))
}
