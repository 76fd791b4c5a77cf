package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/runnel-ml/runnel/serving"
	"github.com/runnel-ml/runnel/serving/servingpb"
)

// compareGRPC calls the subject over gRPC and in this process, on one thread and on all, from one caller and from as
// many as there are cores. The same calls over a bare socket show the least that any protocol would cost.
func compareGRPC(ctx context.Context, s subject) error {
	cores := runtime.GOMAXPROCS(0)
	defer runtime.GOMAXPROCS(cores)
	for _, threads := range slices.Compact([]int{1, cores}) {
		runtime.GOMAXPROCS(threads)
		if err := compareOnThreads(ctx, s, threads, cores); err != nil {
			return err
		}
	}
	return nil
}

func compareOnThreads(ctx context.Context, s subject, threads, cores int) error {
	address, stop, err := s.serve(ctx, "--port")
	if err != nil {
		return err
	}
	defer stop()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(4<<20), grpc.WithStaticConnWindowSize(4<<20), grpc.WithWriteBufferSize(128<<10))
	if err != nil {
		return err
	}
	defer conn.Close()
	x, err := serving.EncodeTensor(s.x)
	if err != nil {
		return err
	}
	request := &servingpb.PredictRequest{
		ModelSpec: &servingpb.ModelSpec{Name: "m"}, Inputs: map[string]*servingpb.TensorProto{s.input: x},
	}
	served := func() error { _, err := servingpb.NewClient(conn).Predict(ctx, request); return err }
	local := func() error { _, err := s.model.Predict(ctx, s.x); return err }
	bare, stopBare, err := s.startBare(ctx, cores)
	if err != nil {
		return err
	}
	defer stopBare()

	for _, callers := range slices.Compact([]int{1, cores}) {
		timer, turns := latency, 10**rounds
		if callers > 1 {
			timer, turns = func(call func() error) func() (float64, error) { return interval(call, callers) }, 5**rounds
		}
		m, err := alternate(turns, timer(local), timer(served), timer(bare))
		if err != nil {
			return err
		}
		fmt.Printf("%d threads, %d callers: %.2f ms in process, gRPC %.2f: ratio %.3f (a bare socket %.2f: %.3f)\n",
			threads, callers, m[0].value, m[1].value, m[1].ratio, m[2].value, m[2].ratio)
	}
	return nil
}

// latency measures the milliseconds of a call. It makes several, since the first finds another side's data in cache.
func latency(call func() error) func() (float64, error) {
	return func() (float64, error) {
		times := make([]float64, 7)
		for i := range times {
			start := time.Now()
			if err := call(); err != nil {
				return 0, err
			}
			times[i] = time.Since(start).Seconds() * 1e3
		}
		return median(times), nil
	}
}

// interval measures the milliseconds from the end of one call to the end of the next, with several callers.
func interval(call func() error, callers int) func() (float64, error) {
	return func() (float64, error) {
		var group errgroup.Group
		var begun atomic.Int64
		calls, start := int64(12*callers), time.Now()
		for range callers {
			group.Go(func() (err error) {
				for err == nil && begun.Add(1) <= calls {
					err = call()
				}
				return err
			})
		}
		err := group.Wait()
		return time.Since(start).Seconds() * 1e3 / float64(calls), err
	}
}
