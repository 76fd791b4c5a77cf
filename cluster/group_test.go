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
	"github.com/runnel-ml/runnel/ops/raw"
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

func expectNear(t *testing.T, s *scope, got, want *tensor) {
	t.Helper()
	off := ops.Div(s, ops.Abs(s, ops.Sub(s, got, want)), ops.Add(s, ops.Abs(s, want), 1))
	if near := must(runnel.Data[float32](ops.Max(s, off)))[0] < 1e-5; !near {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAutoParallelGivesWhatTheWholeBatchWould(t *testing.T) {
	s, _ := connect(t, start(t, 2))
	values := []float32{104, -3, 7, 0.5, -100, 2, -8, 1}
	x := runnel.FromSlice(values, 4, 2)
	type loss = func(s *scope, y *tensor, random *ops.Generator) *tensor
	square := func(s *scope, y *tensor, _ *ops.Generator) *tensor { return ops.Mean(s, ops.Square(s, y)) }
	size := func(s *scope, y *tensor, axis int32) *tensor {
		return ops.Cast(s, ops.Gather(s, ops.Shape(s, y), runnel.Scalar(axis), 0), runnel.Float32)
	}
	stepOf := func(f loss) (*runnel.Variable, func(*scope, *tensor) []*tensor) {
		w, random := runnel.NewVariable(s, runnel.FromSlice(ramp(1, 6), 2, 3)), ops.NewGenerator(s, 1)
		return w, func(s *scope, x *tensor) []*tensor {
			var y *tensor
			_, grads := runnel.Grad(s, []*runnel.Variable{w}, func(s *scope) *tensor {
				y = ops.MatMul(s, x, w)
				return f(s, ops.Mul(s, y, 0.01), random)
			})
			norm := ops.Sqrt(s, ops.Sum(s, ops.Square(s, grads[0])))
			check(t, w.AssignSub(s, ops.Clip(s, ops.Div(s, grads[0], norm), -0.4, 0.4)))
			return []*tensor{norm, ops.Transpose(s, y, 1, 0), ops.Sqrt(s, square(s, y, nil))}
		}
	}
	split := func(step func(*scope, *tensor) []*tensor, rows int) (*runnel.Function, error) {
		traced := runnel.Trace(step, runnel.TraceShapes(runnel.Shape{rows, 2}))
		return cluster.AutoParallel(must(traced.Function(s, runnel.Zeros(runnel.Float32, 2, 2))), []string{w0, w1}, 0)
	}
	for name, c := range map[string]struct {
		loss loss
		rows []int
	}{
		"mean": {square, []int{2, runnel.Open}},
		"two terms": {func(s *scope, y *tensor, _ *ops.Generator) *tensor {
			labels := ops.Cast(s, ops.Greater(s, ops.Sum(s, y, ops.Along(1)), 0), runnel.Int32)
			return ops.Add(s, ops.Mul(s, square(s, y, nil), 0.5), nn.CrossEntropy(s, y, labels))
		}, []int{2, runnel.Open}},
		"stateful noise": {func(s *scope, y *tensor, _ *ops.Generator) *tensor {
			noise := raw.RandomUniform(s, ops.Shape(s, y), runnel.Float32)
			return square(s, ops.Mul(s, y, ops.Floor(s, ops.Add(s, ops.Mul(s, noise, 0.5), 1))), nil)
		}, []int{2}},
		"noise on merged rows": {func(s *scope, y *tensor, random *ops.Generator) *tensor {
			y = ops.Reshape(s, y, -1)
			return square(s, ops.Mul(s, y, random.UniformLike(s, y)), nil)
		}, []int{2}},
		"noise on columns": {func(s *scope, y *tensor, random *ops.Generator) *tensor {
			y = ops.Transpose(s, y, 1, 0)
			return square(s, ops.Mul(s, y, random.UniformLike(s, y)), nil)
		}, []int{2}},
		"divided by the width": {func(s *scope, y *tensor, _ *ops.Generator) *tensor {
			return square(s, ops.Div(s, y, size(s, y, 1)), nil)
		}, []int{2, runnel.Open}},
		"noise": {func(s *scope, y *tensor, random *ops.Generator) *tensor {
			return square(s, ops.Mul(s, y, random.UniformLike(s, y)), nil)
		}, []int{2}},
	} {
		for _, rows := range c.rows {
			whole, step := stepOf(c.loss)
			shared, shard := stepOf(c.loss)
			parallel, err := split(shard, rows)
			if err != nil {
				t.Fatalf("%s, traced for %d rows: %v", name, rows, err)
			}
			for range 2 {
				got := append(must(parallel.Call(s, x)), shared.Read(s))
				for i, want := range append(step(s, x), whole.Read(s)) {
					expectNear(t, s, got[i], want)
				}
			}
		}
	}
	for name, f := range map[string]loss{
		"sum":  func(s *scope, y *tensor, _ *ops.Generator) *tensor { return ops.Sum(s, y) },
		"rows": func(s *scope, y *tensor, _ *ops.Generator) *tensor { return y },
		"root": func(s *scope, y *tensor, _ *ops.Generator) *tensor { return ops.Sqrt(s, square(s, y, nil)) },
		"centred": func(s *scope, y *tensor, _ *ops.Generator) *tensor {
			return square(s, ops.Sub(s, y, ops.Mean(s, y, ops.Along(0))), nil)
		},
		"divided by the rows": func(s *scope, y *tensor, _ *ops.Generator) *tensor {
			return square(s, ops.Div(s, y, size(s, y, 0)), nil)
		},
		"the same noise for each shard": func(s *scope, y *tensor, random *ops.Generator) *tensor {
			return square(s, ops.Mul(s, ops.Reshape(s, y, -1), random.Normal(s, runnel.Float32, 6)), nil)
		},
		"pairs": func(s *scope, y *tensor, _ *ops.Generator) *tensor {
			return ops.Mean(s, ops.Einsum(s, "ad,bd->ab", y, y))
		},
	} {
		_, step := stepOf(f)
		if _, err := split(step, 2); runnel.CodeOf(err) != runnel.Unimplemented {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAutoParallelTakesLayers(t *testing.T) {
	s, _ := connect(t, start(t, 2))
	x := ops.NewGenerator(s, 2).Normal(s, runnel.Float32, 4, 3, 2, 1)
	labels := runnel.FromSlice([]int32{0, 1, 1, 0})
	build := func() (*nn.Params, func(*scope, []*tensor) *tensor) {
		p := nn.NewParams(s, 1)
		conv, norm := nn.NewConv2D(p.In("conv"), 1, 2, 3, ops.SamePadding()), nn.NewLayerNorm(p.In("norm"), 4)
		attention, lstm := nn.NewAttention(p.In("attention"), 4, 2, 2), nn.NewLSTM(p.In("lstm"), 4, 3)
		dropout, dense := nn.NewDropout(p.In("dropout"), 0.25), nn.NewDense(p.In("dense"), 3, 2)
		optimizer := nn.NewOptimizer(s, p.Trainable(), nn.SGD{}, nn.Constant(1), nn.ClipGlobalNorm(0.1))
		return p, func(s *scope, in []*tensor) *tensor {
			return optimizer.Minimize(s, func(s *scope) *tensor {
				h := norm.Call(s, ops.Reshape(s, conv.Call(s, in[0]), -1, 3, 4))
				_, last := lstm.Call(s, attention.Call(s, h, h, nn.CausalMask(s, h)), nn.LSTMState{})
				return nn.CrossEntropy(s, dense.Call(s, dropout.Call(s, last.C, true)), in[1])
			})
		}
	}
	whole, step := build()
	shared, shard := build()
	half := []*tensor{ops.Split(s, x, 0, 2)[0], ops.Split(s, labels, 0, 2)[0]}
	parallel := must(cluster.AutoParallel(must(runnel.Trace(shard).Function(s, half)), []string{w0, w1}, 0, 1))
	for range 2 {
		must(parallel.Call(s, x, labels))
		check(t, step(s, []*tensor{x, labels}).Err())
	}
	for i, w := range whole.Trainable() {
		expectNear(t, s, shared.Trainable()[i].Read(s), w.Read(s))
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
