package eager

import (
	"cmp"
	"context"
	"time"

	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/stream"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// These keep a cancellation from falling between updates that belong together, where they are issued op by op. A
// function that runs as a plan sees to that itself.

// remoteGrace is how long after a cancellation other machines are given to finish updates that have begun.
const remoteGrace = 10 * time.Second

// Indivisibly calls update with a scope on which either all side effects happen or none does: none if one of needs
// fails, or if s is cancelled before they are all ready. From then on nothing stops them, so they must be brief.
func (s *Scope) Indivisibly(needs []*tensor.Handle, update func(*Scope) error) error {
	if s.tracer != nil {
		return update(s)
	}
	outer := s.env.Context
	ctx, abandon := context.WithCancelCause(context.WithoutCancel(outer))
	if err := s.inTurn(needs, func() (err error) {
		for _, h := range needs {
			err = cmp.Or(err, h.Await(outer))
		}
		if err = cmp.Or(err, s.Err()); err != nil {
			abandon(err)
		}
		return err
	}); err != nil {
		return err
	}
	if s.rt.cluster.Load() != nil { // a machine may never answer
		forget := context.AfterFunc(outer, func() {
			time.AfterFunc(remoteGrace, func() { abandon(context.Cause(outer)) })
		})
		defer func() { _ = s.inTurn(nil, func() error { forget(); return nil }) }()
	}
	return update(s.WithContext(ctx))
}

// undoably calls issue with a scope whose writes to variables are undone if a cancellation cuts them short.
func (s *Scope) undoably(issue func(*Scope) error) error {
	if s.tracer != nil || !s.cancellable || s.env.Journal != nil {
		return issue(s)
	}
	journal := new(op.Journal)
	err := issue(s.derive(func(d *Scope) { d.env.Journal = journal }))
	_ = s.inTurn(nil, func() error {
		outcome := err
		if s.executor.Async() && s.Failure() != nil {
			outcome = stream.ContextError(s.env.Context)
		}
		journal.End(s.env.Context, nil, outcome)
		return nil
	})
	return err
}

// inTurn makes action a side effect of the scope, which no cancellation skips and no full queue holds up. An
// asynchronous scope starts it once the ops that compute after are done, and leaves its failure to Wait.
func (s *Scope) inTurn(after []*tensor.Handle, action func() error) error {
	e := s.executor
	if !e.Async() {
		err := action()
		if err != nil {
			e.Fail(err)
		}
		return err
	}
	task := e.Force(stream.JobFunc(action))
	for _, h := range after {
		task.After(h.Task())
	}
	task.Start()
	return nil
}
