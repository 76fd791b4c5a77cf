package eager

import (
	"slices"
	"strconv"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tape"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Recording is what a tape saw while one function ran.
type Recording struct {
	tape     tape.Tape[*tensor.Handle]
	watch    *tensor.Watch
	sources  []*tensor.Handle
	deferred bool // its backward pass is traced now, to become part of later ones

	mu     sync.RWMutex
	spent  bool
	strays []stray
}

// Unconnected says what a source gets when no gradient reaches it.
type Unconnected uint8

// The choices for a source that no gradient reaches.
const (
	Poison Unconnected = iota
	Zeros
	Nil
)

// Record runs f on a scope whose ops are recorded as far as they depend on the sources, and returns f's results.
func (s *Scope) Record(sources []*tensor.Handle, f func(*Scope, *Recording) []*tensor.Handle) ([]*tensor.Handle, *Recording) {
	ids := xslices.Map(sources, tapeID)
	r := &Recording{watch: tensor.StartWatch(ids), sources: sources}
	defer r.watch.End()
	defer r.tape.Stop()
	for _, id := range ids {
		r.tape.Watch(id)
	}
	taped := s.derive(func(d *Scope) { d.tapes, d.since = append(slices.Clip(d.tapes), r), min(d.since, r.watch.Serial()) })
	return xslices.Map(f(taped, r), taped.densify), r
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
func (r *Recording) Backward(s *Scope, targets, cotangents []*tensor.Handle, unconnected Unconnected, keep bool) []*tensor.Handle {
	if keep {
		r.mu.RLock()
		defer r.mu.RUnlock()
	} else {
		defer r.Release()
	}
	grads := make([]*tensor.Handle, len(r.sources))
	if s.trace != nil {
		defer s.trace.beginBackward(targets, cotangents)(r.sources, grads)
	}
	ids, seeds, err := r.seeds(s, targets, cotangents)
	if err != nil {
		return xslices.Map(r.sources, func(*tensor.Handle) *tensor.Handle { return tensor.Failed(dense.Invalid, err) })
	}
	s = s.derive(func(d *Scope) {
		if d.lenient, d.pass = true, deferredPass; !r.deferred {
			d.pass = "pass" + strconv.FormatUint(lastID.Add(1), 10)
		}
	})
	followed := append(xslices.Map(r.sources, tapeID), xslices.Map(r.strays, func(t stray) tape.ID { return t.id })...)
	sums := r.tape.Backward(pass{s}, ids, seeds, followed, keep)
	if i := slices.IndexFunc(sums[len(grads):], func(u tape.Sum[*tensor.Handle]) bool { return u != nil }); i >= 0 {
		err = r.strays[i].err()
	}
	for i, source := range r.sources {
		switch u := sums[i]; {
		case err != nil:
			grads[i] = tensor.Failed(dense.Invalid, err)
		case source.Failure() != nil:
			grads[i] = tensor.Failed(source.DType(), source.Failure())
		case u != nil:
			grads[i] = s.alias(u.Total())
		case unconnected == Zeros:
			grads[i] = s.zerosFor(source)
		case unconnected == Poison:
			grads[i] = tensor.Failed(source.DType(), locate(status.Invalidf(
				"no gradient reaches source %d (%s): the result does not depend on it, or not differentiably",
				i, source.Type()), "Grad", nil, callSite()))
		}
	}
	for _, u := range sums {
		if u != nil {
			u.Release()
		}
	}
	return grads
}

func (r *Recording) seeds(s *Scope, targets, cotangents []*tensor.Handle) (ids []tape.ID, seeds []*tensor.Handle, err error) {
	if r.spent {
		return nil, nil, status.Errorf(status.FailedPrecondition, "the tape was released")
	}
	if s.err != nil {
		return nil, nil, s.err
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
		var seed *tensor.Handle
		if cotangents == nil {
			seed = s.NoGrad().One(onesLike, target)
		} else if seed = checkGradient(cotangents[i], target); !seed.TryPin(s.lenient) {
			return nil, nil, tensor.ErrReleased
		} else if seed.Unpin(); !target.Ready() { // then a late failure of the target must still reach the gradients
			seed = s.withGradient([]*tensor.Handle{seed}, nil, []*tensor.Handle{target}, passFirst)[0]
		}
		if err := seed.Failure(); err != nil {
			return nil, nil, err
		}
		ids, seeds = append(ids, target.ID()), append(seeds, seed)
	}
	return ids, seeds, nil
}

func passFirst(b *Backward) []*tensor.Handle { return []*tensor.Handle{b.Upstreams[0], nil} }

// alias returns a handle to h's value that the caller may release without affecting h.
func (s *Scope) alias(h *tensor.Handle) *tensor.Handle {
	if p := SparseOf(h); p != nil {
		return s.newSparse(s.alias(p.Values), s.alias(p.Indices), p.Rows, h.Shape())
	}
	if h.Failure() != nil {
		return h
	}
	return s.beside(h).One(identity, h)
}

// beside returns a scope that places ops where h is.
func (s *Scope) beside(h *tensor.Handle) *Scope {
	if s.trace != nil || s.device == nil && deviceOf(h) == nil {
		return s
	}
	return s.derive(func(d *Scope) { d.device = deviceOf(h) })
}

// zerosFor returns a gradient of zeros for x.
func (s *Scope) zerosFor(x *tensor.Handle) *tensor.Handle {
	s = s.NoGrad()
	if v := x.Variable(); v != nil {
		x = s.first("ReadVariableOp", op.Attrs{"dtype": v.DType}, x)
		defer x.Release()
	} else if shape := x.Shape(); !x.DType().IsBoxed() && shape.Known() && x.Released() {
		return tensor.Literal(dense.New(x.DType(), shape.Dims...))
	}
	return s.One(zerosLike, x)
}

// noteStrays lets each of the scope's tapes follow the strays among the inputs of an op.
func (s *Scope) noteStrays(in []*tensor.Handle) {
	for _, r := range s.tapes {
		for _, h := range in {
			if r.missed(h) && !r.watch.Ended() {
				r.mu.Lock()
				r.strays = append(r.strays, stray{h.ID(), h.Type()})
				r.mu.Unlock()
				r.tape.Watch(h.ID())
			}
		}
	}
}

// missed reports whether h was computed from the sources, while r was open, by an op that r did not see.
func (r *Recording) missed(h *tensor.Handle) bool {
	return h.DependsOn(r.watch) && !r.tape.Knows(h.ID())
}

// stray is a tensor that a recording missed.
type stray struct {
	id   tape.ID
	kind string
}

func (t stray) err() error {
	return locate(status.Errorf(status.FailedPrecondition,
		"the result depends on a tensor (%s) that was computed from a source on another scope than the one that records: "+
			"use the scope that the function is given, or its NoGrad if that tensor is meant as a constant", t.kind),
		"Grad", nil, callSite())
}
