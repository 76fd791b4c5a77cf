// Package profile collects the ops and functions that ran, and writes them out as a log, a timeline or RunMetadata.
package profile

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// Event is one op or function that ran.
type Event struct {
	Op, Node        string // Node is set for a step inside a function
	Device, Handler string
	Async, Function bool
	Start           time.Time
	Duration        time.Duration
	FLOPs           int64 // of a product or convolution, where its handler counts them
	Err             error
}

// Profile collects what runs on the scopes that have it.
type Profile struct {
	mu     sync.Mutex
	events []Event
	calls  []call
}

// maxEvents bounds a profile that is never read.
const maxEvents = 1 << 20

// Events returns what has run so far, in the order that it ended.
func (p *Profile) Events() []Event {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.events)
}

// Add notes an event.
func (p *Profile) Add(e Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.events) < maxEvents {
		p.events = append(p.events, e)
	}
}

// Log writes the event to an op log.
func (e Event) Log(ctx context.Context, log *slog.Logger) {
	message := "op"
	if e.Function {
		message = "function"
	}
	attrs := []slog.Attr{
		slog.String("op", e.Op), slog.String("device", e.Device), slog.String("handler", e.Handler),
		slog.Bool("async", e.Async), slog.Duration("duration", e.Duration),
	}
	if e.Node != "" {
		attrs = append(attrs, slog.String("node", e.Node))
	}
	if e.FLOPs != 0 {
		attrs = append(attrs, slog.Int64("flops", e.FLOPs))
	}
	if e.Err != nil {
		attrs = append(attrs, slog.Any("error", e.Err))
	}
	log.LogAttrs(ctx, slog.LevelInfo, message, attrs...)
}
