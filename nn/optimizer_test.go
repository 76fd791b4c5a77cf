package nn_test

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	rtensor "github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/nn"
	"github.com/runnel-ml/runnel/ops"
)

const rate = 0.1

// point is one weight and its optimizer's state, for the rules written out in scalars.
type point struct{ w, m, v float64 }

func adam(p *point, g, step float64) {
	p.m, p.v = 0.9*p.m+0.1*g, 0.999*p.v+0.001*g*g
	p.w -= rate * math.Sqrt(1-math.Pow(0.999, step)) / (1 - math.Pow(0.9, step)) * p.m / (math.Sqrt(p.v) + 1e-7)
}

var rules = map[string]struct {
	rule   nn.Rule
	scalar func(p *point, g, step float64)
}{
	"sgd":      {nn.SGD{}, func(p *point, g, _ float64) { p.w -= rate * g }},
	"momentum": {nn.SGD{Momentum: 0.5}, func(p *point, g, _ float64) { p.m = p.m/2 - rate*g; p.w += p.m }},
	"nesterov": {nn.SGD{Momentum: 0.5, Nesterov: true}, func(p *point, g, _ float64) {
		p.m = p.m/2 - rate*g
		p.w += p.m/2 - rate*g
	}},
	"adam":   {nn.Adam{}, adam},
	"adamw":  {nn.AdamW{WeightDecay: 0.5}, func(p *point, g, step float64) { p.w *= 1 - rate/2; adam(p, g, step) }},
	"exempt": {nn.AdamW{WeightDecay: 0.5, Exempt: func(*runnel.Variable) bool { return true }}, adam},
	"rmsprop": {nn.RMSprop{Momentum: 0.5}, func(p *point, g, _ float64) {
		p.v = 0.9*p.v + 0.1*g*g
		p.m = p.m/2 + rate*g/math.Sqrt(p.v+1e-7)
		p.w -= p.m
	}},
}

// modes are the ways to run a step.
var modes = map[string]func(scope, layer) func(tensor) tensor{
	"eager": func(s scope, f layer) func(tensor) tensor { return func(x tensor) tensor { return f(s, x) } },
	"traced": func(s scope, f layer) func(tensor) tensor {
		traced := runnel.Trace(f)
		return func(x tensor) tensor { return traced.Call(s, x) }
	},
}

// The loss is twice w^2, through a dense gradient and through a sparse one that names its row twice.
func TestRulesMatchTheirFormulas(t *testing.T) {
	for name, c := range rules {
		for mode, prepare := range modes {
			s := runnel.New().Scope(t.Context()).Async()
			w, table := runnel.NewVariable(s, runnel.FromSlice([]float64{3})), runnel.NewVariable(s, floats(7, 3))
			unused := runnel.NewVariable(s, floats(5))
			o := nn.NewOptimizer(s, []*runnel.Variable{w, table, unused}, c.rule, nn.Constant(rate))
			step := prepare(s, func(s scope, ids tensor) tensor {
				return o.Minimize(s, func(s scope) tensor {
					dense := ops.Cast(s, ops.Sum(s, ops.Mul(s, ops.Square(s, w), 2)), runnel.Float32)
					return ops.Add(s, dense, ops.Sum(s, ops.Square(s, ops.Gather(s, table, ids, 0))))
				})
			})
			p := point{w: 3}
			for i := range 4 {
				loss := step(runnel.FromSlice([]int{1, 1}))
				checkClose(t, name+" loss", data(t, loss), []float32{float32(4 * p.w * p.w)}, 1e-4)
				c.scalar(&p, 4*p.w, float64(i+1))
			}
			got := ops.Concat(s, 0, ops.Cast(s, w, runnel.Float32), table.Read(s), unused.Read(s))
			checkClose(t, name+" "+mode, data(t, got), []float32{float32(p.w), 7, float32(p.w), 5}, 1e-4)
		}
	}
}

func TestClips(t *testing.T) {
	for name, c := range map[string]struct {
		clip nn.Clip
		want []float32
	}{
		"value":       {nn.ClipValue(3.5), []float32{3, -3.5, 3.5}},
		"norm":        {nn.ClipNorm(10), []float32{3, -4, 10}},
		"global norm": {nn.ClipGlobalNorm(6.5), []float32{1.5, -2, 6}},
	} {
		s := runnel.New().Scope(t.Context())
		grads := []tensor{floats(3, -4), floats(12)}
		c.clip(s, grads)
		checkClose(t, name, data(t, ops.Concat(s, 0, grads...)), c.want, 1e-6)
	}
}

func TestSchedules(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	steps := floats(0, 5, 10, 20, 50)
	checkClose(t, "exponential", data(t, nn.ExponentialDecay(1, 0.25, 10)(s, steps)),
		[]float32{1, 0.5, 0.25, 0.0625, 1.0 / 1024}, 1e-6)
	checkClose(t, "cosine after warm-up", data(t, nn.Warmup(10, nn.CosineDecay(2, 20))(s, steps)),
		[]float32{0, 1, 2, 1, 0}, 1e-6)
}

func TestABadStepChangesNothing(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	a, b := runnel.NewVariable(s, floats(1)), runnel.NewVariable(s, floats(2))
	weights := []*runnel.Variable{a, b}
	o, good := nn.NewOptimizer(s, weights, nn.Adam{}, nn.Constant(1)), []tensor{floats(1), floats(1)}
	for want, err := range map[string]error{
		"1 gradients for 2": o.Apply(s, good[:1]),
		"float32[2]":        o.Apply(s, []tensor{floats(1), floats(1, 2)}),
		"spoilt":            o.Apply(s, []tensor{floats(1), runnel.Poison(fmt.Errorf("spoilt"))}),
		"has a gradient":    o.Minimize(s, func(scope) tensor { return floats(1) }).Err(),
		"is nil":            nn.NewOptimizer(s, weights, nil, nil).Apply(s, good),
		"but is -1":         nn.NewOptimizer(s, weights, nn.SGD{}, nn.Constant(1), nn.ClipNorm(-1)).Apply(s, good),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if got := fmt.Sprint(a.Read(s), b.Read(s), o.Step().Read(s)); got != "[1] [2] 0" {
		t.Errorf("the weights and the step are %s", got)
	}
}

// network has a layer of each kind that keeps state, and learns which of two ids came first.
type network struct {
	params    *nn.Params
	optimizer *nn.Optimizer
	step      *runnel.Func[[2]tensor, tensor]
}

const vocabulary = 12345

func newNetwork(s scope, rule nn.Rule) *network {
	p := nn.NewParams(s, 1)
	embed, norm := nn.NewEmbedding(p.In("embed"), vocabulary, 8), nn.NewBatchNorm(p.In("norm"), 8)
	lstm, dropout := nn.NewLSTM(p.In("lstm"), 8, 8), nn.NewDropout(p.In("dropout"), 0.1)
	head := nn.NewDense(p.In("head"), 8, 2)
	o := nn.NewOptimizer(s, p.Trainable(), rule, nn.CosineDecay(0.05, 100), nn.ClipGlobalNorm(1))
	return &network{p, o, runnel.Trace(func(s scope, batch [2]tensor) tensor {
		return o.Minimize(s, func(s scope) tensor {
			_, last := lstm.Call(s, norm.Call(s, embed.Call(s, batch[0]), true), nn.LSTMState{})
			return nn.CrossEntropy(s, head.Call(s, dropout.Call(s, last.H, true)), batch[1])
		})
	})}
}

var batch = [2]tensor{runnel.FromValue([][]int{{1, 2, 9}, {2, 1, 9}, {1, 9, 2}}), runnel.FromSlice([]int{0, 1, 0})}

func (n *network) train(t *testing.T, s scope, steps int) (losses []float32) {
	for range steps {
		losses = append(losses, data(t, n.step.Call(s, batch))...)
	}
	return losses
}

func (n *network) state() map[string]*runnel.Variable {
	state := n.params.Variables()
	maps.Copy(state, n.optimizer.Variables())
	return state
}

// address tells where a variable's value lies.
func address(t *testing.T, v *runnel.Variable) *float32 {
	handle, _ := (*rtensor.Handle)(v.Handle()).Host(t.Context())
	value, err := op.Must(op.VariableOf(handle)).Read()
	if err != nil {
		t.Fatal(err)
	}
	defer rtensor.Drop(value)
	return &dense.Data[float32](value)[0]
}

func TestAStepIsOneSparseFunctionThatUpdatesInPlace(t *testing.T) {
	for name, c := range rules {
		s := runnel.New().Scope(t.Context())
		n := newNetwork(s, c.rule)
		first := n.train(t, s, 2)[0]
		for _, v := range n.params.Trainable() {
			before := address(t, v)
			if n.train(t, s, 1); address(t, v) != before {
				t.Errorf("%s: a step copied %s", name, v)
			}
		}
		if last := n.train(t, s, 60)[59]; last > first*0.8 || s.Runtime().Stats().Traces != 1 {
			t.Errorf("%s: the loss went from %v to %v, in %d traces", name, first, last, s.Runtime().Stats().Traces)
		}
		f, err := n.step.Function(s, batch)
		if err != nil {
			t.Fatal(err)
		}
		if table := fmt.Sprintf("float32[%d,8]", vocabulary); strings.Contains(f.String(), table) {
			t.Errorf("%s: the step makes a tensor as large as the embedding table:\n%s", name, f)
		}
	}
}

func TestTrainingResumesFromACheckpoint(t *testing.T) {
	s, dir := runnel.New().Scope(t.Context()), t.TempDir()
	first, second := newNetwork(s, nn.Adam{}), newNetwork(s, nn.Adam{})
	first.train(t, s, 5)
	if err := checkpoint.SaveVariables(s, filepath.Join(dir, "state"), first.state()); err != nil {
		t.Fatal(err)
	}
	if err := op.Must(checkpoint.Open(os.DirFS(dir), "state")).Restore(s, second.state()); err != nil {
		t.Fatal(err)
	}
	checkClose(t, "the losses that follow", second.train(t, s, 5), first.train(t, s, 5), 0)
}
