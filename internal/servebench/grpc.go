package main

import (
	"context"
	"fmt"
	"net"
	"os"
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
// many as there are cores. The same request to an empty handler shows what gRPC and the socket cost by themselves.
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

func compareOnThreads(ctx context.Context, s subject, threads, callers int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	x, err := serving.EncodeTensor(s.x)
	if err != nil {
		return err
	}
	request := &servingpb.PredictRequest{
		ModelSpec: &servingpb.ModelSpec{Name: "m"}, Inputs: map[string]*servingpb.TensorProto{s.input: x},
	}
	var remote []func() error
	for _, begin := range []func() (string, func(), error){
		func() (string, func(), error) { return s.serve(ctx, "--port") },
		func() (string, func(), error) { return start(ctx, self, "-empty") },
	} {
		address, stop, err := begin()
		if err != nil {
			return err
		}
		defer stop()
		conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			return err
		}
		defer conn.Close()
		remote = append(remote, func() error { _, err := servingpb.NewClient(conn).Predict(ctx, request); return err })
	}
	served, empty := remote[0], remote[1]
	local := func() error { _, err := s.model.Predict(ctx, s.x); return err }

	m, err := alternate(10**rounds, latency(served), latency(local), latency(empty))
	if err != nil {
		return err
	}
	fmt.Printf("gRPC, %d threads, 1 caller: %.2f ms, in process %.2f: ratio %.3f (an empty handler takes %.2f)\n",
		threads, m[0], m[1], m[0]/m[1], m[2])
	if m, err = alternate(5**rounds, throughput(served, callers), throughput(local, callers)); err != nil {
		return err
	}
	fmt.Printf("gRPC, %d threads, %d callers: %.1f calls/s, in process %.1f: ratio of times %.3f\n",
		threads, callers, m[0], m[1], m[1]/m[0])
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

// throughput measures the calls that some callers complete in a second.
func throughput(call func() error, callers int) func() (float64, error) {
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
		return float64(calls) / time.Since(start).Seconds(), err
	}
}

// serveEmpty is a gRPC server with default options, whose Predict decodes its request and answers with nothing.
func serveEmpty(port int) error {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return err
	}
	predict := func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		return new(servingpb.PredictResponse), decode(new(servingpb.PredictRequest))
	}
	server := grpc.NewServer()
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: servingpb.PredictionService, Methods: []grpc.MethodDesc{{MethodName: "Predict", Handler: predict}},
	}, nil)
	return server.Serve(listener)
}
