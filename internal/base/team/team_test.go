package team

import (
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTilesAreTheSameOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, procs := range []int{1, 2, 5} {
		runtime.GOMAXPROCS(procs)
		for _, c := range [][2]int{{0, 1}, {1, 1}, {7, 7}, {8, 7}, {1000, 3}} {
			n, grain := c[0], c[1]
			calls := make([]int, Tiles(n, grain))
			Never.For(n, grain, func(lo, hi int) {
				if lo%grain != 0 || hi != min(lo+grain, n) {
					t.Errorf("For(%d, %d) made tile [%d, %d)", n, grain, lo, hi)
				}
				calls[lo/grain]++
			})
			for i, got := range calls {
				if got != 1 {
					t.Errorf("For(%d, %d) on %d threads ran tile %d %d times", n, grain, procs, i, got)
				}
			}
		}
	}
}

func TestNestedAndConcurrentLoops(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(6))
	var total atomic.Int64
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() {
			Enter()
			defer Leave()
			for range 200 {
				Never.For(8, 1, func(int, int) { Never.For(10, 2, func(lo, hi int) { total.Add(int64(hi - lo)) }) })
			}
		})
	}
	callers.Wait()
	if got, want := total.Load(), int64(3*200*8*10); got != want {
		t.Errorf("computed %d items, want %d", got, want)
	}
}

func TestTheLastWorkerIsRelievedAfterItsShift(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	goleak.VerifyNone(t) // an earlier test's worker may not know that it is the last
	self := func() string {
		trace := make([]byte, 64)
		return strings.Fields(string(trace[:runtime.Stack(trace, false)]))[1]
	}
	const loops = 20
	served := map[string]bool{}
	for range loops {
		var together sync.WaitGroup
		var names [2]string
		together.Add(len(names))
		Never.For(len(names), 1, func(i, _ int) {
			together.Done()
			together.Wait()
			names[i] = self()
			time.Sleep(2 * shift)
		})
		served[names[0]], served[names[1]] = true, true
	}
	if workers := len(served) - 1; workers != loops {
		t.Errorf("%d goroutines served %d long loops, want a new one for each", workers, loops)
	}
}

func TestManyCallersShareFewWorkersWhichLeaveWhenIdle(t *testing.T) {
	const procs = 3
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(procs))
	for _, callers := range []int{1, 50} {
		goleak.VerifyNone(t) // no worker is left to spin
		var group sync.WaitGroup
		var extra atomic.Int32
		for range callers {
			group.Go(func() {
				for range 20 {
					Never.For(64, 1, func(int, int) {
						for i := procs - 1; i < maxWorkers; i++ {
							if workers[i].state.Load() != absent {
								extra.Store(int32(i + 1))
							}
						}
					})
				}
			})
		}
		if group.Wait(); extra.Load() != 0 {
			t.Errorf("%d callers on %d processors started %d workers", callers, procs, extra.Load())
		}
	}
	goleak.VerifyNone(t)
}

func TestWorkerPanicReachesTheCaller(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	defer func() {
		if p := recover(); p != "second" {
			t.Errorf("recovered %v, want the worker's panic", p)
		}
	}()
	arrived := make(chan struct{})
	Never.For(2, 1, func(lo, _ int) {
		if lo == 1 {
			close(arrived)
			panic("second")
		}
		<-arrived
	})
}

var fill = Loop[[]int]{Body: func(x *[]int, lo, hi int) {
	for i := lo; i < hi; i++ {
		(*x)[i] = i
	}
}}

func TestLoopAllocatesNothing(t *testing.T) {
	x := make([]int, 100)
	if n := testing.AllocsPerRun(100, func() { fill.Run(Never, len(x), 10, x) }); n > 0 || x[99] != 99 {
		t.Errorf("%v allocations per loop and x[99] = %d, want 0 and 99", n, x[99])
	}
}

func BenchmarkHandOver(b *testing.B) {
	x := make([]int, 2048)
	b.ReportAllocs()
	for b.Loop() {
		fill.Run(Never, len(x), 1024, x)
	}
}
