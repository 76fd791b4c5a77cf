package eager

import (
	"context"
	"log/slog"
	"runtime/pprof"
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

// WithProfile returns a scope whose ops are added to p.
func (s *Scope) WithProfile(p *Profile) *Scope { return s.derive(func(d *Scope) { d.profile = p }) }

func (s *Scope) observed() bool {
	return s.profile != nil || s.rt.config.OpLog != nil || s.rt.config.Labels
}

// observe calls run, and tells the op log, the profile and pprof about it.
func (s *Scope) observe(e Event, run func() error) error {
	e.Start = time.Now()
	if s.rt.config.Labels {
		pprof.Do(s.env.Context, pprof.Labels("op", e.Op, "device", e.Device), func(context.Context) { e.Err = run() })
	} else {
		e.Err = run()
	}
	e.Duration = time.Since(e.Start)
	s.report(e)
	return e.Err
}

func (s *Scope) report(e Event) {
	if p := s.profile; p != nil {
		p.mu.Lock()
		if len(p.events) < maxEvents {
			p.events = append(p.events, e)
		}
		p.mu.Unlock()
	}
	log := s.rt.config.OpLog
	if log == nil {
		return
	}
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
	log.LogAttrs(s.env.Context, slog.LevelInfo, message, attrs...)
}
