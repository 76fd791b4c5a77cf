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

	"github.com/runnel-ml/runnel/internal/restjson"
	"github.com/runnel-ml/runnel/internal/status"
)

// exchange holds the buffers of one REST request, which later ones reuse.
type exchange struct {
	body    bytes.Buffer
	limited io.LimitedReader
	request restjson.Request
	reply   []byte
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// maxPooledBytes is the size above which buffers are not kept. It is also all that a request gets for merely claiming
// a Content-Length.
const maxPooledBytes = 4 << 20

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
	x := exchanges.Get().(*exchange)
	code := http.StatusOK
	if err := s.respond(x, r); err != nil {
		code = httpCode(err)
		x.reply = append(restjson.AppendString(append(x.reply[:0], `{"error":`...), message(err)), '}')
	}
	x.reply = append(x.reply, '\n')
	header["Content-Type"] = jsonType
	if len(x.reply) > 1024 { // net/http finds the length of a short reply by itself
		header["Content-Length"] = []string{strconv.Itoa(len(x.reply))}
	}
	w.WriteHeader(code)
	_, _ = w.Write(x.reply) // a client that has gone needs no answer
	if x.limited.R = nil; x.body.Cap() <= maxPooledBytes && cap(x.reply) <= maxPooledBytes {
		exchanges.Put(x)
	}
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

// respond sets x.reply.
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
	if api != metadataAPI { // before the version is found, so that a slow client does not keep an old one in memory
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
	if err := x.request.Parse(x.body.Bytes()); err != nil {
		return err
	}
	ctx := r.Context()
	if s.options.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, start.Add(s.options.Timeout))
		defer cancel()
	}
	switch api {
	case classifyAPI:
		return x.classify(ctx, v)
	case regressAPI:
		return x.regress(ctx, v)
	}
	return x.predict(ctx, v)
}

// errTooLarge is RESOURCE_EXHAUSTED as in gRPC, but HTTP's 413, since the usual 429 would ask for a retry.
var errTooLarge = errors.New("the body is too large")

// read fills x.body, and unzips it if it is gzipped.
func (x *exchange) read(r *http.Request, limit int64) error {
	x.body.Reset()
	x.limited = io.LimitedReader{R: r.Body, N: min(limit, 1<<62) + 1}
	var err error
	if r.ContentLength <= limit {
		x.body.Grow(int(min(max(r.ContentLength, 0), maxPooledBytes/2)) + bytes.MinRead)
		_, err = x.body.ReadFrom(&x.limited)
	}
	if zipped := x.body.Bytes(); err == nil && x.limited.N > 0 && bytes.HasPrefix(zipped, []byte("\x1f\x8b")) {
		x.body, x.limited.N = bytes.Buffer{}, min(limit, 1<<62)+1
		if x.limited.R, err = gzip.NewReader(bytes.NewReader(zipped)); err == nil {
			_, err = x.body.ReadFrom(&x.limited)
		}
	}
	switch {
	case r.ContentLength > limit || x.limited.N == 0:
		return status.Errorf(status.ResourceExhausted, "%w: the limit is %d bytes", errTooLarge, limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return status.Errorf(status.DeadlineExceeded, "the body did not arrive in time")
	case err != nil:
		return status.Invalidf("reading the body: %w", err)
	}
	return nil
}

func httpCode(err error) int {
	const clientClosedRequest = 499
	if errors.Is(err, errTooLarge) {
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
