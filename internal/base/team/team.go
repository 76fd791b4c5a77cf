// Package team spreads a loop over the processors, using one set of workers for the whole process.
//
// A loop over [0, n) is cut into tiles of grain items: tile i is [i*grain, min((i+1)*grain, n)). The body is called
// once per tile, whatever the number of threads, so a result never depends on how many workers joined, and a
// reduction may keep one partial result per tile at index lo/grain. The caller always computes, and borrows workers
// only while fewer callers than GOMAXPROCS are active. Loops may nest and may run concurrently. A loop
// ends early when its [Stop] says so.
package team

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// tileCost is the work that pays for handing a tile to another core: a few microseconds.
const tileCost = 1 << 14

// Grain returns a good grain for items that each cost about as much as reading and writing cost numbers.
func Grain(cost int) int { return max(1, tileCost/max(1, cost)) }

// Tiles returns the number of tiles in a loop over n items.
func Tiles(n, grain int) int {
	if n <= 0 {
		return 0
	}
	return (n-1)/max(1, grain) + 1
}

// For calls body on each tile of [0, n) and returns when all are done. A panic in any tile is raised in the caller.
//
// A closure passed here lives on the heap. Code that must not allocate uses a [Loop].
func (s Stop) For(n, grain int, body func(lo, hi int)) { s.Run(n, grain, funcTask(body)) }

// Task is the body of a loop.
type Task interface {
	// Do computes items [lo, hi). Calls for different tiles may be concurrent.
	Do(lo, hi int)
}

type funcTask func(lo, hi int)

func (f funcTask) Do(lo, hi int) { f(lo, hi) }

// Run is [Stop.For] for a body that is already on the heap. It allocates nothing.
func (s Stop) Run(n, grain int, t Task) {
	grain = max(1, grain)
	switch {
	case n <= 0:
	case n <= grain:
		s.Check()
		t.Do(0, n)
	case Size() == 1:
		for lo := 0; lo < n; lo += grain {
			s.Check()
			t.Do(lo, min(lo+grain, n))
		}
	default:
		share(s, n, grain, t)
	}
}

// Loop is a loop body with arguments of type A, which runs without allocating. Declare it once:
//
//	var scaleLoop = team.Loop[scaleArgs]{Body: func(a *scaleArgs, lo, hi int) { ... }}
//
//	scaleLoop.Run(stop, len(x), team.Grain(1), scaleArgs{x, factor})
type Loop[A any] struct {
	// Body computes items [lo, hi). It must not change or keep args, which all tiles share.
	Body  func(args *A, lo, hi int)
	calls sync.Pool
}

type loopCall[A any] struct {
	body func(args *A, lo, hi int)
	args A
}

func (c *loopCall[A]) Do(lo, hi int) { c.body(&c.args, lo, hi) }

// Run calls l.Body on each tile of [0, n), as [Stop.For] does.
func (l *Loop[A]) Run(stop Stop, n, grain int, args A) {
	c, ok := l.calls.Get().(*loopCall[A])
	if !ok {
		c = new(loopCall[A])
	}
	c.body, c.args = l.Body, args
	stop.Run(n, grain, c)
	*c = loopCall[A]{}
	l.calls.Put(c)
}

// runs counts callers between Enter and Leave, and loops those inside a shared loop.
var runs, loops atomic.Int32

// Enter declares that the caller will keep a processor busy until it calls [Leave], so that no worker competes for
// it. While a run is active, workers also wait longer for its next loop.
func Enter() { runs.Add(1) }

// Leave ends what [Enter] began.
func Leave() { runs.Add(-1) }

// Size returns the number of threads, the caller included, that a loop started now could expect. It may guide how
// work is cut only where the cut does not change the result.
func Size() int { return 1 + spare(runtime.GOMAXPROCS(0)) }

// spare returns how many of procs processors no caller is using.
func spare(procs int) int {
	return max(0, min(procs-int(max(1, runs.Load(), loops.Load())), maxWorkers))
}
