package main

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cluster"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/ops"
)

// mixed does a round of each kind of work at once. Servers and clients are all in this process, so all are measured.
func mixed(ctx context.Context, dir string) func(int) {
	rt := runnel.New()
	kinds := []func(int){
		eager(rt.Scope(ctx)), traced(rt.Scope(ctx)), served(ctx, filepath.Join(dir, "served")), remote(ctx),
		reloaded(ctx, filepath.Join(dir, "reloaded")),
	}
	return func(i int) {
		var group errgroup.Group
		for _, round := range kinds {
			group.Go(func() (err error) {
				defer status.Catch(&err)
				round(i)
				return nil
			})
		}
		check(group.Wait())
	}
}

// interrupt gives endless work up to a millisecond, and then cancels it or lets its deadline pass, by turns. It does so
// in every seventh round, since loops that keep all processors busy hold timers up for much longer than that.
func interrupt(ctx context.Context, i int, work func(context.Context) error) {
	if i%7 != 0 {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if patience := time.Duration(i%11) * 100 * time.Microsecond; i%2 == 0 {
		defer time.AfterFunc(patience, cancel).Stop()
	} else {
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	if work(ctx) == nil {
		check(fmt.Errorf("endless work ended in round %d", i))
	}
}

func listen() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

// eager differentiates, updates a variable, and abandons asynchronous ops.
func eager(s scope) func(int) {
	weights := runnel.NewVariable(s, filled(1, 64, 64))
	return func(i int) {
		x := filled(1, 1+i%50, 64)
		_, grads := runnel.Grad(s, []*runnel.Variable{weights}, func(s scope) tensor {
			return ops.Sum(s, ops.Relu(s, ops.MatMul(s, x, weights)))
		})
		expect(grads[0], float32(1+i%50))
		check(weights.AssignAdd(s, ops.Mul(s, grads[0], 0)))

		ctx, cancel := context.WithCancel(s.Context())
		defer cancel()
		async := s.WithContext(ctx).Async()
		expect(ops.Add(async, x, x), 2)
		for range 8 {
			x = ops.Tanh(async, ops.MatMul(async, x, weights))
		}
	}
}

// traced calls a function with more shapes than its cache holds, drops another after one call, and interrupts a loop.
func traced(s scope) func(int) {
	sum := func(s scope, x tensor) tensor { return ops.Sum(s, ops.Mul(s, x, 2)) }
	kept, loop := runnel.Trace(sum), runnel.Trace(endless)
	return func(i int) {
		expect(kept.Call(s, filled(1, 1+i%200)), float32(2+i%200*2))
		expect(runnel.Trace(sum).Call(s, filled(1, 3)), 6)
		interrupt(s.Context(), i, func(ctx context.Context) error { return loop.Call(s.WithContext(ctx), filled(1)).Err() })
	}
}

// reloaded loads a model now and then, and closes it or only drops it.
func reloaded(ctx context.Context, dir string) func(int) {
	saveDense(ctx, dir, 1024)
	return func(i int) {
		if i%10 != 0 {
			return
		}
		model := load(ctx, dir)
		if expect(must(model.Predict(ctx, filled(1, 2, 4))), 4); i%20 == 0 {
			check(model.Close())
		}
	}
}

// remote runs ops, functions and an all-reduce on two workers. One client stays, and others come and go.
func remote(ctx context.Context) func(int) {
	const first, second = "/job:worker/task:0", "/job:worker/task:1"
	listeners := []net.Listener{listen(), listen()}
	jobs := map[string][]string{"worker": {listeners[0].Addr().String(), listeners[1].Addr().String()}}
	for index, l := range listeners {
		server := must(cluster.NewServer(cluster.Spec{Jobs: jobs, Job: "worker", Index: index}, cluster.WithListener(l)))
		go server.Serve(ctx) //nolint:errcheck // its clients would fail
	}
	connect := func() scope {
		rt := runnel.New()
		must(cluster.Connect(ctx, rt, cluster.Spec{Jobs: jobs}))
		return rt.Scope(ctx)
	}
	s, group := connect(), cluster.Group{Key: 1, Size: 2}
	context.AfterFunc(ctx, func() { _ = s.Runtime().Close() })
	total, loop := runnel.NewVariable(s.On(first), filled(0)), runnel.Trace(endless)
	reduce := runnel.Trace(func(s scope, x tensor) []tensor {
		return []tensor{group.AllReduce(s.On(first), 1, x, cluster.Sum), group.AllReduce(s.On(second), 1, x, cluster.Sum)}
	})
	across := func(s scope, x tensor) tensor { return ops.Neg(s.On(second), ops.Add(s.On(first), x, x)) }
	return func(i int) {
		expect(across(s, filled(1, 1+i%8*1000)), -2)
		expect(runnel.Trace(across).Call(s, filled(2, 8)), -4)
		check(total.AssignAdd(s, filled(1)))
		expect(reduce.Call(s, filled(3, 100))[1], 6)
		interrupt(ctx, i, func(ctx context.Context) error { return loop.Call(s.WithContext(ctx).On(second), filled(1)).Err() })
		if i%25 == 0 {
			visitor := connect()
			expect(across(visitor, filled(1, 5000)), -2)
			check(visitor.Runtime().Close())
		}
	}
}
