package plan

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

type edges = []graph.Edge

// bothWays runs a test on the optimized and on the plain plan.
func bothWays(t *testing.T, b *graphtest.Builder, test func(*testing.T, *Function)) {
	t.Helper()
	for name, disable := range map[string]optimize.Pass{"optimized": 0, "plain": optimize.All} {
		t.Run(name, func(t *testing.T) {
			test(t, mustNew(t, b, Options{Optimize: optimize.Options{Disable: disable}}))
		})
	}
}

func mustNew(t *testing.T, b *graphtest.Builder, opts Options) *Function {
	t.Helper()
	opts.Library = b.Library
	f, err := New(b.Graph, opts)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func call(env *op.Env, f *Function, args ...dense.Tensor) ([]dense.Tensor, error) {
	results := make([]dense.Tensor, len(f.source.Outputs))
	return results, f.Run(env, args, results)
}

func expect(t *testing.T, env *op.Env, f *Function, want string, args ...dense.Tensor) {
	t.Helper()
	if got, err := call(env, f, args...); err != nil {
		t.Error(err)
	} else if got[0].String() != want {
		t.Errorf("f(%v) = %s, want %s", args, got[0], want)
	}
}

func TestLoopWithABranchAndGrowingState(t *testing.T) {
	b := graphtest.New(t)
	b.Outputs = b.Repeat(b.Input(dense.Int32), func(b *graphtest.Builder, s edges) edges {
		odd := b.Op("FloorMod", s[0], 2)
		return b.If(odd, func(b *graphtest.Builder, a edges) edges {
			return edges{b.Op("ConcatV2", a[0], b.Op("Reshape", a[1], []int{1}), 0)}
		}, func(_ *graphtest.Builder, a edges) edges { return a[:1] }, s[1], s[0])
	}, b.Edge([]int{-1}))
	bothWays(t, b, func(t *testing.T, f *Function) {
		expect(t, op.NewEnv(t.Context()), f, "[-1 1 3 5]", dense.Scalar(int32(6)))
		expect(t, op.NewEnv(t.Context()), f, "[-1]", dense.Scalar(int32(0)))
	})
}

func TestRecursion(t *testing.T) {
	b := graphtest.New(t)
	n := b.Input(dense.Int32)
	sum := op.Attrs{"f": op.Func{Name: "sum"}, "Tout": []dense.DType{dense.Int32}}
	b.Define("sum", edges{n}, func(b *graphtest.Builder, a edges) edges {
		return b.If(a[0], func(b *graphtest.Builder, a edges) edges {
			return edges{b.Op("AddV2", a[0], b.Op("PartitionedCall", sum, b.Op("Sub", a[0], 1)))}
		}, func(_ *graphtest.Builder, a edges) edges { return a }, a[0])
	})
	b.Outputs = edges{b.Op("PartitionedCall", sum, n)}
	bothWays(t, b, func(t *testing.T, f *Function) {
		expect(t, op.NewEnv(t.Context()), f, "5050", dense.Scalar(int32(100)))
		if _, err := call(op.NewEnv(t.Context()), f, dense.Scalar(int32(-1))); status.CodeOf(err) != status.ResourceExhausted {
			t.Errorf("endless recursion gave %v", err)
		}
	})
}

func TestDeadBranchesDoNotRun(t *testing.T) {
	b := graphtest.New(t)
	x := b.Input(dense.Int32)
	sides := b.Node("Switch", x, b.Op("Equal", x, 0))
	fallback := b.Edge(-1)
	fallback.Node.Control = []*graph.Node{b.Op("Identity", sides.Out(1)).Node}
	b.Nodes[len(b.Nodes)-2], b.Nodes[len(b.Nodes)-1] = b.Nodes[len(b.Nodes)-1], b.Nodes[len(b.Nodes)-2]
	b.Outputs = edges{b.Op("Merge", fallback, b.Op("FloorDiv", 12, sides.Out(0)))}
	bothWays(t, b, func(t *testing.T, f *Function) {
		expect(t, op.NewEnv(t.Context()), f, "4", dense.Scalar(int32(3)))
		expect(t, op.NewEnv(t.Context()), f, "-1", dense.Scalar(int32(0)))
	})
}

func TestAnEndlessLoopStopsAtItsDeadline(t *testing.T) {
	b := graphtest.New(t)
	b.Outputs = b.Repeat(b.Input(dense.Int32), func(b *graphtest.Builder, s edges) edges {
		return edges{b.Op("AddV2", s[1], 1)}
	}, b.Edge(0))
	bothWays(t, b, func(t *testing.T, f *Function) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		if _, err := call(op.NewEnv(ctx), f, dense.Scalar(int32(1<<31-1))); status.CodeOf(err) != status.DeadlineExceeded {
			t.Errorf("got %v, want a deadline error", err)
		}
		expect(t, op.NewEnv(t.Context()), f, "3", dense.Scalar(int32(3)))
	})
}

func TestErrorsNameTheNodeAndTheInput(t *testing.T) {
	b := graphtest.New(t)
	b.Outputs = b.Call(func(b *graphtest.Builder, a edges) edges {
		return edges{b.Op("GatherV2", []int{1, 2}, a[0], 0)}
	}, b.Input(dense.Int32, op.Unknown))
	bothWays(t, b, func(t *testing.T, f *Function) {
		for want, arg := range map[string]dense.Tensor{
			`GatherV2 (node "GatherV2_3", inputs int32[2], int32[1], int32[])`: dense.Of([]int32{2}),
			`input "arg0" must be int32[?], but is int32[]`:                    dense.Scalar(int32(0)),
			`input "arg0" must be int32[?], but is int64[1]`:                   dense.Of([]int64{0}),
		} {
			if _, err := call(op.NewEnv(t.Context()), f, arg); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	})
}

func TestAFrozenVariableThawsWhenWrittenFromOutside(t *testing.T) {
	b, env := graphtest.New(t), op.NewEnv(t.Context())
	handle, v := b.Variable(env, "w", dense.Scalar(float32(2)))
	b.Outputs = edges{b.Op("Mul", b.Input(dense.Float32), b.Read(handle))}
	f := mustNew(t, b, Options{Env: env, Freeze: true})
	reads := func() int { return graphtest.Count(op.Must(f.Optimized(nil, nil)))["ReadVariableOp"] }
	if expect(t, env, f, "6", dense.Scalar(float32(3))); reads() != 0 {
		t.Error("the variable was not frozen")
	}
	for _, want := range []string{"9", "12"} {
		if _, err := op.Eval(env, "AssignAddVariableOp", nil, v.Handle(), dense.Scalar(float32(1))); err != nil {
			t.Fatal(err)
		}
		if expect(t, env, f, want, dense.Scalar(float32(3))); reads() != 1 {
			t.Error("the variable is still frozen")
		}
	}
}

func TestReadsKeepTheirPlaceAmongWrites(t *testing.T) {
	b, env := graphtest.New(t), op.NewEnv(t.Context())
	handle, _ := b.Variable(env, "w", dense.New(dense.Float32, 1))
	before := b.Read(handle)
	b.Repeat(3, func(b *graphtest.Builder, s edges) edges {
		b.Node("AssignAddVariableOp", s[1], dense.Of([]float32{1}))
		return s[1:]
	}, handle)
	b.Outputs = edges{b.Op("ConcatV2", before, b.Read(handle), 0)}
	f := mustNew(t, b, Options{Env: env, Freeze: true})
	expect(t, env, f, "[0 3]")
	expect(t, env, f, "[3 6]")
}

func perceptron(t *testing.T) *graphtest.Builder {
	b := graphtest.New(t)
	x := b.Input(dense.Float32, op.Unknown, 16)
	for layer := range uint64(3) {
		x = b.Op("MatMul", x, optest.Random(layer, dense.Float32, 16, 16))
		x = b.Op("Tanh", b.Op("BiasAdd", x, optest.Random(layer+10, dense.Float32, 16)))
	}
	b.Outputs = edges{b.Op("Softmax", x)}
	return b
}

func TestManyShapesFromManyGoroutines(t *testing.T) {
	b := perceptron(t)
	f, plain := mustNew(t, b, Options{}), mustNew(t, b, Options{Optimize: optimize.Options{Disable: optimize.All}})
	var wg sync.WaitGroup
	for g := range 8 {
		wg.Go(func() {
			var inputs, kept []dense.Tensor
			for i := range 300 {
				inputs = append(inputs, optest.Random(uint64(g), dense.Float32, i%100, 16))
				kept = append(kept, op.Must(call(op.NewEnv(t.Context()), f, inputs[i]))[0])
			}
			for i, x := range inputs {
				optest.Close(t, kept[i], op.Must(call(op.NewEnv(t.Context()), plain, x))[0], 1e-5)
			}
		})
	}
	wg.Wait()
}

func TestAWarmRunAllocatesOnlyItsOutput(t *testing.T) {
	f, env := mustNew(t, perceptron(t), Options{}), op.NewEnv(t.Context())
	args, results := []dense.Tensor{optest.Random(1, dense.Float32, 2, 16)}, make([]dense.Tensor, 1)
	fewest := 100.0 // the race detector makes pools drop some of what they are given
	for range 20 {
		fewest = min(fewest, testing.AllocsPerRun(1, func() { _ = f.Run(env, args, results) }))
	}
	if fewest > 1 || !results[0].Valid() {
		t.Errorf("a warm run made %v allocations and the result %s", fewest, results[0])
	}
}

func TestAMustCompileMarkRulesOutTheFallback(t *testing.T) {
	for _, c := range []struct {
		name           string
		function, call any
		disable        optimize.Pass
		fails          bool
	}{
		{"unmarked", nil, nil, 0, false},
		{"function", true, nil, 0, true},
		{"call", false, true, 0, true},
		{"the call's mark wins", true, false, 0, false},
		{"without the JIT", true, true, optimize.JIT, false},
	} {
		b := graphtest.New(t)
		x := b.Input(dense.Int64)
		attrs := op.Attrs{"Tout": []dense.DType{dense.Variant}, mustCompile: c.call}
		attrs["f"] = b.Define("f", edges{x}, func(b *graphtest.Builder, a edges) edges {
			b.Attrs = op.Attrs{mustCompile: c.function}
			return b.Apply("TensorDataset", op.Attrs{"output_shapes": []op.Shape{{}}}, a...)
		})
		b.Outputs = b.Apply("PartitionedCall", attrs, x)
		_, err := New(b.Graph, Options{
			Library: b.Library, Optimize: optimize.Options{Disable: c.disable},
			Foreign: func(*graph.Node) op.Kernel { return func(*op.Call) error { return nil } },
		})
		if (err != nil) != c.fails || (c.fails && !strings.Contains(err.Error(), "TensorDataset")) {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}

func TestArraysWithStringHandlesEndWithTheirRun(t *testing.T) {
	b := graphtest.New(t)
	b.Outputs = edges{b.Op("TensorArrayV2", b.Input(dense.Int32), op.Attrs{"dtype": dense.Float32})}
	bothWays(t, b, func(t *testing.T, f *Function) {
		env := op.NewEnv(t.Context())
		handle := op.Must(call(env, f, dense.Scalar(int32(3))))[0]
		_, err := op.Eval(env, "TensorArraySizeV2", nil, handle, dense.Scalar(float32(0)))
		if status.CodeOf(err) != status.NotFound {
			t.Errorf("looking the array up after its run gave the error %v, want that it is not found", err)
		}
	})
}
