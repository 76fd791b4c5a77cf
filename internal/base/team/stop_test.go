package team

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/status"
)

func TestStopEndsALoopBetweenTiles(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, procs := range []int{1, 4} {
		runtime.GOMAXPROCS(procs)
		ctx, cancel := context.WithCancel(t.Context())
		var late atomic.Int32
		err := func() (err error) {
			defer status.Catch(&err)
			StopWith(ctx).For(1<<20, 1, func(lo, _ int) {
				if ctx.Err() != nil {
					late.Add(1)
				} else if lo == 10 {
					cancel()
				}
			})
			return nil
		}()
		cancel()
		if status.CodeOf(err) != status.Cancelled || !errors.Is(err, context.Canceled) || int(late.Load()) >= procs {
			t.Errorf("%d threads began %d tiles after the cancellation, and ended with %v", procs, late.Load(), err)
		}
	}
}
