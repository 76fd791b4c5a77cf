package runnel

import (
	"log/slog"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Option configures a [Runtime].
type Option func(*runtimeConfig)

type runtimeConfig = eager.Config

// WithCPUs makes n virtual CPU devices, CPU:0 to CPU:n-1. They share the process's memory and threads.
func WithCPUs(n int) Option { return func(c *runtimeConfig) { c.CPUs = n } }

// CopyPolicy says what happens when an op's input is on another device than the op.
type CopyPolicy uint8

// The placement policies.
const (
	CopySilently   CopyPolicy = iota // copy it; the default
	CopyAndWarn                      // copy it, and log a warning to the op log or else to slog's default logger
	CopyExplicitly                   // fail: only Scope.CopyTo moves tensors
	CopyInt32Only                    // copy an int32 tensor, and fail for any other
)

// WithCopyPolicy sets the placement policy.
func WithCopyPolicy(p CopyPolicy) Option {
	return func(c *runtimeConfig) { c.Policy = eager.Policy(p) }
}

// WithSoftPlacement runs an op on the CPU if the device that it asks for does not exist, or has no kernel for it.
func WithSoftPlacement() Option { return func(c *runtimeConfig) { c.SoftPlacement = true } }

// WithSmallOpsOnCPU keeps an op on CPU:0, wherever it is placed, if it has no side effect and its inputs are all
// integer tensors of at most 64 elements that are there already. Such ops mostly compute shapes.
func WithSmallOpsOnCPU() Option { return func(c *runtimeConfig) { c.PinSmallOps = true } }

// WithFallback hands d the ops that have no native kernel, eagerly and inside functions, and also the named ones. It
// is given ready inputs and a scope of a plain runtime, and must return ordinary tensors.
func WithFallback(d CustomDevice, prefer ...string) Option {
	return func(c *runtimeConfig) {
		if d == nil {
			c.Err = status.Nil("fallback device")
			return
		}
		c.Fallback = fallback{d, New()}
		c.PreferFallback = func(op string) bool { return slices.Contains(prefer, op) }
	}
}

// WithOpLog logs each op and function that runs, and each step of a function, at level Info. The message is "op" or
// "function", and the attributes are op, device, handler, async and duration, with node and error where they apply.
func WithOpLog(log *slog.Logger) Option { return func(c *runtimeConfig) { c.OpLog = log } }

// WithPprofLabels runs each op and function under the pprof labels "op" and "device".
func WithPprofLabels() Option { return func(c *runtimeConfig) { c.Labels = true } }

// WithCacheSizes bounds the ops that the runtime keeps ready to run (by default 4096), and the traces that each traced
// function keeps (by default 64). The least recently used go first. Zero keeps a default.
func WithCacheSizes(ops, traces int) Option {
	return func(c *runtimeConfig) { c.OpCache, c.TraceCache = ops, traces }
}

// WithQueueLimit bounds the unfinished ops of each asynchronous executor (by default 1024). The next op waits for room.
func WithQueueLimit(n int) Option { return func(c *runtimeConfig) { c.QueueLimit = n } }
