// Package together runs jobs that wait for each other, and so must stop when one fails.
package together

import (
	"context"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// Run calls f for 0 to n-1 at once, and waits for all. The first failure ends the context of the others, and is
// returned, unless it is only the echo of a cancellation and a real one follows.
func Run(ctx context.Context, n int, f func(ctx context.Context, i int) error) (first error) {
	if n == 1 {
		return f(ctx, 0)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var mu sync.Mutex
	var jobs sync.WaitGroup
	for i := range n {
		jobs.Go(func() {
			if err := guarded(ctx, i, f); err != nil {
				mu.Lock()
				defer mu.Unlock()
				if cancel(err); first == nil || status.CodeOf(first) == status.Cancelled {
					first = err
				}
			}
		})
	}
	jobs.Wait()
	return first
}

func guarded(ctx context.Context, i int, f func(context.Context, int) error) (err error) {
	defer status.Catch(&err)
	return f(ctx, i)
}
