package plan

import (
	"context"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/team"
)

// compileLock is a mutex that a caller stops waiting for when its context is done.
type compileLock chan struct{}

func newCompileLock() compileLock { return make(compileLock, 1) }

func (l compileLock) lock(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return team.StopWith(ctx).Err()
	}
}

func (l compileLock) unlock() { <-l }

// once holds what is compiled on first use. A failure is not kept, since it may be one caller's deadline.
type once[T any] struct {
	compiling compileLock
	value     atomic.Pointer[T]
}

func newOnce[T any]() *once[T] { return &once[T]{compiling: newCompileLock()} }

func (o *once[T]) get(ctx context.Context, compile func(context.Context) (T, error)) (zero T, err error) {
	if o.value.Load() == nil {
		if err := o.compiling.lock(ctx); err != nil {
			return zero, err
		}
		defer o.compiling.unlock()
	}
	if o.value.Load() == nil {
		value, err := compile(ctx)
		if err != nil {
			return zero, err
		}
		o.value.Store(&value)
	}
	return *o.value.Load(), nil
}
