package fuzz

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/fstest"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/runnel-ml/runnel/example"
	"github.com/runnel-ml/runnel/internal/dev/fuzz/fuzztest"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/serving"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

// server is a server of models that are in memory. It listens on no socket.
type server struct{ *serving.Server }

// newServer serves each model as its version 1.
func newServer(ctx context.Context, models map[string]fstest.MapFS) (server, error) {
	folder := fstest.MapFS{}
	var configs []serving.Model
	for name, files := range models {
		configs = append(configs, serving.Model{Name: name, Path: name, Labels: map[string]int64{"stable": 1}})
		for path, file := range files {
			folder[name+"/1/"+path] = file
		}
	}
	s := server{serving.New(serving.Options{
		Open:         func(_ context.Context, path string) (fs.FS, error) { return fs.Sub(folder, path) },
		PollInterval: -1, MaxRequestBytes: 1 << 20, Logger: slog.New(slog.DiscardHandler),
	})}
	return s, s.SetModels(ctx, configs...)
}

// connect returns a client of the gRPC services, over a connection in memory.
func (s server) connect(t testing.TB) *grpc.ClientConn {
	listener, services := bufconn.Listen(1<<16), grpc.NewServer(serving.GRPCOptions()...)
	s.RegisterGRPC(services)
	go services.Serve(listener) //nolint:errcheck // the calls would fail
	conn := op.Must(grpc.NewClient("passthrough:memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) })))
	t.Cleanup(func() { _ = conn.Close(); services.Stop() })
	return conn
}

// call returns a reader that sends its data as the request of a method.
func call(conn *grpc.ClientConn, service, method string) fuzztest.Reader {
	return func(ctx context.Context, data []byte) error {
		request := new(emptypb.Empty)
		request.ProtoReflect().SetUnknown(data)
		err := conn.Invoke(ctx, "/"+service+"/"+method, request, new(emptypb.Empty))
		if s := grpcstatus.Convert(err); s.Code() == codes.Internal && !strings.HasPrefix(s.Message(), "grpc: ") {
			return fuzztest.Wrong("%w", err) // gRPC's own are for requests that do not decode
		}
		return err
	}
}

func (s server) request(ctx context.Context, method, path string, body []byte) error {
	r, w := httptest.NewRequestWithContext(ctx, method, "/", bytes.NewReader(body)), httptest.NewRecorder()
	var err error
	if r.URL, err = url.ParseRequestURI(path); err != nil {
		return err
	}
	switch s.ServeHTTP(w, r); w.Code {
	case http.StatusOK:
		return nil
	case http.StatusInternalServerError:
		return fuzztest.Wrong("%s", w.Body)
	}
	return errors.New(w.Body.String())
}

func (s server) post(path string) fuzztest.Reader {
	return func(ctx context.Context, data []byte) error { return s.request(ctx, "POST", "/v1/models/"+path, data) }
}

func addREST(t *fuzztest.Target, s server) {
	const table = `{"instances":[[1,NaN,Infinity],[-Infinity,555557.5,1e-1]],"signature_name":"table"}`
	t.AddText("predict", s.post("plain:predict"), table, compressed(gzip.NewWriter, table),
		`{"inputs": {"x": [1], "n": 3}}`, `{"signature_name":"ids","instances":[[1,2],[3,4]]}`)
	t.AddText("classify", s.post("examples:classify"),
		`{"examples":[{"x":1.0,"s":["a\n",{"b64":"YQ=="}],"n":[1,-2]}],"context":{"t":"\ud83d\ude00"}}`)
	t.AddText("regress", s.post("examples:regress"),
		`{"signature_name":"regress","context":{"x":4.0},"examples":[{},{"x":[1e3]}]}`)
	t.AddText("a path", func(ctx context.Context, data []byte) error { return s.request(ctx, "GET", string(data), nil) },
		"/v1/models/plain/versions/1", "/v1/models/pl%61in/labels/stable/metadata")
}

// addGRPC returns the request of its example of Predict.
func addGRPC(t *fuzztest.Target, conn *grpc.ClientConn) (predict []byte) {
	method := func(name string) fuzztest.Reader { return call(conn, pb.PredictionService, name) }
	predict = encode(new(pb.PredictRequest), `model_spec {name: "plain" version {value: 1}} output_filter: ["a", "d"]
		inputs {key: "x" value {dtype: DT_FLOAT tensor_shape {dim {size: 2}} float_val: [1, 2]}}
		inputs {key: "n" value {dtype: DT_INT32 tensor_content: "\1\0\0\0"}}`)
	t.Add("Predict", method("Predict"), predict)
	for _, values := range []string{ // larger than one frame of HTTP/2
		fmt.Sprintf("tensor_content: %q", strings.Repeat("0000", 4500)), strings.Repeat("float_val: 1 ", 4500),
	} {
		t.Add("a large Predict", method("Predict"), encode(new(pb.PredictRequest),
			`model_spec {name: "plain" signature_name: "table"}
			inputs {key: "x" value {dtype: DT_FLOAT tensor_shape {dim {size: 1500} dim {size: 3}} `+values+"}}"))
	}
	record := example.Record{"x": example.Floats(1)}.Serialize()
	list := fmt.Sprintf(`input {example_list {examples: [%+q, %+[1]q]}}`, record)
	withContext := fmt.Sprintf(`input {example_list_with_context {examples: "" context: %+q}}`, record)
	const regress = `model_spec {name: "examples" signature_name: "regress" version_label: "stable"} `
	t.Add("Classify", method("Classify"), encode(new(pb.ClassificationRequest), `model_spec {name: "examples"} `+list))
	t.Add("Regress", method("Regress"), encode(new(pb.RegressionRequest), regress+withContext))
	t.Add("MultiInference", method("MultiInference"), encode(new(pb.MultiInferenceRequest), list+
		`tasks {`+regress+`method_name: "tensorflow/serving/regress"}
		tasks {model_spec {name: "examples"} method_name: "tensorflow/serving/classify"}`))
	t.Add("GetModelMetadata", method("GetModelMetadata"),
		encode(new(pb.GetModelMetadataRequest), regress+`metadata_field: "signature_def"`))
	t.Add("GetModelStatus", call(conn, pb.ModelService, "GetModelStatus"),
		encode(new(pb.GetModelStatusRequest), regress))
	return predict
}

func addServerFiles(t *fuzztest.Target, plain fstest.MapFS, predict []byte) {
	warmUp := func(ctx context.Context, data []byte) error {
		s, err := newServer(ctx, map[string]fstest.MapFS{
			"plain": with(plain, "assets.extra/tf_serving_warmup_requests", data),
		})
		return errors.Join(err, s.Close())
	}
	record := func(data []byte) []byte {
		return append(checksummed(binary.LittleEndian.AppendUint64(nil, uint64(len(data)))), checksummed(data)...)
	}
	const predictLogField = 6
	log := tfpb.Raw{}.With(predictLogField, pack(predict))
	t.Add("a warm-up file", warmUp, record(log))
	t.Add("a warm-up record", func(ctx context.Context, data []byte) error { return warmUp(ctx, record(data)) }, log)
	t.AddText("a list of models", notation(serving.ParseModels), `model_config_list {
		config {name: "a" base_path: "a" model_platform: "tensorflow" model_version_policy {latest {num_versions: 2}}}
		config {name: "b" base_path: "b" model_version_policy {specific {versions: [1, 2]}}
			version_labels {key: "stable" value: 1}}}`)
	t.AddText("batching parameters", notation(serving.ParseBatching), `max_batch_size {value: 8}
		batch_timeout_micros {value: 100} num_batch_threads {value: 2} allowed_batch_sizes: [2, 8]`)
}

func FuzzRequests(f *testing.F) {
	plain := modeltest.Files(f, "plain")
	models := map[string]fstest.MapFS{"plain": plain, "examples": modeltest.Files(f, "examples")}
	s := op.Must(newServer(f.Context(), models))
	defer s.Close() //nolint:errcheck // it cannot fail
	var t fuzztest.Target
	addREST(&t, s)
	addServerFiles(&t, plain, addGRPC(&t, s.connect(f)))
	t.Fuzz(f, 400)
}
