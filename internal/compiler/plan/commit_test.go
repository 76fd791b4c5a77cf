package plan

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// cancelAfter runs f, and cancels it once it has taken some steps. Before that it calls meanwhile, if set.
func cancelAfter(env op.Env, f *Function, steps int, meanwhile func(), args ...dense.Tensor) error {
	ctx, cancel := context.WithCancel(env.Context)
	defer cancel()
	env.Context = ctx
	return f.Call(&env, args, make([]dense.Tensor, len(f.source.Outputs)), nil,
		func(*graph.Node, []dense.Tensor, time.Time, time.Duration) {
			if steps--; steps == 0 {
				if meanwhile != nil {
					meanwhile()
				}
				cancel()
			}
		})
}

func contents(variables ...*op.Variable) (text string) {
	for _, v := range variables {
		value := op.Must(v.Read())
		text += fmt.Sprint(dense.Data[float32](value))
		(*dense.Pool)(nil).Release(value)
	}
	return text
}

func TestACancelledRunLeavesAllUpdatesOrNone(t *testing.T) {
	env, b := op.NewEnv(t.Context()), graphtest.New(t)
	x := b.Input(dense.Float32, 2, 2)
	first := []dense.Tensor{dense.Scalar[float32](0), graphtest.Weights(2, 2), graphtest.Weights(200, 2), graphtest.Weights(2, 2)}
	handles, variables := make(edges, len(first)), make([]*op.Variable, len(first))
	for i, value := range first {
		handles[i], variables[i] = b.Variable(env, fmt.Sprint(i), value)
	}
	counter, average, table, weight := handles[0], handles[1], handles[2], handles[3]
	b.Node("AssignAddVariableOp", counter, dense.Scalar[float32](1))
	b.Node("AssignVariableOp", average, x)
	b.Node("ResourceScatterAdd", table, []int{3, 7, 3, 5}, graphtest.Weights(4, 2))
	b.Node("ResourceScatterMul", table, []int{3, 9}, x)
	y := b.Repeat(3, func(b *graphtest.Builder, s edges) edges {
		b.Node("ResourceScatterAdd", s[2], []int{5, 6}, s[1])
		return edges{b.Op("MatMul", s[1], s[1]), s[2]}
	}, x, table)[0]
	b.Node("AssignSubVariableOp", weight, y)
	b.Node("AssignAddVariableOp", counter, dense.Scalar[float32](1))
	b.Outputs = edges{b.Op("Neg", y)}

	bothWays(t, b, func(t *testing.T, f *Function) {
		run := func(steps int) (string, error) {
			for i, v := range variables {
				op.Must(0, v.Assign(nil, first[i]))
			}
			err := cancelAfter(*env, f, steps, nil, graphtest.Weights(2, 2))
			return contents(variables...), err
		}
		none, _ := run(1)
		all, err := run(-1)
		if err != nil || all == none {
			t.Fatalf("a whole run gave %v and %s", err, all)
		}
		for steps := 1; ; steps++ {
			got, err := run(steps)
			if err == nil {
				if got != all || steps < 10 {
					t.Errorf("cancelled after %d steps, the run went on and left %s", steps, got)
				}
				return
			}
			if status.CodeOf(err) != status.Cancelled || got != none {
				t.Fatalf("cancelled after %d steps, the run gave %v and left %s", steps, err, got)
			}
		}
	})
}

func TestWritesStayAfterAFailureAndAfterAnothersWrite(t *testing.T) {
	env, b := op.NewEnv(t.Context()), graphtest.New(t)
	handle, v := b.Variable(env, "v", dense.Scalar[float32](0))
	b.Node("AssignAddVariableOp", handle, dense.Scalar[float32](1))
	b.Outputs = edges{b.Op("MatrixInverse", b.Input(dense.Float32, 1, 1))}
	f := mustNew(t, b, Options{Env: env})
	singular := dense.New(dense.Float32, 1, 1)
	if err := cancelAfter(*env, f, -1, nil, singular); status.CodeOf(err) != status.InvalidArgument || contents(v) != "[1]" {
		t.Errorf("a failure gave %v and left %s", err, contents(v))
	}
	another := func() { optest.Run(t, "AssignAddVariableOp", nil, v.Handle(), dense.Scalar[float32](10)) }
	if err := cancelAfter(*env, f, 1, another, singular); status.CodeOf(err) != status.Cancelled || contents(v) != "[12]" {
		t.Errorf("a cancellation after another's write gave %v and left %s", err, contents(v))
	}
}

func TestAStepThatCanBeCancelledStillUpdatesInPlace(t *testing.T) {
	env, b := op.NewEnv(t.Context()), graphtest.New(t)
	table, tableVariable := b.Variable(env, "table", graphtest.Weights(1000, 64))
	weight, weightVariable := b.Variable(env, "weight", graphtest.Weights(64, 64))
	x := b.Input(dense.Float32, 64, 64)
	b.Node("ResourceScatterAdd", table, []int{1}, graphtest.Weights(1, 64))
	y := b.Op("MatMul", x, x)
	b.Node("AssignSubVariableOp", weight, y)
	b.Outputs = edges{b.Op("Sum", y, []int{0, 1})}
	f := mustNew(t, b, Options{Env: env})
	places := func() (at []any) {
		op.Must(call(env, f, graphtest.Weights(64, 64)))
		for _, v := range []*op.Variable{tableVariable, weightVariable} {
			note := func(value dense.Tensor) error { at = append(at, value.Pointer()); return nil }
			op.Must(0, new(op.Call).Update(v, note))
		}
		return at
	}
	if !slices.Equal(places(), places()) {
		t.Error("a variable was copied")
	}
}

func TestCompilingHeedsTheDeadlineAndDoesNotKeepIt(t *testing.T) {
	b := graphtest.New(t)
	y := b.Edge(graphtest.Weights(300, 300))
	for range 2000 { // minutes of folding
		y = b.Op("SelfAdjointEigV2", y).Node.Out(1)
	}
	b.Outputs = edges{y}
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, err := call(op.NewEnv(ctx), mustNew(t, b, Options{})); status.CodeOf(err) != status.DeadlineExceeded {
		t.Errorf("folding gave %v", err)
	}

	b = graphtest.New(t)
	b.Outputs = edges{b.Op("Neg", 1)}
	f := mustNew(t, b, Options{})
	op.Must(0, f.lock(t.Context()))
	if _, err := call(op.NewEnv(ctx), f); status.CodeOf(err) != status.DeadlineExceeded {
		t.Errorf("waiting for another's compilation gave %v", err)
	}
	f.unlock()
	expect(t, op.NewEnv(t.Context()), f, "-1")
}
