package eager

import (
	"cmp"
	"context"
	"runtime/pprof"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/runtime/profile"
)

// WithProfile returns a scope whose ops are added to p.
func (s *Scope) WithProfile(p *profile.Profile) *Scope {
	return s.derive(func(d *Scope) { d.profile = p })
}

func (s *Scope) observed() bool {
	return s.profile != nil || s.rt.config.OpLog != nil || s.rt.config.Labels
}

// observe calls run, and tells the op log, the profile and pprof about it.
func (s *Scope) observe(e profile.Event, run func() error) error {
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

func (s *Scope) report(e profile.Event) {
	if s.profile != nil {
		s.profile.Add(e)
	}
	if log := s.rt.config.OpLog; log != nil {
		e.Log(s.env.Context, log)
	}
}

// observeSteps notes a call on d, and returns the observer of its plan.
func (s *Scope) observeSteps(b *binding, d *Device, args []dense.Tensor, async bool) plan.Observer {
	deviceOf := func(n *graph.Node) string { return cmp.Or(d.rt.find(n.Device), d).text }
	if s.profile != nil {
		s.profile.AddCall(b.plan, args, deviceOf)
	} else if s.rt.config.OpLog == nil {
		return nil
	}
	return func(n *graph.Node, in []dense.Tensor, start time.Time, took time.Duration) {
		e := profile.Event{
			Op: n.Op, Node: n.Name, Device: deviceOf(n), Handler: "native", Async: async, Start: start, Duration: took,
		}
		if s.rt.stepRoute(n).fallsBack(in) {
			e.Handler = s.rt.config.Fallback.Name()
		}
		s.report(e)
	}
}
