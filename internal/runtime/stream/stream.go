// Package stream runs tasks in parallel as far as their dependencies allow, and side effects in order.
package stream

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// Stream is an order of side effects. The zero Stream is synchronous, and only remembers the first that failed. An
// asynchronous one runs each task as soon as those that it follows are done, among them for a side effect the previous
// one. It has goroutines only while it has tasks to run, so it needs no closing.
type Stream struct {
	limit int // of pending tasks; zero if it is synchronous

	mu      sync.Mutex
	failure error
	last    *Task // the latest side effect
	pending int   // tasks that are not done
	ready   []*Task
	workers int
	wake    chan struct{} // closed when pending falls to half the limit, or to zero
}

// Job is the work of a task. The error that it returns fails the stream.
type Job interface{ Run() error }

// JobFunc is a function as a Job.
type JobFunc func() error

// Run calls f.
func (f JobFunc) Run() error { return f() }

// minWorkers lets independent ops overlap even on one core, since a handler may block.
const minWorkers = 4

// Task is one job on an asynchronous stream. The nil Task is done.
type Task struct {
	stream  *Stream
	job     Job          // dropped when done, so that an output does not keep its inputs alive
	blocked atomic.Int32 // tasks that must finish first, plus one until Start
	done    atomic.Bool

	mu        sync.Mutex
	followers []*Task
	signal    chan struct{}
}

// Follow makes a new stream asynchronous, with at most limit pending tasks. Its side effects come after those that
// parent has now.
func (s *Stream) Follow(parent *Stream, limit int) {
	parent.mu.Lock()
	defer parent.mu.Unlock()
	s.limit, s.last = limit, parent.last
}

// Async reports whether the stream takes tasks.
func (s *Stream) Async() bool { return s.limit > 0 }

// Failure returns what Wait would if no task were pending, and does not forget it.
func (s *Stream) Failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

// Add returns a task for the job, which the caller must Start. It blocks only while the stream is full.
func (s *Stream) Add(ctx context.Context, job Job, sideEffect bool) (*Task, error) {
	t := &Task{stream: s, job: job}
	if err := s.lockWhenAtMost(ctx, s.limit-1); err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	return s.admit(t, sideEffect), nil
}

// Force is Add for a side effect that neither a cancellation nor a full stream holds up.
func (s *Stream) Force(job Job) *Task {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.admit(&Task{stream: s, job: job}, true)
}

func (s *Stream) admit(t *Task, sideEffect bool) *Task {
	t.blocked.Store(1)
	s.pending++
	if sideEffect {
		t.After(s.last)
		s.last = t
	}
	return t
}

// Fail remembers err, unless there is an earlier failure.
func (s *Stream) Fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = cmp.Or(s.failure, err)
}

// Wait returns when every task is done. It returns and forgets the first failure.
func (s *Stream) Wait(ctx context.Context) error {
	if err := s.lockWhenAtMost(ctx, 0); err != nil {
		return err
	}
	defer s.mu.Unlock()
	err := s.failure
	s.failure = nil
	return err
}

// lockWhenAtMost takes the lock at a time when at most n tasks are pending, unless it returns an error.
func (s *Stream) lockWhenAtMost(ctx context.Context, n int) error {
	for s.mu.Lock(); s.pending > n; s.mu.Lock() {
		if s.wake == nil {
			s.wake = make(chan struct{})
		}
		wake := s.wake
		s.mu.Unlock()
		select {
		case <-wake:
		case <-ctx.Done():
			return ContextError(ctx)
		}
	}
	return nil
}

// After makes t wait for another task, which may be nil or done.
func (t *Task) After(before *Task) {
	if before.Done() {
		return
	}
	before.mu.Lock()
	defer before.mu.Unlock()
	if !before.done.Load() {
		t.blocked.Add(1)
		before.followers = append(before.followers, t)
	}
}

// Start lets t run once the tasks that it follows are done.
func (t *Task) Start() {
	if t.blocked.Add(-1) == 0 {
		t.stream.schedule(t)
	}
}

func (s *Stream) schedule(t *Task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ready = append(s.ready, t)
	if s.workers < minWorkers || s.workers < runtime.GOMAXPROCS(0) {
		s.workers++
		go s.serve()
	}
}

func (s *Stream) serve() {
	for t := s.next(); t != nil; t = s.next() {
		for t != nil {
			t = s.run(t)
		}
	}
}

// next returns a ready task, or retires the worker.
func (s *Stream) next() *Task {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.ready) == 0 {
		s.workers--
		return nil
	}
	t := s.ready[0]
	s.ready[0], s.ready = nil, s.ready[1:]
	return t
}

// run computes a task. If that makes others of this stream ready it returns one, so that a chain stays on one
// goroutine.
func (s *Stream) run(t *Task) (next *Task) {
	if err := t.job.Run(); err != nil {
		s.Fail(err)
	}
	for _, follower := range t.finish() {
		switch {
		case follower.blocked.Add(-1) != 0:
		case next == nil && follower.stream == s:
			next = follower
		default:
			follower.stream.schedule(follower)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending--
	if s.wake != nil && (s.pending == 0 || s.pending == s.limit/2) {
		close(s.wake)
		s.wake = nil
	}
	return next
}

func (t *Task) finish() (followers []*Task) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done.Store(true)
	if t.signal != nil {
		close(t.signal)
	}
	followers, t.followers, t.job = t.followers, nil, nil
	return followers
}

// finished returns a channel that is closed when t is done.
func (t *Task) finished() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.signal == nil {
		t.signal = make(chan struct{})
		if t.done.Load() {
			close(t.signal)
		}
	}
	return t.signal
}

// Done reports whether t has run.
func (t *Task) Done() bool { return t == nil || t.done.Load() }

// Wait returns once t is done, or with an error once ctx ends.
func (t *Task) Wait(ctx context.Context) error {
	if t.Done() {
		return nil
	}
	select {
	case <-t.finished():
		return nil
	case <-ctx.Done():
		return ContextError(ctx)
	}
}

// ContextError returns why ctx ended, with the code for that, or nil.
func ContextError(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	return &status.Error{Code: status.CodeOf(ctx.Err()), Cause: context.Cause(ctx)}
}
