package serving

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/example"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

func parse[M any](t *testing.T, text string) *M {
	t.Helper()
	m := new(M)
	if err := prototext.Unmarshal([]byte(text), any(m).(proto.Message)); err != nil {
		t.Fatal(err)
	}
	return m
}

func checkReply[M any](t *testing.T, got *M, err error, want string) {
	t.Helper()
	if err != nil || !proto.Equal(any(got).(proto.Message), any(parse[M](t, want)).(proto.Message)) {
		t.Errorf("got %v and %v, want %s", got, err, want)
	}
}

func checkCode(t *testing.T, err error, code codes.Code, part string) {
	t.Helper()
	if s := grpcstatus.Convert(err); s.Code() != code || !strings.Contains(s.Message(), part) || len(s.Message()) > 1024 ||
		strings.Contains(s.Message(), ".go:") {
		t.Errorf("got %v, want %v with %q", err, code, part)
	}
}

func TestPredict(t *testing.T) {
	client := newFixture(t, Options{}, "plain").client()
	const five = `model_spec {name: "plain"} inputs {key: "n" value {dtype: DT_INT32 int_val: 3}}
		inputs {key: "x" value {dtype: DT_FLOAT tensor_shape {dim {size: 2}} float_val: 1}} `
	got, err := client.Predict(t.Context(), parse[pb.PredictRequest](t, five+`output_filter: "c"`))
	checkReply(t, got, err, `model_spec {name: "plain" version {value: 1} signature_name: "serving_default"}
		outputs {key: "c" value {dtype: DT_FLOAT tensor_shape {dim {size: 2}} float_val: [3, 3]}}`)

	const text = `model_spec {name: "plain" signature_name: "text"} inputs {key: "x" value {`
	for _, c := range []struct {
		request string
		code    codes.Code
		part    string
	}{
		{five + `output_filter: ["c", "c"]`, codes.InvalidArgument, "repeated"},
		{five + `output_filter: "` + strings.Repeat("é\U000e0001", 2000) + `"`, codes.InvalidArgument, "..."},
		{five + `inputs {key: "z" value {}}`, codes.InvalidArgument, `given ["n" "x" "z"]`},
		{``, codes.InvalidArgument, "names no model"},
		{`model_spec {name: "plain" version {value: 0}}`, codes.NotFound, "Specific(plain, 0)"},
		{`model_spec {name: "plain" signature_name: "z"}`, codes.FailedPrecondition, "no signature"},
		{text + `dtype: DT_STRING tensor_shape {dim {size: 1}} tensor_content: "\xff\xd8\xff\xe0JFIF"}}`,
			codes.InvalidArgument, `input "x": tensor_content does not hold 1 packed strings: put strings in string_val`},
		{text + `dtype: DT_STRING tensor_shape {dim {size: 100000000}}}}`, codes.ResourceExhausted, "limit"},
		{text + `dtype: DT_STRING tensor_shape {dim {size: -1}}}}`, codes.InvalidArgument, "unknown shape"},
		{text + `dtype: DT_FLOAT}}`, codes.InvalidArgument, "must be string[?]"},
	} {
		_, err := client.Predict(t.Context(), parse[pb.PredictRequest](t, c.request))
		checkCode(t, err, c.code, c.part)
	}

	client = newFixture(t, Options{TensorContent: true}, "plain").client()
	got, err = client.Predict(t.Context(), predictRequest(t, "plain", "any", runnel.FromSlice([]float32{1, 2})))
	if y := got.GetOutputs()["y"]; err != nil || len(y.GetTensorContent()) != 8 || DecodeTensor(y).String() != "[1 2]" {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestExampleMethods(t *testing.T) {
	client, ctx := newFixture(t, Options{}, "examples").client(), t.Context()
	record := []byte(example.Record{"x": example.Floats(2)}.Serialize())
	input := &pb.Input{Kind: &pb.Input_ExampleList{ExampleList: &pb.ExampleList{Examples: [][]byte{record}}}}
	const (
		classifier = `model_spec {name: "examples" version {value: 1} signature_name: "serving_default"} `
		regressor  = `model_spec {name: "examples" version {value: 1} signature_name: "regress"} `
		classes    = `result {classifications {classes {label: "minus" score: -2} classes {label: "plus" score: 2}}}`
		values     = `result {regressions {value: 3}}`
		classify   = `tasks {` + classifier + `method_name: "tensorflow/serving/classify"}`
	)
	classified, err := client.Classify(ctx,
		&pb.ClassificationRequest{ModelSpec: &pb.ModelSpec{Name: "examples"}, Input: input})
	checkReply(t, classified, err, classifier+classes)
	regressed, err := client.Regress(ctx,
		&pb.RegressionRequest{ModelSpec: &pb.ModelSpec{Name: "examples", SignatureName: "regress"}, Input: input})
	checkReply(t, regressed, err, regressor+values)

	multi := func(tasks string) (*pb.MultiInferenceResponse, error) {
		request := parse[pb.MultiInferenceRequest](t, tasks)
		request.Input = input
		return client.MultiInference(ctx, request)
	}
	both, err := multi(classify + `tasks {` + regressor + `method_name: "tensorflow/serving/regress"}`)
	checkReply(t, both, err,
		`results {`+classifier+`classification_`+classes+`} results {`+regressor+`regression_`+values+`}`)
	for tasks, code := range map[string]codes.Code{
		"": codes.InvalidArgument, classify + classify: codes.InvalidArgument,
		classify + `tasks {model_spec {name: "other"}}`: codes.InvalidArgument,
		`tasks {` + regressor + `}`:                     codes.Unimplemented,
	} {
		_, err := multi(tasks)
		checkCode(t, err, code, "")
	}
}

func TestModelMethods(t *testing.T) {
	f, ctx := newFixture(t, Options{AllowReload: true}, "plain"), t.Context()
	client, spec := f.client(), &pb.ModelSpec{Name: "m"}
	reload := parse[pb.ReloadConfigRequest](t, `config {model_config_list {config {name: "m" base_path: "plain"}}}`)
	reloaded, err := client.HandleReloadConfigRequest(ctx, reload)
	checkReply(t, reloaded, err, `status {}`)
	f.expect("GET /v1/models/plain", "", 404, "")
	states, err := client.GetModelStatus(ctx, &pb.GetModelStatusRequest{ModelSpec: spec})
	checkReply(t, states, err, `model_version_status {version: 1 state: AVAILABLE status {}}`)

	_, err = client.GetModelMetadata(ctx, &pb.GetModelMetadataRequest{ModelSpec: spec})
	checkCode(t, err, codes.InvalidArgument, "signature_def")
	metadata, _ := client.GetModelMetadata(ctx,
		&pb.GetModelMetadataRequest{ModelSpec: spec, MetadataField: []string{pb.SignatureDefField}})
	signatures, err := metadata.Signatures()
	checkReply(t, signatures["table"].GetInputs()["x"].GetTensorShape(), err, `dim {size: -1} dim {size: 3}`)

	_, err = newFixture(t, Options{}).client().HandleReloadConfigRequest(ctx, reload)
	checkCode(t, err, codes.PermissionDenied, "--enable_config_reload")
}

func TestShedsLoad(t *testing.T) {
	f := newFixture(t, Options{MaxConcurrent: 1, MaxQueued: 1}, "plain", "counter")
	client, spin := f.client(), predictRequest(t, "plain", "spin", runnel.Scalar[float32](1))
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for range 2 {
		callers.Go(func() {
			_, err := client.Predict(ctx, spin)
			checkCode(t, err, codes.Canceled, "")
		})
	}
	v, _ := f.find(target{model: "plain"})
	for v.queued.Load() == 0 {
		time.Sleep(time.Millisecond)
	}
	f.expect(plainPredict, spinForever, 503, "overloaded")
	f.expect("POST /v1/models/counter:predict", `{"signature_name":"read","inputs":{}}`, 200, "20.0")
	cancel()
	callers.Wait()
	for v.queued.Load() > 0 {
		time.Sleep(time.Millisecond)
	}
	f.expect(plainPredict, `{"signature_name":"any","inputs":1}`, 200, "1.0")
}
