package serving

import (
	"compress/gzip"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"

	"github.com/runnel-ml/runnel"
)

const (
	plainPredict = "POST /v1/models/plain:predict"
	spinForever  = `{"signature_name":"spin","inputs":1}`
)

func zip(text string) string {
	var b strings.Builder
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func TestREST(t *testing.T) {
	f := newFixture(t, Options{MaxRequestBytes: 10000}, "plain", "examples")
	f.set(Model{Name: "plain", Path: "plain", Labels: map[string]int64{"a b": 1}}, Model{Name: "e/x", Path: "examples"})
	const available = `{"model_version_status":[{"version":"1","state":"AVAILABLE",` +
		`"status":{"error_code":"OK","error_message":""}}]}`
	const table = `{"instances":[[1,NaN,Infinity],[-Infinity,555557.5,0.1]],"signature_name":"table"}`
	for _, c := range []struct {
		request, body string
		code          int
		want          string
	}{
		{"GET /v1/models/plain", strings.Repeat("x", 1<<20), 200, available},
		{"GET /v1/models/plain/versions/1", "", 200, available},
		{"GET /v1/models/e%2Fx/labels/ignored", "", 200, available},
		{"GET /v1/models/plain/metadata", "", 200, `{"model_spec":{"name":"plain","signature_name":"","version":"1"},`},
		{"GET /v1/models/plain/labels/a%20b/metadata", "", 200,
			`"dtype":"DT_INT32","tensor_shape":{"dim":[],"unknown_rank":false}`},
		{plainPredict, table, 200, `{"predictions":[[1.0,NaN,Infinity],[-Infinity,555557.5,0.1]]}`},
		{"POST /v1/models/plain/versions/1:predict", zip(table), 200, "555557.5"},
		{"POST /v1/models/plain/labels/a%20b:predict", `{"inputs":{"x":[1],"n":3}}`, 200,
			`{"outputs":{"a":[-1.0],"b":[2.0],"c":[3.0],"d":4,"e":[2.0]}}`},
		{"POST /v1/models/e%2Fx:regress", `{"signature_name":"regress","context":{"x":4.0},"examples":[{},{"x":1111111.0}]}`,
			200, `{"results":[4.0,555557.5]}`},
		{"POST /v1/models/e%2Fx:classify", `{"examples":[{"x":1.0}]}`, 200, `{"results":[[["minus",-1.0],["plus",1.0]]]}`},

		{"POST /v1/models/e%2Fx:classify", `{"examples":[]}`, 400, "no examples"},
		{"POST /v1/models/e%2Fx:regress", `{"examples":[{}]}`, 400, "needs a signature"},
		{plainPredict, `{"inputs":{"x":[1]}}`, 400, "takes the inputs"},
		{plainPredict, `{"signature_name":"table","inputs":[[1]]}`, 400, "must be float32[?,3]"},
		{plainPredict, `{"signature_name":"nope","inputs":1}`, 400, `no signature \"nope\", only [\"any\"`},
		{plainPredict, "", 400, "expected an object"},
		{plainPredict, "\x1f\x8b damaged", 400, "reading the body"},
		{plainPredict, strings.Repeat(" ", 10001), 413, "the limit is 10000 bytes"},
		{plainPredict, zip(strings.Repeat(" ", 1<<20)), 413, "the limit is 10000 bytes"},
		{"POST /v1/models/plain/labels/b:predict", table, 400, "label: b"},
		{"POST /v1/models/plain/versions/2:predict", table, 404, "Specific(plain, 2)"},
		{"GET /v1/models/plain/versions/2", "", 404, "Specific(plain, 2)"},
		{"GET /v1/models/metadata", "", 404, `{"error":"Servable not found for request: Latest(metadata)"}`},
		{"GET /v1/models/..%2Fexamples", "", 404, "Latest(../examples)"},
		{"GET /v1/models/../examples", "", 400, "Malformed request"},
		{"GET /v1/models/plain:predict", table, 400, "Malformed request"},
		{"POST /v1/models/plain", table, 400, "Malformed request"},
		{"POST /v1/models/plain:train", table, 400, "Malformed request"},
		{"GET /v1/models/plain/versions/-1", "", 400, "Malformed request"},
		{"OPTIONS /v1/models/plain:predict", "", 400, "Malformed request"},
		{"GET /other", "", 404, "page not found"},
	} {
		f.expect(c.request, c.body, c.code, c.want)
	}
	newFixture(t, Options{CORS: true}).expect("OPTIONS /v1/models/plain:predict", "", 200, "")
}

func TestErrorsNameNoLineOfTheServer(t *testing.T) {
	f := newFixture(t, Options{}, "examples")
	request := predictRequest(t, "examples", "", runnel.FromSlice([]string{"\xff"}))
	request.Inputs["inputs"] = request.Inputs["x"]
	delete(request.Inputs, "x")
	_, err := f.client().Predict(t.Context(), request)
	checkCode(t, err, codes.InvalidArgument, "ParseExampleV2")
	w := httptest.NewRecorder()
	f.ServeHTTP(w, httptest.NewRequest("POST", "/v1/models/examples:classify", strings.NewReader(`{"examples":[{}]}`)))
	if got := w.Body.String(); !strings.Contains(got, "ParseExampleV2") || strings.Contains(got, ".go:") {
		t.Errorf("got %s", got)
	}
}

func TestTimeLimit(t *testing.T) {
	newFixture(t, Options{Timeout: 20 * time.Millisecond}, "plain").expect(plainPredict, spinForever, 504, "deadline")
}

func TestBatching(t *testing.T) {
	var log strings.Builder
	registry := prometheus.NewRegistry()
	f := newFixture(t, Options{
		Batching: &Batching{MaxRows: 8, Wait: time.Hour}, Metrics: registry, Logger: slog.New(slog.NewTextHandler(&log, nil)),
	}, "plain", "counter")
	var callers sync.WaitGroup
	for i := range 32 { // two widths, and two full batches of each
		callers.Go(func() {
			row := fmt.Sprintf("[[%d%s]]", i, strings.Repeat(",7", i%2))
			f.expect(plainPredict, `{"signature_name":"ids","instances":`+row+"}", 200, row)
		})
	}
	callers.Wait()
	f.expect("POST /v1/models/counter:predict", `{"signature_name":"add","inputs":1}`, 200, "12.0")
	f.expect("GET /v1/models/made_up/metadata", "", 404, "")
	if !strings.Contains(log.String(), `msg="not batching" model=counter version=1 signature=add`) {
		t.Errorf("the log is:\n%s", &log)
	}
	families, err := registry.Gather()
	got := strings.Join(strings.Fields(fmt.Sprint(families)), " ")
	if err != nil || !strings.Contains(got, "sample_count:4 sample_sum:32") || strings.Contains(got, "made_up") {
		t.Errorf("the metrics are %s, %v", got, err)
	}
}
