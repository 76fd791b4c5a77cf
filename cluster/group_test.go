package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cluster"
	"github.com/runnel-ml/runnel/nn"
	"github.com/runnel-ml/runnel/ops"
)

// onEach calls f for every device at once, and returns the results.
func onEach(s *scope, devices []string, f func(s *scope, rank int) *tensor) []*tensor {
	results := make([]*tensor, len(devices))
	var members sync.WaitGroup
	for rank, device := range devices {
		members.Go(func() { results[rank] = f(s.On(device), rank) })
	}
	members.Wait()
	return results
}

func exerciseGroup(t *testing.T, s *scope, key int, devices []string) {
	n, instance := len(devices), 0
	g := cluster.Group{Key: key, Size: n}
	all := func(want []float32, f func(s *scope, rank int) *tensor) {
		t.Helper()
		instance++
		for range 2 {
			for _, got := range onEach(s, devices, f) {
				expect(t, got, want...)
			}
		}
	}
	for _, size := range []int{1, 32, 1001, 9 << 20 / (n * n)} {
		input := func(rank int) *tensor { return runnel.FromSlice(ramp(2*rank, size)) }
		all(ramp(n-1, size), func(s *scope, rank int) *tensor {
			return g.AllReduce(s, instance, input(rank), cluster.Mean)
		})
		all(ramp(2*n-2, size), func(s *scope, rank int) *tensor {
			return g.AllReduce(s, instance, input(rank), cluster.Max)
		})
	}
	all(ramp(0, 3*n), func(s *scope, rank int) *tensor {
		return g.AllGather(s, instance, runnel.FromSlice(ramp(3*rank, 3)))
	})
	for source := range n {
		all(ramp(source, 500), func(s *scope, rank int) *tensor {
			return g.Broadcast(s, instance, runnel.FromSlice(ramp(rank, 500)), rank == source)
		})
	}
}

func TestRemoteCollectives(t *testing.T) {
	spec := twoWorkers(t)
	for range 2 { // a later client may use the same keys
		s, client := connect(t, spec)
		exerciseGroup(t, s, 11, []string{w0, w1})
		check(t, client.Close())
	}
}

func TestCollectivesAcrossDevicesAndTasks(t *testing.T) {
	s, _ := connect(t, start(t, 3, cluster.WithRuntimeOptions(runnel.WithCPUs(2))))
	exerciseGroup(t, s, 1, s.Runtime().Devices()[1:6])
}

func TestCollectivesOnALiveRuntime(t *testing.T) {
	rt := runnel.New(runnel.WithCPUs(3))
	s, g := rt.Scope(t.Context()), cluster.Group{Key: 1, Size: 1}
	expectCode(t, g.AllReduce(s, 1, vector(1), cluster.Sum).Err(), runnel.FailedPrecondition)
	client := must(cluster.Connect(t.Context(), rt, cluster.Spec{}))
	expect(t, g.AllReduce(s, 1, vector(1), cluster.Sum), 1)
	exerciseGroup(t, s, 2, rt.Devices())
	check(t, client.Close())
}

func TestMembersMustAgree(t *testing.T) {
	s, _ := connect(t, start(t, 2))
	g := cluster.Group{Key: 1, Size: 2}
	ctx, cancel := context.WithCancel(t.Context())
	results := onEach(s.WithContext(ctx), []string{w0, w1}, func(s *scope, rank int) *tensor {
		defer cancel()
		return g.AllReduce(s, 1, runnel.FromSlice(ramp(0, 1+rank)), cluster.Sum)
	})
	if !slices.ContainsFunc(results, func(r *tensor) bool { return runnel.CodeOf(r.Err()) == runnel.InvalidArgument }) {
		t.Errorf("different shapes gave %v and %v", results[0].Err(), results[1].Err())
	}
}

func TestScopedAllocation(t *testing.T) {
	s, _ := connect(t, start(t, 2), cluster.WithScopedAllocation())
	g := cluster.Group{Key: 12, Size: 2}
	f := runnel.Trace(func(s *scope, x []*tensor) (sums []*tensor) {
		for _, device := range []string{w0, w1} {
			s := s.On(device)
			for i := range x {
				sums = append(sums, g.AllReduce(s, i, ops.Neg(s, x[i]), cluster.Sum))
			}
			sums = append(sums, g.AllReduce(s, len(x), sums[len(sums)-1], cluster.Sum))
		}
		return sums
	})
	for i, sum := range f.Call(s, []*tensor{vector(1), runnel.FromSlice(ramp(2, 4), 2, 2), vector(6, 7)}) {
		expect(t, sum, [][]float32{{-2}, {-4, -6, -8, -10}, {-12, -14}, {-24, -28}}[i%4]...)
	}
	// The first three went under one key, which leaves theirs free for other shapes.
	for _, sum := range onEach(s, []string{w0, w1}, func(s *scope, _ int) *tensor {
		return g.AllReduce(s, 1, vector(1), cluster.Sum)
	}) {
		expect(t, sum, 2)
	}
}

func TestRemoteAutoParallel(t *testing.T) {
	s, _ := connect(t, twoWorkers(t))
	stepOf := func(w *runnel.Variable) func(*scope, *tensor) []*tensor {
		return func(s *scope, x *tensor) []*tensor {
			var y *tensor
			loss, grads := runnel.Grad(s, []*runnel.Variable{w}, func(s *scope) *tensor {
				y = ops.MatMul(s, x, w)
				return ops.Mean(s, ops.Square(s, y))
			})
			check(t, w.AssignSub(s, ops.Mul(s, grads[0], 0.01)))
			return []*tensor{loss, y}
		}
	}
	initial, x := runnel.FromSlice(ramp(1, 2), 2, 1), runnel.FromSlice(ramp(-3, 8), 4, 2)
	whole, split := runnel.NewVariable(s, initial), runnel.NewVariable(s.On(w0), initial)
	shard := must(runnel.Trace(stepOf(split)).Function(s, runnel.Zeros(runnel.Float32, 2, 2)))
	parallel := must(cluster.AutoParallel(shard, []string{w0, w1}, 0))
	for range 3 {
		got := append(must(parallel.Call(s, x)), split.Read(s))
		for i, want := range append(stepOf(whole)(s, x), whole.Read(s)) {
			expect(t, got[i], must(runnel.Data[float32](want))...)
		}
	}
	_, err := cluster.AutoParallel(shard, []string{w0}, 1)
	expectCode(t, err, runnel.InvalidArgument)
}

// The two shares' gradients are far above the limit and nearly cancel, so clipping each would leave no step at all.
func TestAutoParallelClipsTheMean(t *testing.T) {
	s, _ := connect(t, start(t, 2))
	for want, clip := range map[float32]nn.Clip{-1: nn.ClipValue(1), -1.5: nn.ClipNorm(1.5), -2: nn.ClipGlobalNorm(3)} {
		w := runnel.NewVariable(s.On(w0), vector(0))
		optimizer := nn.NewOptimizer(s, []*runnel.Variable{w}, nn.SGD{}, nn.Constant(1), clip)
		step := runnel.Trace(func(s *scope, x *tensor) *tensor {
			return optimizer.Minimize(s, func(s *scope) *tensor { return ops.Mean(s, ops.Mul(s, x, w)) })
		})
		must(must(cluster.AutoParallel(must(step.Function(s, vector(0))), []string{w0, w1}, 0)).Call(s, vector(104, -100)))
		expect(t, w.Read(s), want)
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	s, _ := connect(b, twoWorkers(b))
	s = s.On(w0)
	x := put(s, w0, vector(1))
	for b.Loop() {
		y := double(s, x)
		check(b, y.Err())
		y.Release()
	}
}

func BenchmarkAllReduce16MB(b *testing.B) {
	s, _ := connect(b, twoWorkers(b))
	devices, g := []string{w0, w1}, cluster.Group{Key: 13, Size: 2}
	x := onEach(s, devices, func(s *scope, _ int) *tensor { return double(s, runnel.FromSlice(ramp(0, 4<<20))) })
	once := func() {
		for _, sum := range onEach(s, devices, func(s *scope, rank int) *tensor {
			return g.AllReduce(s, 1, x[rank], cluster.Sum)
		}) {
			check(b, sum.Err())
			sum.Release()
		}
	}
	for once(); b.Loop(); {
		once()
	}
}

func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	server, err := cluster.NewServer(cluster.Spec{Jobs: map[string][]string{"worker": {"127.0.0.1:0"}}, Job: "worker"})
	if err != nil {
		panic(err)
	}
	go server.Serve(ctx) //nolint:errcheck // usually another process: runnel worker

	rt := runnel.New()
	defer rt.Close() //nolint:errcheck // an example
	spec := cluster.Spec{Jobs: map[string][]string{"worker": {server.Address()}}}
	if _, err := cluster.Connect(ctx, rt, spec); err != nil {
		panic(err)
	}
	y := ops.Square(rt.Scope(ctx).On("/job:worker/task:0"), runnel.Scalar(3.0))
	fmt.Println(y, y.Device())
	// Output: 9 /job:worker/replica:0/task:0/device:CPU:0
}

func TestANewClientMayReuseTheKeysOfAFailedCollective(t *testing.T) {
	spec, g := start(t, 2), cluster.Group{Key: 77, Size: 2}
	reduce := func(s *scope, _ int) *tensor { return g.AllReduce(s, 1, vector(1), cluster.Sum) }
	s, _ := connect(t, spec)
	expect(t, onEach(s, []string{w0, w1}, reduce)[0], 2)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if reduce(s.WithContext(ctx).On(w0), 0).Err() == nil {
		t.Fatal("a collective with a member missing succeeded")
	}
	time.Sleep(200 * time.Millisecond) // for the worker to hear that the client gave up
	s, _ = connect(t, spec)
	expect(t, onEach(s, []string{w0, w1}, reduce)[0], 2)
}
