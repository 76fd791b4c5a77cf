package autodiff_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

// smooth is a function of two float64 vectors of three elements, to another.
type smooth func(s scope, a, b tensor) tensor

// composer draws random smooth functions.
type composer struct {
	*rand.Rand
	weights *runnel.Variable
	loaded  smooth
}

type loopState struct{ i, x, y tensor }

func (c composer) draw(depth int) (smooth, string) {
	if depth == 0 {
		return c.leaf()
	}
	f, fText := c.draw(depth - 1)
	g, gText := c.draw(depth - 1)
	switch c.IntN(7) {
	case 0:
		return func(s scope, a, b tensor) tensor { return f(s, g(s, a, b), a) }, fmt.Sprintf("%s∘%s", fText, gText)
	case 1:
		return func(s scope, a, b tensor) tensor { return ops.Mul(s, f(s, a, b), g(s, b, a)) },
			fmt.Sprintf("(%s*%s)", fText, gText)
	case 2:
		limit := c.Float64() - 0.5
		return func(s scope, a, b tensor) tensor {
			return ops.Cond(s, ops.Less(s, ops.Sum(s, a), limit),
				func(s scope) tensor { return f(s, a, b) }, func(s scope) tensor { return g(s, b, b) })
		}, fmt.Sprintf("cond(%s, %s)", fText, gText)
	case 3:
		rounds := c.IntN(4)
		return func(s scope, a, b tensor) tensor {
			return ops.While(s, loopState{runnel.Scalar(0), a, vector(1, 2, 3)},
				func(s scope, v loopState) tensor { return ops.Less(s, v.i, rounds) },
				func(s scope, v loopState) loopState {
					return loopState{ops.Add(s, v.i, 1), ops.Tanh(s, f(s, v.y, b)), ops.Sin(s, ops.Add(s, v.x, v.y))}
				}).x
		}, fmt.Sprintf("while%d(%s)", rounds, fText)
	case 4:
		traced := runnel.Trace(func(s scope, in [2]tensor) tensor { return f(s, in[0], in[1]) })
		return func(s scope, a, b tensor) tensor { return traced.Call(s, [2]tensor{a, b}) }, "call(" + fText + ")"
	case 5:
		traced := runnel.Trace(func(s scope, in [2]tensor) tensor { return f(s, in[0], in[1]) },
			runnel.TraceShapes(nil, nil))
		return func(s scope, a, b tensor) tensor {
			function := must(traced.Function(s.On(""), [2]tensor{vector(), vector()}))
			out, _ := function.Call(s, a, b) // the result holds the error
			return out[0]
		}, "function(" + fText + ")"
	}
	return func(s scope, a, b tensor) tensor {
		return ops.Add(s, f(s, a, b), g(s, a, b))
	}, fmt.Sprintf("(%s+%s)", fText, gText)
}

func (c composer) leaf() (smooth, string) {
	switch c.IntN(7) {
	case 0:
		return func(s scope, a, b tensor) tensor { return ops.Mul(s, ops.Sin(s, a), b) }, "sin"
	case 1:
		return func(s scope, a, _ tensor) tensor { return a }, "a"
	case 2:
		return func(s scope, a, b tensor) tensor { return ops.Mul(s, ops.Softmax(s, a), ops.Mean(s, b)) }, "softmax"
	case 3:
		return func(s scope, a, b tensor) tensor {
			return ops.Mul(s, ops.Gather(s, a, runnel.FromSlice([]int32{2, 0, 2}), 0), b)
		}, "gather"
	case 4:
		return func(s scope, a, _ tensor) tensor {
			rows := ops.Gather(s, c.weights, runnel.FromSlice([]int32{1, 1, 0}), 0)
			return ops.Mul(s, ops.Sigmoid(s, ops.Mul(s, a, c.weights)), rows)
		}, "variable"
	case 5:
		return func(s scope, a, _ tensor) tensor {
			y := ops.Exp(s, ops.Tanh(s, a))
			return runnel.CustomGrad(s, tensors{a}, tensors{y}, func(s scope, up tensors) tensors {
				return tensors{ops.Mul(s, ops.Mul(s, up[0], y), ops.Sub(s, 1, ops.Square(s, ops.Tanh(s, a))))}
			})[0]
		}, "custom"
	}
	return c.loaded, "loaded"
}

// derivative returns the slope of a scalar function along fixed directions in its arguments and the weights.
func derivative(f smooth, weights *runnel.Variable, directions [3]tensor) smooth {
	return func(s scope, a, b tensor) tensor {
		_, grads := runnel.Grad(s, tensors{a, b, weights.Handle()}, func(s scope) tensor { return f(s, a, b) },
			runnel.ZerosIfUnconnected())
		for i := range grads {
			grads[i] = ops.Sum(s, ops.Mul(s, grads[i], directions[i]))
		}
		return ops.AddN(s, grads...)
	}
}

func TestDerivativesMatchFiniteDifferences(t *testing.T) {
	s := newScope(t)
	loaded := loadedFunction(t)
	for seed := range uint64(40) {
		c := composer{Rand: rand.New(rand.NewPCG(seed, 4)), loaded: loaded}
		random := func() tensor { return vector(c.NormFloat64(), c.NormFloat64(), c.NormFloat64()) }
		point, directions := [3]tensor{random(), random(), random()}, [3]tensor{random(), random(), random()}
		c.weights = runnel.NewVariable(s, point[2])
		g, text := c.draw(2 + int(seed%2))
		f := smooth(func(s scope, a, b tensor) tensor { return ops.Sum(s, g(s, a, b)) })
		at := func(f smooth, step float64) float64 {
			moved := slices.Clone(point[:])
			for i := range moved {
				moved[i] = ops.Add(s, point[i], ops.Mul(s, directions[i], step))
			}
			ok(t, c.weights.Assign(s, moved[2]))
			return must(runnel.Item[float64](f(s, moved[0], moved[1])))
		}
		for order := 1; order <= 2; order++ {
			const h = 1e-6
			want := (at(f, h) - at(f, -h)) / (2 * h)
			ok(t, c.weights.Assign(s, point[2]))
			f = derivative(f, c.weights, directions)
			for _, w := range ways {
				out := w.Run(s, func(s scope, x tensors) tensors { return tensors{f(s, x[0], x[1])} }, point[:2])
				if got, err := runnel.Item[float64](out[0]); err != nil ||
					!(math.Abs(got-want) <= 1e-5*(1+math.Abs(want))) {
					t.Errorf("seed %d, %s, order %d of %s: got %v (%v), want %v", seed, w.Name, order, text, got, err,
						want)
				}
			}
		}
	}
}

// loadedFunction returns the signature of a model that has a variable, a branch and a loop.
func loadedFunction(t *testing.T) smooth {
	signature := must(savedmodel.Load(t.Context(), os.DirFS("../../../testdata/models/smooth"))).Signature("")
	return func(s scope, a, b tensor) tensor {
		out, _ := signature.Call(s, runnel.Named{"a": a, "b": b}) // the result holds the error
		return out["y"]
	}
}

func TestGradientReachesLoadedVariables(t *testing.T) {
	model := must(savedmodel.Load(t.Context(), os.DirFS("../../../testdata/models/smooth")))
	s, gain, direction := newScope(t), model.Variables()[0], vector(1, -2, 0.5)
	loss := func(s scope) tensor {
		out, _ := model.Signature("").Call(s, runnel.Named{"a": vector(0.3, 1, -1), "b": vector(0.1, 0.2, -0.7)})
		return ops.Sum(s, out["y"])
	}
	at := func(step float64) float64 {
		ok(t, gain.AssignAdd(s, ops.Mul(s, direction, step)))
		defer func() { ok(t, gain.AssignSub(s, ops.Mul(s, direction, step))) }()
		return must(runnel.Item[float64](loss(s)))
	}
	want := (at(1e-6) - at(-1e-6)) / 2e-6
	for _, w := range ways {
		slope := w.Run(s, func(s scope, _ tensors) tensors {
			_, grads := runnel.Grad(s, model.Variables(), loss)
			return tensors{ops.Sum(s, ops.Mul(s, grads[0], direction))}
		}, nil)
		if got, err := runnel.Item[float64](slope[0]); err != nil || math.Abs(got-want) > 1e-6 {
			t.Errorf("%s: got %v (%v), want %v", w.Name, got, err, want)
		}
	}
}
