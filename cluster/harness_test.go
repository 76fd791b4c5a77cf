package cluster_test

import (
	"context"
	"fmt"
	"math"
	"net"
	"os"
	"sync"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cluster"
	"github.com/runnel-ml/runnel/ops"
)

const (
	local = "/job:localhost/replica:0/task:0/device:CPU:0"
	w0    = "/job:worker/replica:0/task:0/device:CPU:0"
	w1    = "/job:worker/replica:0/task:1/device:CPU:0"
)

type (
	scope  = runnel.Scope
	tensor = runnel.Tensor
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

// listeners returns a job of n tasks that are yet to be served.
func listeners(n int) (spec cluster.Spec, list []net.Listener) {
	spec.Jobs = map[string][]string{}
	for i := range n {
		list = append(list, listen())
		spec.Jobs["worker"] = append(spec.Jobs["worker"], list[i].Addr().String())
	}
	return spec, list
}

func as(spec cluster.Spec, index int) cluster.Spec {
	spec.Job, spec.Index = "worker", index
	return spec
}

// serve runs a worker until the test ends, or until stop.
func serve(t testing.TB, spec cluster.Spec, options ...cluster.Option) (stop func()) {
	server := must(cluster.NewServer(spec, options...))
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- server.Serve(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func start(t testing.TB, n int, options ...cluster.Option) cluster.Spec {
	spec, list := listeners(n)
	for i, l := range list {
		serve(t, as(spec, i), append(options, cluster.WithListener(l))...)
	}
	return spec
}

// twoWorkers returns the cluster in TF_CONFIG, which may be TensorFlow's, if RUNNEL_TEST_TF_CONFIG asks for that. Else
// it starts one.
func twoWorkers(t testing.TB) cluster.Spec {
	if os.Getenv("RUNNEL_TEST_TF_CONFIG") != "" {
		return must(cluster.FromEnvironment())
	}
	return start(t, 2)
}

func connect(t testing.TB, spec cluster.Spec, options ...cluster.Option) (*scope, *cluster.Client) {
	t.Helper()
	rt := runnel.New()
	client, err := cluster.Connect(t.Context(), rt, spec, options...)
	check(t, err)
	t.Cleanup(func() { check(t, rt.Close()) })
	return rt.Scope(t.Context()), client
}

func vector(values ...float32) *tensor { return runnel.FromSlice(values) }

// ramp returns n numbers that start at first and rise by 1, round and round.
func ramp(first, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(first + i%1000)
	}
	return values
}

func put(s *scope, device string, x *tensor) *tensor { return s.CopyTo(x, device) }

func expect(t testing.TB, got *tensor, want ...float32) {
	t.Helper()
	values, err := runnel.Data[float32](got)
	if err != nil || len(values) != len(want) {
		t.Fatalf("got %d values and the error %v, want %d values", len(values), err, len(want))
	}
	for i, v := range values {
		if !(math.Abs(float64(v-want[i])) <= 1e-5*(1+math.Abs(float64(want[i])))) {
			t.Fatalf("element %d is %v, want %v", i, v, want[i])
		}
	}
}

func expectOn(t testing.TB, got *tensor, device string) {
	t.Helper()
	if check(t, got.Err()); got.BackingDevice() != device {
		t.Fatalf("the tensor is on %s, want %s", got.BackingDevice(), device)
	}
}

func expectCode(t testing.TB, err error, want ...runnel.Code) {
	t.Helper()
	for _, code := range want {
		if runnel.CodeOf(err) == code {
			return
		}
	}
	t.Fatalf("got the error %v, want %v", err, want)
}

func worker(i int) string { return fmt.Sprintf("/job:worker/replica:0/task:%d/device:CPU:0", i) }

func double(s *scope, x *tensor) *tensor { return ops.Add(s, x, x) }
