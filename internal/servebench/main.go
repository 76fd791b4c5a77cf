// Servebench measures what serving costs, against a runnel command on loopback. See docs/serving.md.
//
//	servebench -runnel ./runnel -rest TABULAR_MODEL -grpc MOBILENET_MODEL
//
// Each side of a comparison takes turns with the other, so that a busy machine slows both.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/savedmodel"
	"github.com/runnel-ml/runnel/serving"
	"github.com/runnel-ml/runnel/serving/servingpb"
)

var (
	command = flag.String("runnel", "runnel", "the runnel command")
	wrk     = flag.String("wrk", "wrk", "the wrk command")
	rounds  = flag.Int("rounds", 5, "turns for each side: of one second for REST, and of 20 calls for gRPC")
)

func main() {
	rest := flag.String("rest", "", "a model whose REST throughput is compared with an empty handler's")
	rpc := flag.String("grpc", "", "a model whose gRPC latency is compared with a call in process")
	flag.Parse()
	err := errors.Join(measure(*rest, "--rest_api_port", compareREST), measure(*rpc, "--port", compareGRPC))
	if err != nil {
		log.Fatal(err)
	}
}

// subject is a model with one float32 input, both in this process and at an address.
type subject struct {
	model   *savedmodel.Model
	input   string
	x       *runnel.Tensor // a batch of one
	address string
}

func measure(path, portFlag string, compare func(context.Context, subject) error) error {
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

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address := listener.Addr().(*net.TCPAddr)
	_ = listener.Close() // it only chose a port
	server := exec.CommandContext(ctx, *command, "serve", path, "--model_name=m", "--port=0", "--rest_api_port=0",
		portFlag+"="+strconv.Itoa(address.Port))
	if err := server.Start(); err != nil {
		return err
	}
	defer func() { cancel(); _ = server.Wait() }()
	for range 600 {
		if conn, err := net.Dial("tcp", address.String()); err == nil {
			_ = conn.Close()
			return compare(ctx, subject{model, inputs[0].Name, runnel.FromSlice(values, shape...), address.String()})
		}
		time.Sleep(50 * time.Millisecond)
	}
	return errors.New("the server did not start")
}

// alternate runs two measurements in turn, and returns the median of each.
func alternate(turns int, sides ...func() (float64, error)) (medians [2]float64, err error) {
	var samples [2][]float64
	for i := range 2 * max(turns, 1) {
		sample, err := sides[i%2]()
		if err != nil {
			return medians, err
		}
		samples[i%2] = append(samples[i%2], sample)
	}
	for i, list := range samples {
		slices.Sort(list)
		medians[i] = list[len(list)/2]
	}
	return medians, nil
}

func compareREST(ctx context.Context, s subject) error {
	rows, err := s.x.Value()
	if err != nil {
		return err
	}
	body, err := json.Marshal(map[string]any{"instances": rows})
	if err != nil {
		return err
	}
	script, err := os.CreateTemp("", "*.lua")
	if err != nil {
		return err
	}
	defer os.Remove(script.Name())
	_, err = fmt.Fprintf(script, "wrk.method = 'POST'\nwrk.body = '%s'\n", body)
	if err := errors.Join(err, script.Close()); err != nil {
		return err
	}
	rate, trouble := regexp.MustCompile(`Requests/sec: +(\S+)`), regexp.MustCompile("Non-2xx|errors")
	load := func(url string) func() (float64, error) {
		return func() (float64, error) {
			report, err := exec.CommandContext(ctx, *wrk, "-t1", "-c32", "-d1s", "-s", script.Name(), url).CombinedOutput()
			if found := rate.FindSubmatch(report); found != nil && !trouble.Match(report) {
				return strconv.ParseFloat(string(found[1]), 64)
			}
			return 0, errors.Join(err, fmt.Errorf("wrk said: %s", report))
		}
	}
	empty := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer empty.Close()
	const route = "/v1/models/m:predict"
	m, err := alternate(*rounds, load("http://"+s.address+route), load(empty.URL+route))
	if err == nil {
		fmt.Printf("REST: %.0f requests/s, an empty handler %.0f: ratio %.2f\n", m[0], m[1], m[0]/m[1])
	}
	return err
}

func compareGRPC(ctx context.Context, s subject) error {
	conn, err := grpc.NewClient(s.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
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
	// Several calls make a turn, since the first finds the caches full of the other side's weights.
	turn := func(call func() error) func() (float64, error) {
		return func() (float64, error) {
			times := make([]float64, 5)
			for i := range times {
				start := time.Now()
				if err := call(); err != nil {
					return 0, err
				}
				times[i] = time.Since(start).Seconds() * 1e3
			}
			slices.Sort(times)
			return times[len(times)/2], nil
		}
	}
	m, err := alternate(4**rounds,
		turn(func() error { _, err := servingpb.NewClient(conn).Predict(ctx, request); return err }),
		turn(func() error { _, err := s.model.Predict(ctx, s.x); return err }))
	if err == nil {
		fmt.Printf("gRPC: %.2f ms, in process %.2f: ratio %.3f\n", m[0], m[1], m[0]/m[1])
	}
	return err
}
