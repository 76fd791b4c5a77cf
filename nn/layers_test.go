package nn_test

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/nn"
	"github.com/runnel-ml/runnel/ops"
)

type (
	scope  = *runnel.Scope
	tensor = *runnel.Tensor
	layer  = func(scope, tensor) tensor
)

func data(t *testing.T, x tensor) []float32 {
	t.Helper()
	values, err := runnel.Data[float32](x)
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func checkClose(t *testing.T, what string, got, want []float32, tolerance float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float32) bool {
		return math.Abs(float64(a-b)) <= tolerance*(1+math.Abs(float64(b)))
	}) {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// checkSlope compares a variable's gradient with a finite difference of the loss, over steps of h along a direction.
func checkSlope(t *testing.T, s scope, v *runnel.Variable, grad, direction tensor, h float64, loss func() tensor) {
	t.Helper()
	start := v.Read(s)
	at := func(distance float64) tensor {
		_ = v.Assign(s, ops.Add(s, start, ops.Mul(s, direction, distance)))
		return loss()
	}
	slope := ops.Div(s, ops.Sub(s, at(h), at(-h)), 2*h)
	checkClose(t, v.Name(), data(t, ops.Sum(s, ops.Mul(s, grad, direction))), data(t, slope), 5e-3)
	at(0)
}

func floats(values ...float32) tensor { return runnel.FromSlice(values) }

var layers = []struct {
	name    string
	in, out runnel.Shape
	make    func(*nn.Params) layer
}{
	{"dense", runnel.Shape{2, 3}, runnel.Shape{2, 4}, func(p *nn.Params) layer { return nn.NewDense(p, 3, 4).Call }},
	{"dense of steps", runnel.Shape{2, 5, 3}, runnel.Shape{2, 5, 4}, func(p *nn.Params) layer {
		return nn.NewDense(p, 3, 4).Call
	}},
	{"convolution", runnel.Shape{2, 5, 5, 2}, runnel.Shape{2, 3, 3, 4}, func(p *nn.Params) layer {
		return nn.NewConv2D(p, 2, 4, 3, ops.SamePadding(), ops.Stride(2, 2)).Call
	}},
	{"layer norm", runnel.Shape{2, 3, 4}, runnel.Shape{2, 3, 4}, func(p *nn.Params) layer {
		return nn.NewLayerNorm(p, 4).Call
	}},
	{"batch norm", runnel.Shape{2, 3, 4}, runnel.Shape{2, 3, 4}, func(p *nn.Params) layer {
		l := nn.NewBatchNorm(p, 4)
		return func(s scope, x tensor) tensor { return l.Call(s, x, true) }
	}},
	{"attention", runnel.Shape{2, 3, 4}, runnel.Shape{2, 3, 4}, func(p *nn.Params) layer {
		l := nn.NewAttention(p, 4, 2, 3)
		return func(s scope, x tensor) tensor { return l.Call(s, x, x, nn.CausalMask(s, x)) }
	}},
	{"lstm", runnel.Shape{2, 4, 3}, runnel.Shape{2, 4, 2}, func(p *nn.Params) layer {
		l := nn.NewLSTM(p, 3, 2)
		return func(s scope, x tensor) tensor {
			outputs, last := l.Call(s, x, nn.LSTMState{})
			return ops.Add(s, outputs, ops.ExpandDims(s, last.C, 1))
		}
	}},
}

// Each gradient must match a finite difference along a random direction, and be the same traced with open sizes.
func TestLayerGradients(t *testing.T) {
	for _, c := range layers {
		t.Run(c.name, func(t *testing.T) {
			s := runnel.New().Scope(t.Context())
			p, random := nn.NewParams(s, 1), ops.NewGenerator(s, 1<<40)
			call, x := c.make(p), random.Normal(s, runnel.Float32, c.in...)
			if y := call(s, x); !slices.Equal(y.Shape(), c.out) {
				t.Fatalf("the output is %#v, want the shape %s", y, c.out)
			}
			weights := random.Normal(s, runnel.Float32, c.out...)
			loss := func(s scope, x tensor) tensor { return ops.Sum(s, ops.Mul(s, call(s, x), weights)) }
			gradients := func(s scope, x tensor) []tensor {
				_, grads := runnel.Grad(s, p.Trainable(), func(s scope) tensor { return loss(s, x) })
				return grads
			}
			open := append(slices.Repeat(runnel.Shape{runnel.Open}, len(c.in)-1), c.in.Dim(-1))
			eager, traced := gradients(s, x), runnel.Trace(gradients, runnel.TraceShapes(open)).Call(s, x)
			for i, v := range p.Trainable() {
				checkClose(t, "traced "+v.Name(), data(t, traced[i]), data(t, eager[i]), 1e-4)
				checkSlope(t, s, v, eager[i], random.NormalLike(s, eager[i]), 4e-3, func() tensor { return loss(s, x) })
			}
		})
	}
}

func TestBatchNormKeepsMovingAverages(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	p := nn.NewParams(s, 1)
	l, x := nn.NewBatchNorm(p.In("norm"), 1), runnel.FromSlice([]float32{1, 5}, 2, 1)
	l.Momentum, l.Epsilon = 0.5, 1e-4
	train := runnel.Trace(func(s scope, x tensor) tensor { return l.Call(s, x, true) })
	checkClose(t, "training", data(t, train.Call(s, x)), []float32{-1, 1}, 1e-3)
	checkClose(t, "averages", data(t, ops.Concat(s, 0, l.Mean.Read(s), l.Variance.Read(s))), []float32{1.5, 4.5}, 1e-6)
	checkClose(t, "inference", data(t, l.Call(s, x, false)), []float32{-0.2357, 1.6499}, 1e-3)
	names := slices.Sorted(maps.Keys(p.Variables()))
	if got := strings.Join(names, " "); got != "norm/beta norm/gamma norm/moving_mean norm/moving_variance" ||
		len(p.Trainable()) != 2 {
		t.Errorf("the variables are %s, %d of them trainable", got, len(p.Trainable()))
	}
}

func TestDropoutDrawsAnewOnEachCall(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	l, x := nn.NewDropout(nn.NewParams(s, 1), 0.25), ops.Fill(s, runnel.Scalar[float32](3), 10000)
	train := runnel.Trace(func(s scope, x tensor) tensor { return l.Call(s, x, true) })
	first, second := train.Call(s, x), train.Call(s, x)
	checkClose(t, "mean", data(t, ops.Mean(s, first)), []float32{3}, 0.02)
	checkClose(t, "values", slices.Compact(slices.Sorted(slices.Values(data(t, first)))), []float32{0, 4}, 1e-6)
	if slices.Equal(data(t, first), data(t, second)) || l.Call(s, x, false) != x {
		t.Error("two calls dropped the same elements, or inference dropped some")
	}
}

func TestCausalAttentionIgnoresTheFuture(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	l, x := nn.NewAttention(nn.NewParams(s, 1), 4, 2, 2), ops.NewGenerator(s, 2).Normal(s, runnel.Float32, 1, 5, 4)
	start := ops.Slice(s, x, []int{0, 0, 0}, []int{1, 3, 4})
	checkClose(t, "the first steps", data(t, l.Call(s, x, x, nn.CausalMask(s, x)))[:12],
		data(t, l.Call(s, start, start, nn.CausalMask(s, start))), 1e-5)
}

func TestMaskedAttentionInHalfPrecision(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	half := func(value float32, shape ...int) *runnel.Variable {
		return runnel.NewVariable(s, ops.Cast(s, runnel.FromSlice([]float32{value}, shape...), runnel.Float16))
	}
	one, zero := half(1, 1, 1, 1), half(0, 1, 1)
	l := nn.Attention{
		Query: one, Key: one, Value: one, Output: one, QueryBias: zero, KeyBias: zero, ValueBias: zero, OutputBias: half(0, 1),
	}
	x := ops.Cast(s, runnel.FromSlice([]float32{1, 20}, 1, 2, 1), runnel.Float16)
	checkClose(t, "attention", data(t, ops.Cast(s, l.Call(s, x, x, nn.CausalMask(s, x)), runnel.Float32)), []float32{1, 20}, 0)
}

func TestInitializers(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	random := ops.NewGenerator(s, 1)
	for name, c := range map[string]struct {
		init     nn.Initializer
		variance float32
	}{
		"uniform": {nn.Uniform(3), 3}, "normal": {nn.Normal(2), 4},
		"glorot": {nn.GlorotUniform, 2.0 / (4 * 250)}, "he": {nn.HeNormal, 2.0 / (4 * 50)},
	} {
		variance := ops.Mean(s, ops.Square(s, c.init(s, random, []int{2, 2, 50, 200})))
		checkClose(t, name, data(t, ops.Div(s, variance, c.variance)), []float32{1}, 0.02)
	}
	wide, tall := nn.Orthogonal(s, random, []int{2, 7}), nn.Orthogonal(s, random, []int{7, 2})
	checkClose(t, "wide", data(t, ops.MatMul(s, wide, wide, ops.TransposeB())), []float32{1, 0, 0, 1}, 1e-6)
	checkClose(t, "tall", data(t, ops.MatMul(s, tall, tall, ops.TransposeA())), []float32{1, 0, 0, 1}, 1e-6)
}

func TestLosses(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	logits := runnel.FromSlice([]float32{0, 0, 1000, 0}, 1, 2, 2)
	for name, c := range map[string]struct {
		loss tensor
		want float32
	}{
		"classes":       {nn.CrossEntropy(s, logits, runnel.FromSlice([]int{0, 1}, 1, 2)), (math.Ln2 + 1000) / 2},
		"probabilities": {nn.CrossEntropy(s, logits, runnel.FromSlice([]float32{.5, .5, 1, 0}, 1, 2, 2)), math.Ln2 / 2},
		"binary":        {nn.BinaryCrossEntropy(s, floats(0, 1000, -1000), floats(1, 1, 1)), (math.Ln2 + 1000) / 3},
		"squared":       {nn.MeanSquaredError(s, floats(1, 5), floats(2, 2)), 5},
		"absolute":      {nn.MeanAbsoluteError(s, floats(1, 5), floats(2, 2)), 2},
		"huber":         {nn.Huber(s, floats(1, 5), floats(2, 2), 2), (0.5 + 4) / 2},
	} {
		checkClose(t, name, data(t, c.loss), []float32{c.want}, 1e-6)
	}
}

func TestMistakesPoison(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	p, x := nn.NewParams(s, 1), runnel.Zeros(runnel.Float32, 2, 1)
	nn.NewDense(p, 1, 1)
	for want, y := range map[string]tensor{
		`two variables are named "kernel"`: nn.NewDense(p, 1, 1).Call(s, x),
		"-3":                               nn.NewLSTM(p.In("a"), 1, -3).Bias.Read(s),
		"-5":                               nn.NewDense(p.In("b"), -5, 1).Call(s, x),
		"but is 1":                         nn.NewDropout(p.In("c"), 1).Call(s, x, true),
		"[2,1], but their targets [2]":     nn.MeanSquaredError(s, x, floats(1, 2)),
		"must be a matrix":                 p.New("d", nn.Orthogonal, 3).Read(s),
		"positive number of steps":         nn.CosineDecay(1, 0)(s, floats(0)),
		"nil":                              nn.NewBatchNorm(p.In("e"), 1).Call(s, nil, true),
	} {
		if err := y.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
