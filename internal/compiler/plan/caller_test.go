package plan

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/op"
)

// batched calls a function of an int32 vector through a kernel.
func batched(b *graphtest.Builder, function string, x graph.Edge) edges {
	one := []dense.DType{dense.Int32}
	return edges{b.Op("BatchFunction", op.Attrs{
		"f": op.Func{Name: function}, "Tin": one, "Tcaptured": []dense.DType{}, "Tout": one,
		"num_batch_threads": 1, "batch_timeout_micros": 0, "max_batch_size": 8,
	}, x)}
}

func TestAKernelCallsAFunction(t *testing.T) {
	x := dense.Of([]int32{1, 2})
	for name, c := range map[string]struct {
		body  func(b *graphtest.Builder, a edges) edges
		gives string
		fails status.Code
	}{
		"plain": {gives: "[-1 -2]", body: func(b *graphtest.Builder, a edges) edges { return edges{b.Op("Neg", a[0])} }},
		"recursive": {fails: status.ResourceExhausted, body: func(b *graphtest.Builder, a edges) edges {
			return batched(b, "f", a[0])
		}},
		"endless": {fails: status.DeadlineExceeded, body: func(b *graphtest.Builder, a edges) edges {
			return b.Repeat(b.Edge(1<<31-1), func(b *graphtest.Builder, s edges) edges {
				return edges{b.Op("AddV2", s[1], 1)}
			}, a[0])
		}},
	} {
		t.Run(name, func(t *testing.T) {
			b := graphtest.New(t)
			in := b.Input(dense.Int32, op.Unknown)
			b.Define("f", edges{in}, c.body)
			b.Outputs = batched(b, "f", in)
			bothWays(t, b, func(t *testing.T, f *Function) {
				ctx := t.Context()
				if c.fails == status.DeadlineExceeded {
					var cancel func()
					ctx, cancel = context.WithTimeout(ctx, 20*time.Millisecond)
					defer cancel()
				}
				out, err := call(op.NewEnv(ctx), f, x)
				if status.CodeOf(err) != c.fails || err == nil && out[0].String() != c.gives {
					t.Errorf("got %v, %v", out, err)
				}
			})
		})
	}
}

func TestACancelledRunUndoesWhatACalleeWrote(t *testing.T) {
	b, env := graphtest.New(t), op.NewEnv(t.Context())
	_, v := b.Variable(env, "v", dense.Of([]int32{1}))
	in := b.Input(dense.Int32, 1)
	b.Define("f", edges{in}, func(b *graphtest.Builder, a edges) edges {
		handle := b.Op("VarHandleOp", op.Attrs{"dtype": dense.Int32, "shape": []int{1}, "shared_name": "v"})
		b.Targets = append(b.Targets, b.Node("AssignAddVariableOp", handle, a[0]))
		return a
	})
	b.Outputs = b.Repeat(b.Edge(1<<31-1), func(b *graphtest.Builder, s edges) edges {
		return batched(b, "f", s[1])
	}, in)
	ctx, cancel := context.WithCancel(t.Context())
	env.Context = ctx
	err := mustNew(t, b, Options{}).Call(env, []dense.Tensor{dense.Of([]int32{5})}, make([]dense.Tensor, 1), nil,
		func(n *graph.Node, _ []dense.Tensor, _ time.Time, _ time.Duration) {
			if n.Op == "BatchFunction" {
				cancel()
			}
		})
	if got := op.Must(v.Read()).String(); status.CodeOf(err) != status.Cancelled || got != "[1]" || v.Version() < 3 {
		t.Errorf("got %v, and the variable is %s after %d writes", err, got, v.Version())
	}
}

func TestACalleeMayKeepWhatAKernelGivesIt(t *testing.T) {
	b, env, one := graphtest.New(t), op.NewEnv(t.Context()), []dense.DType{dense.Int32}
	_, v := b.Variable(env, "v", dense.Of([]int32{0, 0}))
	in := b.Input(dense.Int32, op.Unknown)
	b.Define("f", edges{in}, func(b *graphtest.Builder, a edges) edges {
		handle := b.Op("VarHandleOp", op.Attrs{"dtype": dense.Int32, "shape": []int{2}, "shared_name": "v"})
		b.Targets = append(b.Targets, b.Node("AssignVariableOp", handle, a[0]))
		return a
	})
	b.Outputs = edges{b.Op("BatchFunction", op.Attrs{
		"f": op.Func{Name: "f"}, "Tin": one, "Tcaptured": []dense.DType{}, "Tout": one,
		"num_batch_threads": 1, "batch_timeout_micros": 0, "max_batch_size": 2, "allowed_batch_sizes": []int{2},
	}, in)}
	cell := new(dense.Cell)
	err := mustNew(t, b, Options{}).Call(env, []dense.Tensor{dense.Of([]int32{5})}, make([]dense.Tensor, 1), cell, nil)
	cell.Reset()
	next, _ := cell.New(dense.Int32, []int{2})
	next.Zero()
	if got := op.Must(v.Read()).String(); err != nil || got != "[5 5]" {
		t.Errorf("got %v, and the variable is %s", err, got)
	}
}

func TestACalleeHasAsManyThreadsAsItsCaller(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	b := graphtest.New(t)
	in := b.Input(dense.Int32, 1)
	b.Define("f", edges{in}, func(b *graphtest.Builder, a edges) edges { return edges{b.Op("Neg", a[0])} })
	b.Outputs = batched(b, "f", in)
	threads := map[string]int{}
	err := mustNew(t, b, Options{}).Call(op.NewEnv(t.Context()), []dense.Tensor{dense.Of([]int32{5})},
		make([]dense.Tensor, 1), nil,
		func(n *graph.Node, _ []dense.Tensor, _ time.Time, _ time.Duration) { threads[n.Op] = team.Size() })
	if err != nil || threads["Neg"] != 4 || threads["BatchFunction"] != 4 {
		t.Errorf("got %v, and the threads %v", err, threads)
	}
}
