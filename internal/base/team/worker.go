package team

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxWorkers = 63

	// Starting a worker takes tens of microseconds, so it waits about that long for more work before it exits, and
	// longer while a run is active, since the run's next loop is then near.
	idleSpin   = 100 * time.Microsecond
	activeSpin = 500 * time.Microsecond

	// Go looks at the network when a processor has nothing to run, or else every 10 ms. So the worker on the last
	// processor is relieved this often: between its exit and the arrival of its successor, the processor has nothing.
	shift = time.Millisecond

	// asleep is added to job.pending by a caller that has stopped spinning and wants a signal.
	asleep = 1 << 16
)

// A job is one shared loop. Each thread owns a contiguous span of tiles and takes from the others' once its own is
// empty, so that successive loops over the same data tend to find it in the same core's cache.
type job struct {
	task     Task
	stop     Stop
	n, grain int
	threads  int
	done     chan struct{}
	panicked atomic.Pointer[any]
	pending  atomic.Int32 // workers that were offered the job and have not finished it
	spans    [maxWorkers + 1]span
}

type span struct {
	_    [48]byte // keeps counters on separate cache lines
	next atomic.Int64
	end  int64
}

// A worker is a mailbox, served by a goroutine only while there is work or has just been.
type worker struct {
	offer  atomic.Pointer[job] // nil if free, &working while it computes
	state  atomic.Int32
	starts atomic.Int32           // of its goroutines so far
	body   atomic.Pointer[func()] // of the goroutine, made once so that starting it allocates nothing
	_      [40]byte
}

// The states of a worker's goroutine.
const (
	absent = iota
	present
	tired // it takes no more jobs, and leaves once a caller has started another
)

var (
	workers [maxWorkers]worker
	working job
	jobs    = sync.Pool{New: func() any { return &job{done: make(chan struct{}, 1)} }}
)

// share runs a loop of at least two tiles on the caller and on any workers that arrive in time.
func share(stop Stop, n, grain int, t Task) {
	loops.Add(1)
	defer loops.Add(-1)

	j, _ := jobs.Get().(*job)
	tiles := Tiles(n, grain)
	j.task, j.stop, j.n, j.grain, j.threads = t, stop, n, grain, min(tiles, Size())
	for i := range j.threads {
		j.spans[i].next.Store(int64(tiles) * int64(i) / int64(j.threads))
		j.spans[i].end = int64(tiles) * int64(i+1) / int64(j.threads)
	}
	j.pending.Store(int32(j.threads - 1))
	for i := range j.threads - 1 {
		if workers[i].offer.CompareAndSwap(nil, j) {
			wake(i)
		} else {
			j.pending.Add(-1)
		}
	}
	j.work(0)
	for i := range j.threads - 1 {
		if w := &workers[i]; w.offer.Load() == j && w.offer.CompareAndSwap(j, nil) {
			j.pending.Add(-1) // it never arrived
		}
	}
	j.wait()
	if p := j.panicked.Load(); p != nil {
		panic(*p)
	}
	j.task, j.stop = nil, Never
	jobs.Put(j)
}

// work claims and computes tiles until none is left, beginning with span first.
func (j *job) work(first int) {
	defer func() {
		if p := recover(); p != nil {
			value := p
			j.panicked.CompareAndSwap(nil, &value)
		}
	}()
	for i := range j.threads {
		s := &j.spans[(first+i)%j.threads]
		for s.next.Load() < s.end {
			if tile := s.next.Add(1) - 1; tile < s.end {
				j.stop.Check()
				lo := int(tile) * j.grain
				j.task.Do(lo, min(lo+j.grain, j.n))
			}
		}
	}
}

// wait returns once every worker that took the job has finished its last tile.
func (j *job) wait() {
	if spinUntil(func() bool { return j.pending.Load() == 0 }, func(d time.Duration) bool { return d < activeSpin }) {
		return
	}
	if j.pending.Add(asleep) != asleep {
		<-j.done
	}
}

func wake(i int) {
	w := &workers[i]
	if w.state.Load() == present || w.state.Swap(present) == present {
		return
	}
	body := w.body.Load()
	if body == nil {
		body = new(func() { w.serve(i) })
		w.body.Store(body)
	}
	go (*body)()
	// Other processors leave a processor's newest goroutine alone for some 50 µs, in case its parent is about to block.
	go func() {}()
	w.starts.Add(1)
}

func (w *worker) serve(index int) {
	offered := func() bool { return w.offer.Load() != nil }
	patient := func(d time.Duration) bool {
		runtime.Gosched() // other goroutines come before spinning
		return index < spare(runtime.GOMAXPROCS(0)) && (d < idleSpin || d < activeSpin && runs.Load() > 0)
	}
	last, began := index == runtime.GOMAXPROCS(0)-2, time.Now()
	var starts int32
	for due := false; !due; {
		if !spinUntil(offered, patient) {
			w.state.Store(absent)
			// A caller that made its offer just now saw this goroutine present, and started no other.
			if !offered() || !w.state.CompareAndSwap(absent, present) {
				return
			}
		}
		if j := w.offer.Load(); j != nil && w.offer.CompareAndSwap(j, &working) {
			j.work(index + 1)
			if due = last && time.Since(began) > shift; due {
				starts = w.starts.Load()
				w.state.Store(tired)
			}
			w.offer.Store(nil)
			if j.pending.Add(-1) == asleep {
				j.done <- struct{}{}
			}
		}
	}
	// Once the successor is there to be taken, this thread goes on to it without sleeping.
	spinUntil(func() bool { return w.starts.Load() != starts }, patient)
	w.state.CompareAndSwap(tired, absent)
}

// spinUntil polls ready, and gives up when patient, which is asked every few microseconds, has waited long enough.
func spinUntil(ready func() bool, patient func(waited time.Duration) bool) bool {
	var began time.Time
	for {
		for range 1 << 13 {
			if ready() {
				return true
			}
		}
		if began.IsZero() {
			began = time.Now()
		}
		if !patient(time.Since(began)) {
			return false
		}
	}
}
