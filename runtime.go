package runnel

import (
	"context"
	"runtime/debug"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Runtime is what TensorFlow calls an eager context: devices, op handlers, named resources, a library of functions and
// caches. It is cheap to make, and holds no goroutine while it is idle.
type Runtime eager.Runtime

func (rt *Runtime) internal() *eager.Runtime { return (*eager.Runtime)(rt).OrFailing() }

// New returns a runtime with one CPU device, unless the options say otherwise. If an option is nil, or was given a
// nil device or pass, its ops fail.
func New(options ...Option) *Runtime {
	var config eager.Config
	if err := status.Apply(&config, options); err != nil {
		config.Err = err
	}
	return (*Runtime)(eager.NewRuntime(config))
}

// Scope returns a scope that runs each op before returning, on an executor of its own. When ctx ends, its ops fail.
func (rt *Runtime) Scope(ctx context.Context) *Scope { return (*Scope)(rt.internal().Scope(ctx)) }

// ClearContainer destroys the named resources in one container, such as variables made with [VariableShared]. Their
// handles then give errors. Resources that have no name need no clearing: they are collected with their last handle.
func (rt *Runtime) ClearContainer(name string) { rt.internal().Resources().Clear(name) }

// ClearCaches forgets every bound op, trace and plan. That also restarts the stream of each seeded random op.
func (rt *Runtime) ClearCaches() { rt.internal().ClearCaches() }

// Close disconnects the runtime from a cluster, and destroys its named resources. A local runtime need not be closed.
func (rt *Runtime) Close() error { return rt.internal().Close() }

// Stats describes a runtime's caches, for metrics.
type Stats struct {
	CachedOps int   // combinations of op, attributes and dtypes that are kept now
	Functions int   // names in the library
	OpMisses  int64 // ops that had to be checked and given a kernel, because they were not in the cache
	Traces    int64 // times that a Go function was traced
	TraceHits int64 // calls that found their trace
	Plans     int64 // functions compiled
}

// Stats returns the present state of the caches.
func (rt *Runtime) Stats() Stats { return Stats(rt.internal().Stats()) }

// Version returns the version of this module in the running program, or "(devel)" if its build did not record one.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == eager.Module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}
