// Dataparallel trains a small network on the tasks of the jobs "chief" and "worker" in TF_CONFIG. Each takes its share
// of every batch, and an all-reduce averages the gradients, so the result is that of one task with the whole batch.
//
//	cluster='"cluster": {"worker": ["127.0.0.1:2222", "127.0.0.1:2223"]}'
//	for i in 0 1; do
//	  TF_CONFIG="{$cluster, \"task\": {\"type\": \"worker\", \"index\": $i}}" go run ./examples/dataparallel &
//	done
//
// Without TF_CONFIG it trains alone. The first task keeps a checkpoint. When a task is lost the others exit with an
// error; start them all again and they go on from the checkpoint, to the same result.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/cluster"
	"github.com/runnel-ml/runnel/nn"
	"github.com/runnel-ml/runnel/ops"
)

const (
	features    = 8
	globalBatch = 192
	saveEvery   = 50
	// The instance keys of the gradients count from 0, and those of the first broadcast from here.
	broadcastKeys = 1000
)

type config struct {
	spec    cluster.Spec
	options []cluster.Option
	out     string
	steps   int
}

func main() {
	var c config
	flag.StringVar(&c.out, "out", "dataparallel-run", "the `folder` for the checkpoint")
	flag.IntVar(&c.steps, "steps", 2000, "the number of steps")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the program at once
	var err error
	if os.Getenv("TF_CONFIG") != "" {
		c.spec, err = cluster.FromEnvironment()
	}
	if err == nil {
		err = run(ctx, c, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "dataparallel:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, c config, log io.Writer) (err error) {
	chiefs, rank := len(c.spec.Jobs["chief"]), c.spec.Index
	switch c.spec.Job {
	case "", "chief":
	case "worker":
		rank += chiefs
	default:
		return fmt.Errorf("only a chief and workers train, but this task's job is %q", c.spec.Job)
	}
	group := cluster.Group{Key: 1, Size: max(chiefs+len(c.spec.Jobs["worker"]), 1)}
	if globalBatch%group.Size != 0 {
		return fmt.Errorf("a batch of %d cannot be shared among %d tasks", globalBatch, group.Size)
	}
	rt := runnel.New()
	defer func() { err = errors.Join(err, rt.Close()) }()
	options := append(c.options, cluster.WithCollectivesOnly(), cluster.WithScopedAllocation())
	if _, err := cluster.Connect(ctx, rt, c.spec, options...); err != nil {
		return err
	}
	s := rt.Scope(ctx)
	params := nn.NewParams(s, 1)
	hidden, output := nn.NewDense(params.In("hidden"), features, 64), nn.NewDense(params.In("output"), 64, 1)
	optimizer := nn.NewOptimizer(s, params.Trainable(), nn.SGD{Momentum: 0.9}, nn.Constant(0.02))
	state := params.Variables()
	maps.Copy(state, optimizer.Variables())

	step := runnel.Trace(func(s *runnel.Scope, b batch) *runnel.Tensor {
		loss, grads := runnel.Grad(s, params.Trainable(), func(s *runnel.Scope) *runnel.Tensor {
			return nn.MeanSquaredError(s, output.Call(s, ops.Tanh(s, hidden.Call(s, b.X))), b.Y)
		})
		for i, grad := range grads {
			grads[i] = group.AllReduce(s, i, grad, cluster.Mean)
		}
		loss = group.AllReduce(s, len(grads), loss, cluster.Mean)
		if err := optimizer.Apply(s, grads); err != nil {
			return runnel.Poison(err)
		}
		return loss
	})

	if err := resume(s, group, rank, c.out, state); err != nil {
		return err
	}
	first, err := runnel.Item[int](optimizer.Step().Read(s))
	for done := first + 1; done <= c.steps && err == nil; done++ {
		var loss float32
		loss, err = runnel.Item[float32](step.Call(s, shard(done, rank, group.Size)))
		if err != nil || rank > 0 || done%saveEvery != 0 && done != c.steps {
			continue
		}
		if err = checkpoint.SaveVariables(s, filepath.Join(c.out, "state"), state); err == nil {
			_, err = fmt.Fprintf(log, "step %d: loss %.5f\n", done, loss)
		}
	}
	return err
}

// resume gives every task the state that the first has in its checkpoint, or else starts with.
func resume(s *runnel.Scope, group cluster.Group, rank int, dir string, state map[string]*runnel.Variable) error {
	if rank == 0 {
		saved, err := checkpoint.Open(os.DirFS(dir), "state")
		if err == nil {
			err = saved.Restore(s, state)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for i, name := range slices.Sorted(maps.Keys(state)) {
		v := state[name]
		if err := v.Assign(s, group.Broadcast(s, broadcastKeys+i, v.Read(s), rank == 0)); err != nil {
			return err
		}
	}
	return nil
}

type batch struct{ X, Y *runnel.Tensor }

// shard makes up one task's rows of a step's batch. A row depends on its step and position, but not on who takes it.
func shard(step, rank, tasks int) batch {
	rows := globalBatch / tasks
	var x, y []float32
	for row := rank * rows; row < (rank+1)*rows; row++ {
		random, sum := rand.New(rand.NewPCG(uint64(step), uint64(row))), 0.0
		for range features {
			v := 2*random.Float64() - 1
			x, sum = append(x, float32(v)), sum+v
		}
		y = append(y, float32(math.Sin(sum)))
	}
	return batch{runnel.FromSlice(x, rows, features), runnel.FromSlice(y, rows, 1)}
}
