// Servebench measures what serving costs, against a runnel command on loopback. See docs/guides/serving.md.
//
//	servebench -runnel ./runnel -rest TABULAR_MODEL -grpc MOBILENET_MODEL
//
// Each side of a comparison takes turns with the others, so that a busy machine slows them all.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/savedmodel"
)

var (
	command = flag.String("runnel", "runnel", "the runnel command")
	wrk     = flag.String("wrk", "wrk", "the wrk command")
	rounds  = flag.Int("rounds", 5, "how long to measure: a round is about two seconds for each line of results")
)

func main() {
	rest := flag.String("rest", "", "a model whose REST throughput is compared with an empty handler's")
	rpc := flag.String("grpc", "", "a model whose gRPC latency and throughput are compared with calls in process")
	barePort := flag.Int("bare", 0, "serve the model of -grpc on a bare socket at this port, as the comparison does")
	flag.Parse()
	if *barePort != 0 {
		log.Fatal(measure(*rpc, func(ctx context.Context, s subject) error { return s.serveBare(ctx, *barePort) }))
	}
	if err := errors.Join(measure(*rest, compareREST), measure(*rpc, compareGRPC)); err != nil {
		log.Fatal(err)
	}
}

// subject is a model with one float32 input.
type subject struct {
	path  string
	model *savedmodel.Model
	input string
	x     *runnel.Tensor // a batch of one
}

func measure(path string, compare func(context.Context, subject) error) error {
	if path == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	model, err := savedmodel.Load(ctx, os.DirFS(path))
	if err != nil {
		return err
	}
	inputs := model.Signature("").Inputs()
	if len(inputs) != 1 || inputs[0].Shape.Rank() < 1 || inputs[0].Shape[1:].Size() < 0 {
		return fmt.Errorf("%s must have one input, with only its first size open, but has %v", path, inputs)
	}
	shape := append(runnel.Shape{1}, inputs[0].Shape[1:]...)
	values, random := make([]float32, shape.Size()), rand.New(rand.NewPCG(1, 2))
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return compare(ctx, subject{path, model, inputs[0].Name, runnel.FromSlice(values, shape...)})
}

// serve starts the command with the subject as the model "m".
func (s subject) serve(ctx context.Context, portFlag string) (address string, stop func(), err error) {
	return start(ctx, *command, "serve", s.path, "--model_name=m", "--port=0", "--rest_api_port=0", portFlag)
}

// start runs a server with as many threads as this process has, and a free port as its last argument.
func start(ctx context.Context, program string, args ...string) (address string, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	free := listener.Addr().(*net.TCPAddr)
	_ = listener.Close() // it only chose a port
	ctx, cancel := context.WithCancel(ctx)
	server := exec.CommandContext(ctx, program, append(args, strconv.Itoa(free.Port))...)
	server.Env = append(os.Environ(), "GOMAXPROCS="+strconv.Itoa(runtime.GOMAXPROCS(0)))
	stop = func() { cancel(); _ = server.Wait() }
	if err := server.Start(); err != nil {
		stop()
		return "", nil, err
	}
	for range 600 {
		if conn, err := net.Dial("tcp", free.String()); err == nil {
			return free.String(), stop, conn.Close()
		}
		time.Sleep(50 * time.Millisecond)
	}
	stop()
	return "", nil, fmt.Errorf("%s did not start to listen", program)
}

// result is the median of a side's measurements, and of their ratios to the first side's in the same turn.
type result struct{ value, ratio float64 }

// alternate takes measurements in turn.
func alternate(turns int, sides ...func() (float64, error)) ([]result, error) {
	values, ratios := make([][]float64, len(sides)), make([][]float64, len(sides))
	for turn := range max(turns, 1) {
		for i, side := range sides {
			value, err := side()
			if err != nil {
				return nil, err
			}
			values[i] = append(values[i], value)
			ratios[i] = append(ratios[i], value/values[0][turn])
		}
	}
	results := make([]result, len(sides))
	for i := range results {
		results[i] = result{median(values[i]), median(ratios[i])}
	}
	return results, nil
}

func median(samples []float64) float64 {
	slices.Sort(samples)
	return samples[len(samples)/2]
}
