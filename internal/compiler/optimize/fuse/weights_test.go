package fuse_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	packed "github.com/runnel-ml/runnel/internal/kernels/weights"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// weighted is a function of an input and one large variable, whose batch size is left open.
type weighted struct {
	name           string
	input, weights []int
	build          func(b *builder, x, w edge) edge
	adopted        bool // the specialised plan reads the variable's own memory
}

func filtered(b *builder, x, w edge) edge {
	return b.Op("Conv2D", x, w, op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "SAME"})
}

func product(b *builder, x, w edge) edge { return b.Op("MatMul", x, w) }

var weightedCases = []weighted{
	{"a dense layer", []int{3, 130}, []int{130, 144}, product, true},
	{"columns that leave a partial panel", []int{3, 130}, []int{130, 131}, product, true},
	{"no room for the partial panel", []int{3, 4096}, []int{4096, 4}, product, true},
	{"heads", []int{2, 5, 128}, []int{128, 4, 32}, func(b *builder, x, w edge) edge {
		return b.Op("Einsum", x, w, op.Attrs{"equation": "abc,cde->abde"})
	}, true},
	{"a scaled convolution", []int{1, 5, 5, 128}, []int{1, 1, 128, 136}, func(b *builder, x, w edge) edge {
		return b.Op("Mul", filtered(b, x, w), positive(136))
	}, true},
	{"Winograd", []int{1, 16, 16, 48}, []int{3, 3, 48, 48}, filtered, true},
	{"groups", []int{1, 3, 3, 256}, []int{1, 1, 128, 128}, filtered, true},
	{"a separable block", []int{1, 4, 4, 128}, []int{1, 1, 128, 128}, func(b *builder, x, w edge) edge {
		y := b.Op("Relu6", b.Op("BiasAdd", filtered(b, x, w), weights(128)))
		y = b.Op("DepthwiseConv2dNative", y, weights(3, 3, 128, 1), op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "SAME"})
		return b.Op("BiasAdd", filtered(b, b.Op("BiasAdd", y, weights(128)), w), weights(128))
	}, true},
	{"a gate that moves to the weights", []int{1, 28, 28, 128}, []int{1, 1, 128, 128}, func(b *builder, x, w edge) edge {
		return filtered(b, b.Op("Mul", x, b.Op("Sigmoid", b.Op("Mean", x, []int{1, 2}, op.Attrs{"keep_dims": true}))), w)
	}, false},
	{"weights that are also gathered", []int{3, 130}, []int{130, 144}, func(b *builder, x, w edge) edge {
		return b.Op("AddV2", product(b, x, w), b.Op("GatherV2", w, b.Op("ArgMax", x, 1), 0))
	}, false},
	{"weights with two widths", []int{3, 128}, []int{128, 256}, func(b *builder, x, w edge) edge {
		return product(b, product(b, x, w), b.Op("Reshape", w, []int{256, 128}))
	}, false},
}

// start returns the case's variable, which alone holds its value, and a maker of functions that share it.
func (c weighted) start(t *testing.T) (*op.Variable, func(optimize.Pass) (*plan.Function, func() dense.Tensor)) {
	b, env := graphtest.New(t), op.NewEnv(t.Context())
	value := (*dense.Pool)(nil).Clone(weights(c.weights...))
	handle, v := b.Variable(env, "w", value)
	(*dense.Pool)(nil).Release(value)
	b.Outputs = edges{c.build(b, b.Input(dense.Float32, slices.Concat([]int{op.Unknown}, c.input[1:])...), b.Read(handle))}
	x := optest.Random(7, dense.Float32, c.input...)
	return v, func(disable optimize.Pass) (*plan.Function, func() dense.Tensor) {
		f := op.Must(plan.New(b.Graph, plan.Options{Env: env, Freeze: true, Optimize: optimize.Options{Disable: disable}}))
		return f, func() dense.Tensor {
			results := make([]dense.Tensor, 1)
			if err := f.Run(env, []dense.Tensor{x}, results); err != nil {
				t.Error(err)
			}
			return results[0]
		}
	}
}

func (c weighted) adopts(f *plan.Function) bool {
	return len(handles(op.Must(f.Optimized([]op.Shape{op.Dims(c.input...)}, nil)))) > 0
}

// handles returns the handles that the layers of g take as their weights.
func handles(g *graph.Graph) (found []dense.Tensor) {
	for _, n := range g.Nodes {
		for i, e := range n.In {
			if e.DType() == dense.Resource && fused.TakesHandle(n.Node, i) {
				found = append(found, e.Fact().Value)
			}
		}
	}
	return found
}

func TestAdoptedWeightsRemainTheVariablesValue(t *testing.T) {
	for _, c := range weightedCases {
		t.Run(c.name, func(t *testing.T) {
			v, function := c.start(t)
			_, plain := function(optimize.All)
			want := plain()
			for i := range 2 { // the second function finds the weights packed
				f, run := function(0)
				optest.Close(t, run(), want, 1e-3)
				if i == 0 && c.adopts(f) != c.adopted {
					t.Errorf("adopted: got %t, want %t", c.adopts(f), c.adopted)
				}
			}
			f, run := function(0)
			run()
			if !dense.Equal(op.Must(v.Read()), weights(c.weights...)) {
				t.Error("the variable's value changed")
			}
			change := func(w dense.Tensor) error { dense.Data[float32](w)[1] += 100; return nil }
			if err := new(op.Call).Update(v, change); err != nil {
				t.Fatal(err)
			}
			optest.Close(t, run(), plain(), 1e-3)
			if c.adopts(f) || dense.Equal(plain(), want) {
				t.Error("the write had no effect")
			}
		})
	}
}

func TestTwoFunctionsShareOnePackedMatrix(t *testing.T) {
	c, matrices := weightedCases[0], map[any]bool{}
	_, function := c.start(t)
	for range 2 {
		f, run := function(0)
		run()
		for _, handle := range handles(op.Must(f.Optimized(nil, nil))) {
			matrices[packed.Packed(handle)] = true
		}
		if !c.adopts(f) || len(matrices) != 1 {
			t.Errorf("adopted: %t, with %d matrices", c.adopts(f), len(matrices))
		}
	}
}

func TestConstantWeightsArePackedOnceAndLeftAsTheyWere(t *testing.T) {
	w, matrices := weights(130, 144).Constant(), map[any]bool{}
	for range 2 {
		b := graphtest.New(t)
		b.Outputs = edges{b.Op("MatMul", b.Input(dense.Float32, op.Unknown, 130), w)}
		for rows := 1; rows <= 2; rows++ {
			x := weights(rows, 130)
			f, got := optimizetest.Run(t, b, 0, x)
			optest.Close(t, got[0], optest.Run(t, "MatMul", nil, x, weights(130, 144))[0], 0)
			g := op.Must(f.Optimized([]op.Shape{op.Dims(rows, 130)}, nil))
			if count := graphtest.Count(g); count["_Pack"]+count["_Unpack"] > 0 || len(handles(g)) != 1 {
				t.Fatalf("the layer does not take a folded handle:\n%s", g)
			}
			matrices[packed.Packed(handles(g)[0])] = true
		}
	}
	if len(matrices) != 1 || !dense.Equal(w, weights(130, 144)) {
		t.Errorf("the constant changed, or was packed %d times", len(matrices))
	}
}

func TestAFrozenValueThatAFunctionReturnedIsNotOverwritten(t *testing.T) {
	_, function := weighted{input: []int{1}, weights: []int{130, 144}, build: func(_ *builder, _, w edge) edge { return w }}.start(t)
	_, run := function(0)
	w, b := run(), graphtest.New(t)
	b.Outputs = edges{b.Op("MatMul", b.Input(dense.Float32, 3, 130), w)}
	optimizetest.Run(t, b, 0, weights(3, 130))
	if !dense.Equal(w, weights(130, 144)) || !dense.Equal(run(), weights(130, 144)) {
		t.Error("another function packed the value where it lay")
	}
}

func TestReadersNeverSeePackedWeights(t *testing.T) {
	c := weightedCases[0]
	for round := range 40 {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			v, function := c.start(t)
			var held [2]dense.Tensor
			var results [2]dense.Tensor
			var group sync.WaitGroup
			for i := range held {
				_, run := function(0)
				group.Go(func() { results[i] = run() })
				group.Go(func() { held[i] = op.Must(v.Read()) })
			}
			group.Wait()
			for i := range held {
				if !dense.Equal(held[i], weights(c.weights...)) || !dense.Equal(results[i], results[0]) {
					t.Error("a reader or a run saw other weights")
				}
			}
		})
	}
}

func TestAVariableReadAsFloatsKeepsItsDType(t *testing.T) {
	b, env := graphtest.New(t), op.NewEnv(t.Context())
	bits := weights(130, 144).Bitcast(dense.Int32, []int{130, 144})
	value := (*dense.Pool)(nil).Clone(bits)
	handle, v := b.Variable(env, "w", value)
	(*dense.Pool)(nil).Release(value)
	w := b.Op("Bitcast", b.Op("ReadVariableOp", handle, op.Attrs{"dtype": dense.Int32}), op.Attrs{"type": dense.Float32})
	b.Outputs = edges{product(b, b.Input(dense.Float32, 3, 130), w)}
	f := op.Must(plan.New(b.Graph, plan.Options{Env: env, Freeze: true}))
	if err := f.Run(env, []dense.Tensor{weights(3, 130)}, make([]dense.Tensor, 1)); err != nil {
		t.Fatal(err)
	}
	if got := op.Must(v.Read()); !dense.Equal(got, bits) {
		t.Errorf("the variable became %s", got.Type())
	}
}
