package serving

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/serving/internal/restjson"
)

// exchange is one REST request. Later ones reuse its small buffers.
type exchange struct {
	account budget.Account
	body    []byte
	request restjson.Request
	reply   restjson.Writer

	client  http.ResponseWriter
	started bool // a part of the reply has been sent
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// Write sends a piece of a long reply.
func (x *exchange) Write(piece []byte) (int, error) {
	x.started = true
	return x.client.Write(piece)
}

func (x *exchange) close() {
	x.request.Reset()
	x.body, x.reply, x.client, x.started = budget.Keep(x.body), restjson.Writer{Text: x.reply.Text[:0]}, nil, false
	x.account.Close()
	exchanges.Put(x)
}

var jsonType = []string{"application/json"}

// ServeHTTP answers the routes under /v1/.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.HasPrefix(r.URL.Path, "/v1/") {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	if s.options.CORS {
		header.Set("Access-Control-Allow-Origin", "*")
		header.Set("Access-Control-Allow-Methods", "POST, GET")
		header.Set("Access-Control-Allow-Headers", "Content-Type")
		if r.Method == http.MethodOptions {
			return
		}
	}
	header["Content-Type"] = jsonType
	x := exchanges.Get().(*exchange)
	defer x.close()
	x.client, x.reply.Out = w, x
	code := http.StatusOK
	if err := s.respond(x, r); err != nil {
		if x.started {
			panic(http.ErrAbortHandler) // how net/http is told to break the reply off
		}
		code, x.reply.Text = httpCode(err), append(x.reply.Text[:0], `{"error":`...)
		x.reply.Quote(message(err))
		x.reply.Raw("}")
	}
	if x.reply.Raw("\n"); !x.started {
		if len(x.reply.Text) > 1024 { // net/http finds the length of a short reply by itself
			header["Content-Length"] = []string{strconv.Itoa(len(x.reply.Text))}
		}
		w.WriteHeader(code)
	}
	_, _ = w.Write(x.reply.Text) // a client that has gone needs no answer
}

// The APIs of the REST routes, as metrics name them.
const (
	statusAPI, metadataAPI              = "GetModelStatus", "GetModelMetadata"
	predictAPI, classifyAPI, regressAPI = "Predict", "Classify", "Regress"
)

var postAPIs = map[string]string{"predict": predictAPI, "classify": classifyAPI, "regress": regressAPI}

// parseRoute reads /v1/models/NAME[/versions/N | /labels/LABEL][/metadata | :VERB]. It gives no API if that fails.
func parseRoute(method, escaped string) (t target, api string) {
	path, ok := strings.CutPrefix(escaped, "/v1/models/")
	colon := strings.LastIndexByte(path, ':')
	switch {
	case ok && method == http.MethodPost && colon >= 0:
		path, api = path[:colon], postAPIs[path[colon+1:]]
	case !ok || method != http.MethodGet || colon >= 0:
		return target{}, ""
	case strings.HasSuffix(path, "/metadata") && strings.Count(path, "/")%2 == 1:
		path, api = strings.TrimSuffix(path, "/metadata"), metadataAPI
	default:
		api = statusAPI
	}
	name, choice, chosen := strings.Cut(path, "/")
	t.model, _ = url.PathUnescape(name) // empty if it is malformed
	switch kind, value, _ := strings.Cut(choice, "/"); {
	case kind == "versions":
		t.version, t.numbered = parseVersion(value)
	case kind == "labels" && !strings.Contains(value, "/"):
		t.label, _ = url.PathUnescape(value)
	}
	if t.model == "" || chosen && !t.numbered && t.label == "" {
		return target{}, ""
	}
	return t, api
}

// respond writes to x.reply.
func (s *Server) respond(x *exchange, r *http.Request) (err error) {
	t, api := parseRoute(r.Method, r.URL.EscapedPath())
	if api == "" {
		return status.Invalidf("Malformed request: %s %s", r.Method, r.URL.EscapedPath())
	}
	if api == statusAPI {
		return x.status(s, t)
	}
	start := time.Now()
	defer func() { s.observe(t, api, "REST", start, err) }()
	defer status.Catch(&err)
	ctx := r.Context()
	if s.options.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, start.Add(s.options.Timeout))
		defer cancel()
	}
	if api != metadataAPI { // before the version is found, so that a slow client does not keep an old one in memory
		x.account.WaitUntil(ctx)
		if err := x.read(r, s.options.MaxRequestBytes); err != nil {
			return err
		}
	}
	v, err := s.find(t)
	if err != nil {
		return err
	}
	if api == metadataAPI {
		return x.metadata(v)
	}
	if err := x.request.Parse(&x.account, x.body); err != nil {
		return err
	}
	switch api {
	case classifyAPI:
		return x.classify(ctx, v)
	case regressAPI:
		return x.regress(ctx, v)
	}
	return x.predict(ctx, v)
}

// read fills x.body, and unzips it if it is gzipped.
func (x *exchange) read(r *http.Request, limit int64) error {
	if r.ContentLength > limit {
		return budget.TooLarge(limit)
	}
	err := x.account.Hold(budget.Overhead)
	if err == nil {
		x.body, err = x.account.ReadAll(x.body, r.Body, limit)
	}
	if zipped := x.body; err == nil && bytes.HasPrefix(zipped, []byte("\x1f\x8b")) {
		var plain io.Reader
		if plain, err = gzip.NewReader(bytes.NewReader(zipped)); err == nil {
			x.body, err = x.account.ReadAll(nil, plain, limit)
			budget.Free(&x.account, zipped)
		}
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return status.Errorf(status.DeadlineExceeded, "the body did not arrive in time")
	case status.CodeOf(err) == status.Unknown:
		return status.Invalidf("reading the body: %w", err)
	}
	return err
}

func httpCode(err error) int {
	const clientClosedRequest = 499
	if errors.Is(err, budget.ErrTooLarge) { // the usual 429 would ask for a retry
		return http.StatusRequestEntityTooLarge
	}
	switch status.CodeOf(err) {
	case status.InvalidArgument, status.FailedPrecondition, status.OutOfRange:
		return http.StatusBadRequest
	case status.NotFound:
		return http.StatusNotFound
	case status.Unavailable:
		return http.StatusServiceUnavailable
	case status.DeadlineExceeded:
		return http.StatusGatewayTimeout
	case status.Unauthenticated:
		return http.StatusUnauthorized
	case status.PermissionDenied:
		return http.StatusForbidden
	case status.AlreadyExists, status.Aborted:
		return http.StatusConflict
	case status.ResourceExhausted:
		return http.StatusTooManyRequests
	case status.Cancelled:
		return clientClosedRequest
	case status.Unimplemented:
		return http.StatusNotImplemented
	}
	return http.StatusInternalServerError
}
