// Package rendezvous is where a sender leaves values until their receiver comes for them.
package rendezvous

import (
	"context"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/cluster/internal/transport"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Table holds values by step and key. Either side may come first, each value is taken once, and those under one key
// are taken in order. The zero Table is empty.
type Table[V any] struct {
	mu    sync.Mutex
	steps map[int64]*step[V]
}

type step[V any] struct {
	values  map[string][]V
	waiters map[string][]chan result[V]
	err     error
}

type result[V any] struct {
	value V
	err   error
}

// with runs f on a step under the lock, and forgets the step if that leaves it empty.
func (t *Table[V]) with(id int64, f func(*step[V])) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.steps[id]
	if s == nil {
		if t.steps == nil {
			t.steps = map[int64]*step[V]{}
		}
		s = &step[V]{values: map[string][]V{}, waiters: map[string][]chan result[V]{}}
		t.steps[id] = s
	}
	if f(s); len(s.values) == 0 && len(s.waiters) == 0 && s.err == nil {
		delete(t.steps, id)
	}
}

func remove[T any](queues map[string][]T, key string, i int) T {
	item := queues[key][i]
	if queues[key] = slices.Delete(queues[key], i, i+1); len(queues[key]) == 0 {
		delete(queues, key)
	}
	return item
}

// Send leaves a value and returns at once. It fails if the step was aborted.
func (t *Table[V]) Send(id int64, key string, value V) (err error) {
	t.with(id, func(s *step[V]) {
		switch err = s.err; {
		case err != nil:
		case len(s.waiters[key]) > 0:
			remove(s.waiters, key, 0) <- result[V]{value: value}
		default:
			s.values[key] = append(s.values[key], value)
		}
	})
	return err
}

// Recv takes a value, and waits for it if need be.
func (t *Table[V]) Recv(ctx context.Context, id int64, key string) (V, error) {
	answer := make(chan result[V], 1)
	t.with(id, func(s *step[V]) {
		switch {
		case s.err != nil:
			answer <- result[V]{err: s.err}
		case len(s.values[key]) > 0:
			answer <- result[V]{value: remove(s.values, key, 0)}
		default:
			s.waiters[key] = append(s.waiters[key], answer)
		}
	})
	defer context.AfterFunc(ctx, func() {
		t.with(id, func(s *step[V]) {
			if i := slices.Index(s.waiters[key], answer); i >= 0 {
				remove(s.waiters, key, i) <- result[V]{err: transport.Stopped(ctx)}
			}
		})
	})()
	r := <-answer
	return r.value, r.err
}

// Abort drops a step's values and fails its receivers, present and future, until Forget. The first error stays.
func (t *Table[V]) Abort(id int64, err error) {
	t.with(id, func(s *step[V]) {
		if s.err == nil {
			s.err = err
			s.empty(err)
		}
	})
}

// Forget drops a step's values and its error. Receivers that still wait are aborted.
func (t *Table[V]) Forget(id int64) {
	t.with(id, func(s *step[V]) {
		s.err = nil
		s.empty(errEnded)
	})
}

var errEnded = status.Errorf(status.Aborted, "the step ended before the tensor was sent")

func (s *step[V]) empty(err error) {
	for _, waiters := range s.waiters {
		for _, w := range waiters {
			w <- result[V]{err: err}
		}
	}
	clear(s.values)
	clear(s.waiters)
}
