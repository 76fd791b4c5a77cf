// Package serving serves SavedModels with TensorFlow Serving's REST and gRPC APIs, inside a server of your own.
//
//	server := serving.New(serving.Options{})
//	defer server.Close()
//	err := server.SetModels(ctx, serving.Model{Name: "ranker", Path: "/models/ranker"})
//	http.Handle("/v1/", server)
//	server.RegisterGRPC(grpcServer)
//
// Each numbered folder under a model's path is a version. The path is polled, and a new version takes over once it is
// loaded and warm, without a failed request. So does a version whose files have changed. Listeners, TLS and time limits
// for slow clients belong to the servers that these are added to; the command "runnel serve" has them all.
package serving

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/savedmodel"
)

// Options configure a [Server]. A field that is zero has the default that its comment gives.
type Options struct {
	// Open returns the files under a model's path. The default reads local folders; see package cloudfs for buckets.
	// The context ends when the server is closed.
	Open func(ctx context.Context, path string) (fs.FS, error)
	Load []savedmodel.Option // for every version

	PollInterval  time.Duration // between looks for new versions: a second; never if negative
	LoadRetries   int           // of a failed version whose files stay the same: 5; none if negative
	RetryInterval time.Duration // between those retries: a minute
	SkipWarmup    bool          // ignore assets.extra/tf_serving_warmup_requests
	EarlyLabels   bool          // let a new label name a version that is not available yet

	Batching        *Batching     // off
	MaxConcurrent   int           // requests that one version runs at once, outside batches: four for each processor
	MaxQueued       int           // requests that wait for those, beyond which they are UNAVAILABLE: 1024
	MaxRequestBytes int64         // of a REST body, and of what any request expands to: 256 MiB
	MaxMessageBytes int           // of a gRPC request, also once unzipped: 2 GiB
	Timeout         time.Duration // of a REST request: 30 seconds; none if negative. gRPC calls have their own.

	CORS          bool // let pages from any origin call the REST API
	TensorContent bool // answer gRPC calls in tensor_content rather than float_val and the like
	AllowReload   bool // let gRPC clients replace the models, and so load any path that Open accepts

	// OnUnload is called when a version stops taking requests, and must not block. The version is garbage once they
	// have ended, but the server leaves it to the program when to collect.
	OnUnload func()

	Logger  *slog.Logger          // slog.Default
	Metrics prometheus.Registerer // none; New panics if it holds the metrics of another Server
}

func (o *Options) setDefaults() {
	if o.Open == nil {
		o.Open = openFolder
	}
	if o.OnUnload == nil {
		o.OnUnload = func() {}
	}
	o.PollInterval, o.RetryInterval = cmp.Or(o.PollInterval, time.Second), cmp.Or(o.RetryInterval, time.Minute)
	o.LoadRetries, o.Timeout = cmp.Or(o.LoadRetries, 5), cmp.Or(o.Timeout, 30*time.Second)
	o.MaxConcurrent, o.MaxQueued = positive(o.MaxConcurrent, 4*runtime.GOMAXPROCS(0)), positive(o.MaxQueued, 1024)
	o.MaxRequestBytes, o.Logger = positive(o.MaxRequestBytes, 256<<20), cmp.Or(o.Logger, slog.Default())
	o.MaxMessageBytes = positive(o.MaxMessageBytes, math.MaxInt32)
}

func positive[T int | int64](value, otherwise T) T {
	if value > 0 {
		return value
	}
	return otherwise
}

func openFolder(_ context.Context, path string) (fs.FS, error) {
	if strings.Contains(path, "://") {
		return nil, status.Invalidf("%s is not a local folder: set Options.Open, for example with package cloudfs", path)
	}
	return os.DirFS(path), nil
}

// Server is an [net/http.Handler] for the paths under /v1/, and a pair of gRPC services. It is safe for concurrent use.
type Server struct {
	options      Options
	metrics      *metrics
	batchThreads chan struct{}

	ctx     context.Context // ends at Close
	close   context.CancelFunc
	pollers sync.WaitGroup

	changing sync.Mutex                        // held by SetModels
	models   atomic.Pointer[map[string]*model] // replaced, never changed, so that a request takes no lock
}

// New returns a server without models.
func New(options Options) *Server {
	options.setDefaults()
	s := &Server{options: options, metrics: newMetrics(options.Metrics)}
	if b := options.Batching; b != nil {
		s.batchThreads = make(chan struct{}, positive(b.Threads, runtime.GOMAXPROCS(0)))
	}
	s.ctx, s.close = context.WithCancel(context.Background())
	s.models.Store(new(map[string]*model))
	return s
}

// SetModels replaces the list of models, and returns once they are loaded and warm. Versions that stay are not loaded
// again. The change is made whole or not at all: it fails if a model has versions but none that loads, or if a label
// is given to a version that would not be available. A folder that has nothing in it yet is waited for.
func (s *Server) SetModels(ctx context.Context, configs ...Model) error {
	if ctx == nil {
		return status.Nil("context")
	}
	if err := errors.Join(checkModels(configs), s.options.Batching.check()); err != nil {
		return err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.ctx.Err() != nil {
		return status.Errorf(status.FailedPrecondition, "the server is closed")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()

	before, after := *s.models.Load(), map[string]*model{}
	changes := map[*model]*routes{}
	for _, config := range configs {
		m := before[config.Name]
		if m == nil || m.path != config.Path {
			files, err := s.options.Open(s.ctx, config.Path)
			if err != nil {
				return fmt.Errorf("model %q: %w", config.Name, err)
			}
			m = newModel(s, config, files)
		} else if m.routes.Load().config.equal(config) {
			after[config.Name] = m
			continue
		}
		m.updating.Lock()
		defer m.updating.Unlock()
		defer m.settle()
		next, err := m.prepare(ctx, config.clone(), false)
		if err = cmp.Or(err, ctx.Err()); err == nil {
			err = m.checkLabels(next)
		}
		if err != nil {
			return fmt.Errorf("model %q: %w", config.Name, err)
		}
		after[config.Name], changes[m] = m, next
	}

	for m, next := range changes {
		m.routes.Store(next)
		if before[m.name] != m {
			m.start()
		}
	}
	s.models.Store(&after)
	for name, m := range before {
		if after[name] != m {
			m.stop()
		}
	}
	return nil
}

// Ready reports whether there are models, and each has a version that takes requests.
func (s *Server) Ready() bool {
	models := *s.models.Load()
	for _, m := range models {
		if m.routes.Load().latest == nil {
			return false
		}
	}
	return len(models) > 0
}

// Close stops polling and loading, and drops the models. Requests in progress finish. It always returns nil.
func (s *Server) Close() error {
	s.close()
	s.changing.Lock()
	defer s.changing.Unlock()
	s.models.Store(new(map[string]*model))
	s.pollers.Wait()
	return nil
}

// target is what a request says about where it goes.
type target struct {
	model, label string
	version      int64
	numbered     bool
}

func (t target) notFound() error {
	if t.numbered {
		return status.Errorf(status.NotFound, "Servable not found for request: Specific(%.200s, %d)", t.model, t.version)
	}
	return status.Errorf(status.NotFound, "Servable not found for request: Latest(%.200s)", t.model)
}

// model looks a name up. A name is only ever a key, never part of a path.
func (s *Server) model(t target) (*model, error) {
	if t.model == "" {
		return nil, status.Invalidf("the request names no model")
	}
	if m := (*s.models.Load())[t.model]; m != nil {
		return m, nil
	}
	return nil, t.notFound()
}

// find returns the version that takes a request. It stays usable for as long as the caller holds it.
func (s *Server) find(t target) (*version, error) {
	m, err := s.model(t)
	if err != nil {
		return nil, err
	}
	r := m.routes.Load()
	if t.label != "" {
		if t.version, t.numbered = r.config.Labels[t.label]; !t.numbered {
			return nil, status.Invalidf("Unrecognized servable version label: %.200s", t.label)
		}
	}
	v := r.latest
	if t.numbered {
		v = r.versions[t.version]
	}
	if v == nil {
		return nil, t.notFound()
	}
	return v, nil
}
