package eager

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// executor is an ordered stream of side effects. A synchronous one only remembers the first that failed. An
// asynchronous one runs each op as soon as its inputs, and for a side effect the previous one, are done. It has
// goroutines only while it has ops to run, so it needs no closing.
type executor struct {
	async bool
	limit int
	fussy bool // remembers the failure of any op, not only of a side effect

	bodies atomic.Int32 // being traced on its scopes; see traceBody

	mu      sync.Mutex
	failure error
	last    *task // the latest side effect
	pending int   // tasks that are not done
	ready   []*task
	workers int
	wake    chan struct{} // closed when pending falls to half the limit, or to zero
}

// minWorkers lets independent ops overlap even on one core, since a handler may block.
const minWorkers = 4

// task is one op on an asynchronous executor.
type task struct {
	work    *work        // dropped when done, so that an output does not keep its inputs alive
	blocked atomic.Int32 // tasks that must finish first, plus one until all of them are counted
	done    atomic.Bool

	mu        sync.Mutex
	followers []*task
	signal    chan struct{}
}

type work struct {
	scope   *Scope
	binding *binding
	device  *Device
	in, out []*Handle // pinned
	site    site
	action  func() error // set instead of an op; see inTurn
}

func (e *executor) fork(limit int) *executor {
	e.mu.Lock()
	defer e.mu.Unlock()
	return &executor{async: true, limit: limit, last: e.last}
}

func (e *executor) fail(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.failure == nil {
		e.failure = err
	}
}

func (e *executor) wait(ctx context.Context) error {
	if err := e.lockWhenAtMost(ctx, 0); err != nil {
		return err
	}
	defer e.mu.Unlock()
	err := e.failure
	e.failure = nil
	return err
}

// lockWhenAtMost takes the lock at a time when at most n tasks are pending, unless it returns an error.
func (e *executor) lockWhenAtMost(ctx context.Context, n int) error {
	for e.mu.Lock(); e.pending > n; e.mu.Lock() {
		if e.wake == nil {
			e.wake = make(chan struct{})
		}
		wake := e.wake
		e.mu.Unlock()
		select {
		case <-wake:
		case <-ctx.Done():
			return contextError(ctx)
		}
	}
	return nil
}

// enqueue infers what it can of an op's outputs and returns handles to them. It blocks only while the queue is full.
func (e *executor) enqueue(s *Scope, b *binding, d *Device, in []*Handle) ([]*Handle, error) {
	shapes, _, err := b.node.InferShapes(xslices.Map(in, (*Handle).fact))
	if err != nil {
		return nil, err
	}
	t := &task{work: &work{scope: s, binding: b, device: d, in: in, site: callSite()}}
	out := newOutputs(b, d, shapes)
	for _, h := range out {
		h.more().task = t
		h.Pin()
	}
	t.work.out = slices.Clone(out)
	t.blocked.Store(1)

	if err := e.lockWhenAtMost(s.env.Context, e.limit-1); err != nil {
		return nil, err
	}
	e.pending++
	if b.effect() {
		t.follow(e.last)
		e.last = t
	}
	e.mu.Unlock()

	for _, h := range in {
		if h.Pin(); h.more() != nil {
			t.follow(h.more().task)
		}
	}
	t.unblock()
	return out, nil
}

// newOutputs returns the handles that compute will fill.
func newOutputs(b *binding, d *Device, shapes []op.Shape) []*Handle {
	out := make([]*Handle, len(b.node.OutTypes))
	for i, dtype := range b.node.OutTypes {
		both := new(struct {
			handle Handle
			more   more
		})
		m := &both.more
		if m.device = d.orNil(); b.outputs != nil && b.outputs[i] != nil {
			m.device = b.outputs[i].orNil()
		}
		if shapes != nil {
			m.shape = shapes[i]
		}
		out[i] = m.attach(&both.handle, dtype)
		out[i].state.Store(counted | reference)
	}
	return out
}

// follow makes t wait for another task, which may be nil or done.
func (t *task) follow(before *task) {
	if before == nil || before.done.Load() {
		return
	}
	before.mu.Lock()
	defer before.mu.Unlock()
	if !before.done.Load() {
		t.blocked.Add(1)
		before.followers = append(before.followers, t)
	}
}

func (t *task) unblock() {
	if t.blocked.Add(-1) == 0 {
		t.work.scope.executor.schedule(t)
	}
}

func (e *executor) schedule(t *task) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ready = append(e.ready, t)
	if e.workers < minWorkers || e.workers < runtime.GOMAXPROCS(0) {
		e.workers++
		go e.serve()
	}
}

func (e *executor) serve() {
	for t := e.next(); t != nil; t = e.next() {
		for t != nil {
			t = e.run(t)
		}
	}
}

// next returns a ready task, or retires the worker.
func (e *executor) next() *task {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.ready) == 0 {
		e.workers--
		return nil
	}
	t := e.ready[0]
	e.ready[0], e.ready = nil, e.ready[1:]
	return t
}

// run computes a task. If that makes others of this executor ready it returns one, so that a chain of ops stays on one
// goroutine.
func (e *executor) run(t *task) (next *task) {
	w := t.work
	if w.action != nil {
		if err := w.action(); err != nil {
			e.fail(err)
		}
	} else if err := w.scope.compute(w.binding, w.device, w.in, w.out, true); err != nil {
		err = locate(err, w.binding.node.Op, w.in, w.site)
		for _, h := range w.out {
			h.more().err = err
		}
		if e.fussy || w.binding.effect() {
			e.fail(err)
		}
	}
	unpinAll(w.in)
	unpinAll(w.out)
	for _, follower := range t.finish() {
		switch {
		case follower.blocked.Add(-1) != 0:
		case next == nil && follower.work.scope.executor == e:
			next = follower
		default:
			follower.work.scope.executor.schedule(follower)
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pending--; e.wake != nil && (e.pending == 0 || e.pending == e.limit/2) {
		close(e.wake)
		e.wake = nil
	}
	return next
}

func (t *task) finish() (followers []*task) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done.Store(true)
	if t.signal != nil {
		close(t.signal)
	}
	followers, t.followers, t.work = t.followers, nil, nil
	return followers
}

// finished returns a channel that is closed when t is done.
func (t *task) finished() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.signal == nil {
		if t.signal = make(chan struct{}); t.done.Load() {
			close(t.signal)
		}
	}
	return t.signal
}
