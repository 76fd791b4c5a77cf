package eager

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/device"
)

// Config holds a runtime's options. The zero value is the default.
type Config struct {
	Err error // what is wrong with the options; it fails every op

	CPUs          int // virtual CPU devices; at least one
	Policy        Policy
	SoftPlacement bool
	PinSmallOps   bool

	// Fallback runs the ops that have no native kernel, and those for which PreferFallback, if set, says so.
	Fallback       Handler
	PreferFallback func(op string) bool

	Files  op.Files // what file ops may reach; nil for nothing
	OpLog  *slog.Logger
	Labels bool // set pprof labels around kernels

	OpCache    int // bound ops kept by the runtime
	TraceCache int // traces kept by each traced function
	QueueLimit int // unfinished ops of each async executor

	Optimize optimize.Options
	Passes   map[string][]GraphPass // the user's, by device type
}

const (
	defaultOpCache    = 4096
	defaultTraceCache = 64
	defaultQueueLimit = 1024
)

// Runtime holds what ops share: devices, handlers, named resources, functions and caches.
type Runtime struct {
	config    Config
	host      *Device
	resources op.Resources
	library   library
	cluster   atomic.Pointer[membership]

	mu      sync.RWMutex
	devices []*Device

	fresh *Scope // as Scope returns it, and never used

	bindings *lru.Cache[string, *binding]
	// epoch marks what was cached outside the runtime, in an Op or a Function, as this runtime's and still current.
	epoch atomic.Uint64
	stats counters
}

var lastEpoch atomic.Uint64

type counters struct{ opMisses, traces, traceHits, plans atomic.Int64 }

// Stats counts what a runtime's caches hold and have done.
type Stats struct {
	CachedOps, Functions               int
	OpMisses, Traces, TraceHits, Plans int64
}

// NewRuntime returns a runtime with the given options.
func NewRuntime(config Config) *Runtime {
	config.OpCache = cmp.Or(max(config.OpCache, 0), defaultOpCache)
	config.TraceCache = cmp.Or(max(config.TraceCache, 0), defaultTraceCache)
	config.QueueLimit = cmp.Or(max(config.QueueLimit, 0), defaultQueueLimit)
	rt := &Runtime{config: config, library: library{functions: map[string]*Function{}}}
	rt.bindings, _ = lru.New[string, *binding](config.OpCache) // fails only for a size below one
	rt.epoch.Store(lastEpoch.Add(1))
	rt.host = &Device{rt: rt, name: device.Host, text: hostName}
	rt.devices = []*Device{rt.host}
	rt.fresh = rt.Scope(context.Background())
	for range config.CPUs - 1 {
		rt.AddCPU()
	}
	return rt
}

// OrFailing returns rt or, for nil or a zero value, a runtime whose ops fail.
func (rt *Runtime) OrFailing() *Runtime {
	if rt == nil || rt.host == nil {
		return NewRuntime(Config{Err: status.Nil("runtime")})
	}
	return rt
}

// Config returns the runtime's options.
func (rt *Runtime) Config() Config { return rt.config }

// Resources returns the runtime's named resources.
func (rt *Runtime) Resources() *op.Resources { return &rt.resources }

// Stats returns the state of the caches.
func (rt *Runtime) Stats() Stats {
	return Stats{
		CachedOps: rt.bindings.Len(), Functions: len(rt.FunctionNames()),
		OpMisses: rt.stats.opMisses.Load(), Traces: rt.stats.traces.Load(),
		TraceHits: rt.stats.traceHits.Load(), Plans: rt.stats.plans.Load(),
	}
}

// Epoch differs between runtimes, and changes with ClearCaches. It belongs in the key of what is cached for one.
func (rt *Runtime) Epoch() uint64 { return rt.epoch.Load() }

// CountTrace counts a function that was traced, for Stats.
func (rt *Runtime) CountTrace() { rt.stats.traces.Add(1) }

// CountTraceHit counts a call that found its trace, for Stats.
func (rt *Runtime) CountTraceHit() { rt.stats.traceHits.Add(1) }

// ClearCaches forgets every bound op, trace and plan.
func (rt *Runtime) ClearCaches() {
	rt.epoch.Store(lastEpoch.Add(1))
	rt.bindings.Purge()
}

// Close shuts down whatever was attached to the runtime, last first, and destroys its named resources.
func (rt *Runtime) Close() error {
	err := rt.resources.Close()
	rt.resources.ClearAll()
	rt.ClearCaches()
	return err
}
