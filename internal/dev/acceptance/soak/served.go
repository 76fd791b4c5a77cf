package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/runnel-ml/runnel/serving"
	"github.com/runnel-ml/runnel/serving/servingpb"
)

// roundsPerVersion is how often a new version is published, and the clients connect anew.
const roundsPerVersion = 100

// served sends good, bad and interrupted requests over REST and gRPC, to a model whose versions keep changing. One
// server batches, and the other does not.
func served(ctx context.Context, dir string) func(int) {
	publish := func(version int) {
		saveDense(ctx, filepath.Join(dir, "next"), 64)
		check(os.Rename(filepath.Join(dir, "next"), filepath.Join(dir, strconv.Itoa(version))))
		check(os.RemoveAll(filepath.Join(dir, strconv.Itoa(version-2))))
	}
	publish(0)
	servers := []func(int){serve(ctx, dir, nil), serve(ctx, dir, &serving.Batching{MaxRows: 2000, Wait: time.Millisecond})}
	return func(i int) {
		if i%roundsPerVersion == 0 {
			publish(1 + i/roundsPerVersion)
		}
		for _, call := range servers {
			call(i)
		}
	}
}

// serve starts a server, and returns a round of calls to it.
func serve(ctx context.Context, dir string, batching *serving.Batching) func(int) {
	server := serving.New(serving.Options{
		PollInterval: 100 * time.Millisecond, Batching: batching,
		Logger: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(),
	})
	check(server.SetModels(ctx, serving.Model{Name: "m", Path: dir}))
	rest, rpc := &http.Server{Handler: server}, grpc.NewServer(serving.GRPCOptions()...)
	server.RegisterGRPC(rpc)
	restListener, rpcListener := listen(), listen()
	go rest.Serve(restListener) //nolint:errcheck // its clients would fail
	go rpc.Serve(rpcListener)   //nolint:errcheck // likewise
	context.AfterFunc(ctx, func() { rpc.Stop(); _, _ = rest.Close(), server.Close() })
	overREST, overGRPC := restCalls(ctx, restListener.Addr().String()), grpcCalls(ctx, rpcListener.Addr().String())
	return func(i int) { overREST(i); overGRPC(i) }
}

func restCalls(ctx context.Context, address string) func(int) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1}}
	post := func(ctx context.Context, body string) (string, error) {
		url := "http://" + address + "/v1/models/m:predict"
		response, err := client.Do(must(http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))))
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		reply, err := io.ReadAll(response.Body)
		return string(reply), err
	}
	return func(i int) {
		for body, want := range map[string]string{`{"instances": [[1, 2, 3, 4]]}`: "[10.0]", `{"instances": [1]}`: "error"} {
			if got := must(post(ctx, body)); !strings.Contains(got, want) {
				check(fmt.Errorf("%s was answered with %s", body, got))
			}
		}
		interrupt(ctx, i, func(ctx context.Context) error {
			_, err := post(ctx, `{"signature_name": "spin", "inputs": 1}`)
			return err
		})
	}
}

func grpcCalls(ctx context.Context, address string) func(int) {
	dial := func() *grpc.ClientConn {
		return must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	}
	conn := dial()
	predict := func(ctx context.Context, signature string, x tensor) (*servingpb.PredictResponse, error) {
		return servingpb.NewClient(conn).Predict(ctx, &servingpb.PredictRequest{
			ModelSpec: &servingpb.ModelSpec{Name: "m", SignatureName: signature},
			Inputs:    map[string]*servingpb.TensorProto{"x": must(serving.EncodeTensor(x))},
		})
	}
	return func(i int) {
		if i%roundsPerVersion == 0 {
			check(conn.Close())
			conn = dial()
		}
		rows := 1 + i%4*500
		reply := must(predict(ctx, "", filled(float32(i%100), rows, 4)))
		expect(serving.DecodeTensor(reply.GetOutputs()["y"]), float32(i%100*4))
		interrupt(ctx, i, func(ctx context.Context) error {
			_, err := predict(ctx, "spin", filled(1))
			return err
		})
	}
}
