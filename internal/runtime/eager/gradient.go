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
)

// Recording is what a tape saw while one function ran.
type Recording struct {
	tape     tape.Tape[*Handle]
	watch    *watch
	sources  []*Handle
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
func (s *Scope) Record(sources []*Handle, f func(*Scope, *Recording) []*Handle) ([]*Handle, *Recording) {
	ids := xslices.Map(sources, tapeID)
	r := &Recording{watch: startWatch(ids), sources: sources}
	defer r.watch.end(ids)
	defer r.tape.Stop()
	for _, id := range ids {
		r.tape.Watch(id)
	}
	taped := s.derive(func(d *Scope) { d.tapes, d.since = append(slices.Clip(d.tapes), r), min(d.since, r.watch.serial) })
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
func (r *Recording) Backward(s *Scope, targets, cotangents []*Handle, unconnected Unconnected, keep bool) []*Handle {
	if keep {
		r.mu.RLock()
		defer r.mu.RUnlock()
	} else {
		defer r.Release()
	}
	grads := make([]*Handle, len(r.sources))
	if s.trace != nil {
		defer s.trace.beginBackward(targets, cotangents)(r.sources, grads)
	}
	ids, seeds, err := r.seeds(s, targets, cotangents)
	if err != nil {
		return xslices.Map(r.sources, func(*Handle) *Handle { return Failed(dense.Invalid, err) })
	}
	s = s.derive(func(d *Scope) {
		if d.lenient, d.pass = true, deferredPass; !r.deferred {
			d.pass = "pass" + strconv.FormatUint(lastID.Add(1), 10)
		}
	})
	followed := append(xslices.Map(r.sources, tapeID), xslices.Map(r.strays, func(t stray) tape.ID { return t.id })...)
	sums := r.tape.Backward(pass{s}, ids, seeds, followed, keep)
	if i := slices.IndexFunc(sums[len(grads):], func(u tape.Sum[*Handle]) bool { return u != nil }); i >= 0 {
		err = r.strays[i].err()
	}
	for i, source := range r.sources {
		switch u := sums[i]; {
		case err != nil:
			grads[i] = Failed(dense.Invalid, err)
		case source.Failure() != nil:
			grads[i] = Failed(source.DType(), source.Failure())
		case u != nil:
			grads[i] = s.alias(u.Total())
		case unconnected == Zeros:
			grads[i] = s.zerosFor(source)
		case unconnected == Poison:
			grads[i] = Failed(source.dtype, locate(status.Invalidf(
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

func (r *Recording) seeds(s *Scope, targets, cotangents []*Handle) (ids []tape.ID, seeds []*Handle, err error) {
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
		if !Differentiable(target.dtype) {
			continue
		}
		if r.missed(target) {
			return nil, nil, stray{kind: target.Type()}.err()
		}
		var seed *Handle
		if cotangents == nil {
			seed = s.NoGrad().One(onesLike, target)
		} else if seed = checkGradient(cotangents[i], target); !seed.pin(s.lenient) {
			return nil, nil, errReleased
		} else if seed.Unpin(); !target.Ready() { // then a late failure of the target must still reach the gradients
			seed = s.withGradient([]*Handle{seed}, nil, []*Handle{target}, passFirst)[0]
		}
		if err := seed.Failure(); err != nil {
			return nil, nil, err
		}
		ids, seeds = append(ids, target.ID()), append(seeds, seed)
	}
	return ids, seeds, nil
}

func passFirst(b *Backward) []*Handle { return []*Handle{b.Upstreams[0], nil} }

// alias returns a handle to h's value that the caller may release without affecting h.
func (s *Scope) alias(h *Handle) *Handle {
	if p := h.Sparse(); p != nil {
		return s.newSparse(s.alias(p.Values), s.alias(p.Indices), p.rows, h.Shape())
	}
	if h.Failure() != nil {
		return h
	}
	return s.beside(h).One(identity, h)
}

// beside returns a scope that places ops where h is.
func (s *Scope) beside(h *Handle) *Scope {
	if s.trace != nil || s.device == nil && h.placed() == nil {
		return s
	}
	return s.derive(func(d *Scope) { d.device = h.placed() })
}

// zerosFor returns a gradient of zeros for x.
func (s *Scope) zerosFor(x *Handle) *Handle {
	s = s.NoGrad()
	if v := x.variable(); v != nil {
		x = s.first("ReadVariableOp", op.Attrs{"dtype": v.DType}, x)
		defer x.Release()
	} else if shape := x.Shape(); !x.dtype.IsBoxed() && shape.Known() && x.state.Load()&released != 0 {
		return Literal(dense.New(x.dtype, shape.Dims...))
	}
	return s.One(zerosLike, x)
}

func failAll(like []*Handle, err error) []*Handle {
	return xslices.Map(like, func(h *Handle) *Handle { return Failed(h.DType(), err) })
}
