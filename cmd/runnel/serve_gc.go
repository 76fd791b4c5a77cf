package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// paceCollector sets the room for garbage now, and again after each collection. Go's default room is the size of the
// live heap. That doubles the memory of a large model, whose weights cost nothing to scan, and it makes the server of
// a small one collect many times a second.
func paceCollector() {
	const leastRoom, leastPercent, leastHeap = 32 << 20, 25, 4 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(max(leastPercent, 100*leastRoom/max(live[0].Value.Uint64(), leastHeap))))
	runtime.AddCleanup(new([64]byte), func(struct{}) { paceCollector() }, struct{}{})
}

// freeMemorySoon collects an unloaded version once its requests are likely done. An idle process would keep it for
// minutes, and a busy one until the heap had grown.
func freeMemorySoon() {
	time.AfterFunc(200*time.Millisecond, func() {
		runtime.GC() // what a sync.Pool refers to outlives one collection
		debug.FreeOSMemory()
	})
}
