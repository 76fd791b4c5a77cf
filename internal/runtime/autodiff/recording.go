// Package autodiff differentiates in reverse mode: a Recording notes the ops on a scope that depend on its sources, and
// later issues their gradients in the opposite order.
package autodiff

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/internal/runtime/trace"
	"github.com/runnel-ml/runnel/internal/runtime/vjp"
)

// Recording is what a tape saw while one function ran.
type Recording struct {
	tape     tape
	watch    *tensor.Watch
	sources  []*tensor.Handle
	ids      []uint64 // of the sources
	deferred bool     // its backward pass is traced now, to become part of later ones

	mu     sync.RWMutex
	spent  bool
	strays []stray
}

var lastPass atomic.Uint64

// Unconnected says what a source gets when no gradient reaches it.
type Unconnected uint8

// The choices for a source that no gradient reaches.
const (
	Poison Unconnected = iota
	Zeros
	Nil
)

// Record runs f on a scope whose ops are recorded as far as they depend on the sources, and returns f's results.
func Record(
	s *eager.Scope, sources []*tensor.Handle, f func(*eager.Scope, *Recording) []*tensor.Handle,
) ([]*tensor.Handle, *Recording) {
	ids := xslices.Map(sources, tapeID)
	r := &Recording{watch: tensor.StartWatch(ids), sources: sources, ids: ids}
	defer r.watch.End()
	defer r.tape.Stop()
	for _, id := range ids {
		r.tape.Watch(id)
	}
	taped := s.WithTape(r, r.watch)
	return xslices.Map(f(taped, r), taped.Densify), r
}

// Release drops what the recording holds.
func (r *Recording) Release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spent = true
	r.tape.Release()
}

// Backward issues on s the ops that send each cotangent back from its target, and returns the gradient of each source.
// Without cotangents it uses ones; a nil one leaves its target out. Unless keep is set, it uses up the recording.
func (r *Recording) Backward(
	s *eager.Scope, targets, cotangents []*tensor.Handle, unconnected Unconnected, keep bool,
) []*tensor.Handle {
	if keep {
		r.mu.RLock()
		defer r.mu.RUnlock()
	} else {
		defer r.Release()
	}
	grads := make([]*tensor.Handle, len(r.sources))
	if s.Tracing() {
		defer trace.BeginBackward(s, targets, cotangents)(r.sources, grads)
	}
	ids, seeds, err := r.seeds(s, targets, cotangents)
	if err != nil {
		return xslices.Map(r.sources, func(*tensor.Handle) *tensor.Handle { return tensor.Failed(dense.Invalid, err) })
	}
	pass := vjp.DeferredPass
	if !r.deferred {
		pass = "pass" + strconv.FormatUint(lastPass.Add(1), 10)
	}
	s = s.InPass(pass)
	followed := slices.Clip(r.ids)
	for _, t := range r.strays {
		followed = append(followed, t.id)
	}
	sums := r.tape.Backward(s, ids, seeds, followed, keep)
	if i := slices.IndexFunc(sums[len(grads):], func(u *sum) bool { return !u.Empty() }); i >= 0 {
		err = r.strays[i].err()
	}
	for i, source := range r.sources {
		switch u := sums[i]; {
		case err != nil:
			grads[i] = tensor.Failed(dense.Invalid, err)
		case source.Failure() != nil:
			grads[i] = tensor.Failed(source.DType(), source.Failure())
		case !u.Empty():
			grads[i] = s.Alias(u.Total(s))
		case unconnected == Zeros:
			grads[i] = vjp.Zeros(s, source)
		case unconnected == Poison:
			grads[i] = tensor.Failed(source.DType(), eager.Locate(status.Invalidf(
				"no gradient reaches source %d (%s): the result does not depend on it, or not differentiably",
				i, source.Type()), "Grad", nil))
		}
	}
	for _, u := range sums {
		u.Release()
	}
	return grads
}

func (r *Recording) seeds(
	s *eager.Scope, targets, cotangents []*tensor.Handle,
) (ids []uint64, seeds []*tensor.Handle, err error) {
	if r.spent {
		return nil, nil, status.Errorf(status.FailedPrecondition, "the tape was released")
	}
	if err := s.Err(); err != nil {
		return nil, nil, err
	}
	if cotangents != nil && len(cotangents) != len(targets) {
		return nil, nil, status.Invalidf("got %d cotangents for %d results", len(cotangents), len(targets))
	}
	for i, target := range targets {
		if cotangents != nil && cotangents[i] == nil {
			continue
		}
		if err := target.Failure(); err != nil {
			return nil, nil, err
		}
		if !tensor.Differentiable(target.DType()) {
			continue
		}
		if r.missed(target) {
			return nil, nil, stray{kind: target.Type()}.err()
		}
		seed := seedOf(s, target, cotangents, i)
		if err := seed.Failure(); err != nil {
			return nil, nil, err
		}
		ids, seeds = append(ids, target.ID()), append(seeds, seed)
	}
	return ids, seeds, nil
}

// seedOf returns the gradient that starts from a target: cotangent i, or ones if there are none.
func seedOf(s *eager.Scope, target *tensor.Handle, cotangents []*tensor.Handle, i int) *tensor.Handle {
	if cotangents == nil {
		if !s.Immediate(target) {
			s = s.NoGrad()
		}
		return s.One(onesLike, target)
	}
	seed := vjp.Check(cotangents[i], target)
	if !s.Pin(seed) {
		return tensor.Failed(seed.DType(), tensor.ErrReleased)
	}
	seed.Unpin()
	if target.Ready() {
		return seed
	}
	// A late failure of the target must still reach the gradients.
	return vjp.Attach(s, []*tensor.Handle{seed}, nil, []*tensor.Handle{target}, func(b *vjp.Backward) []*tensor.Handle {
		return []*tensor.Handle{b.Upstreams[0], nil}
	})[0]
}

// Op implements eager.Recorder.
func (r *Recording) Op(_ *eager.Scope, n eager.Node, in, out []*tensor.Handle) ([]*tensor.Handle, error) {
	r.noteStrays(in)
	r.record(n.Node, in, out)
	return out, nil
}

func (r *Recording) record(n *op.Node, in, out []*tensor.Handle) {
	if eager.HasGradient(n) {
		r.tape.Record(n, in, out)
	}
}

// Call implements eager.Recorder.
func (r *Recording) Call(s *eager.Scope, f *eager.Function, in []*tensor.Handle) eager.NodeFunc {
	r.noteStrays(in)
	if slices.ContainsFunc(in, r.tracks) || f.NamesVariables(s.Runtime()) {
		return vjp.Issue
	}
	return nil
}

func (r *Recording) tracks(h *tensor.Handle) bool { return r.tape.Tracks(tapeID(h)) }

func tapeID(h *tensor.Handle) uint64 {
	if !tensor.Differentiable(h.DType()) {
		return 0
	}
	return h.ID()
}

// noteStrays lets the tape follow the strays among the inputs of an op.
func (r *Recording) noteStrays(in []*tensor.Handle) {
	for _, h := range in {
		if r.missed(h) && !r.watch.Ended() {
			r.mu.Lock()
			r.strays = append(r.strays, stray{h.ID(), h.Type()})
			r.mu.Unlock()
			r.tape.Watch(h.ID())
		}
	}
}

// missed reports whether h was computed from the sources, while r was open, by an op that r did not see.
func (r *Recording) missed(h *tensor.Handle) bool {
	return h.DependsOn(r.watch) && !r.tape.Knows(h.ID())
}

// stray is a tensor that a recording missed.
type stray struct {
	id   uint64
	kind string
}

func (t stray) err() error {
	return eager.Locate(status.Errorf(status.FailedPrecondition,
		"the result depends on a tensor (%s) that was computed from a source on another scope than the one that "+
			"records: use the scope that the function is given, or its NoGrad if that tensor is meant as a constant",
		t.kind), "Grad", nil)
}
