package limit

import (
	"math/bits"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	// Until so many bytes have been reserved in all, the default bound is taken to hold. A small model thus starts
	// without a look at the machine.
	trusted = 128 << 20
	// After that, memory is measured once for so many bytes reserved.
	measureEvery = 16 << 20
	// What was granted this recently may not have been allocated yet.
	grantWindow = 100 * time.Millisecond
)

var (
	defaultMemory = sync.OnceValue(machineMemory)
	unmeasured    atomic.Int64
	total         atomic.Int64 // reserved, without what is unmeasured

	grants struct {
		sync.Mutex
		since time.Time
		bytes int64
	}
)

// Reserve is called just before a block of memory is allocated, and fails if the process would then hold more than
// MemoryBytes, even after a collection. There is nothing to give back: what counts is what the Go runtime holds.
func Reserve(bytes int) error {
	if bytes < measureEvery && unmeasured.Add(int64(bytes)) < measureEvery {
		return nil
	}
	news := unmeasured.Swap(0)
	if bytes >= measureEvery {
		news += int64(bytes)
	}
	if total.Add(min(news, trusted)) < trusted && MemoryBytes.value.Load() == 0 {
		return nil
	}
	need, bound := int64(bytes), MemoryBytes.Get()
	if need > bound {
		return MemoryBytes.Exceeded("a block of %d bytes", need)
	}
	grants.Lock()
	defer grants.Unlock()
	if time.Since(grants.since) > grantWindow {
		grants.bytes = 0
	}
	if held()+grants.bytes > bound-need {
		runtime.GC() // it takes two collections to empty the pools
		debug.FreeOSMemory()
		grants.bytes = 0
		if used := held(); used > bound-need {
			if need < measureEvery {
				unmeasured.Store(measureEvery) // or the small blocks that follow would pass unmeasured, without end
			}
			return MemoryBytes.Exceeded("a block of %d bytes, on top of the %d in use,", need, used)
		}
	}
	if need >= measureEvery {
		if grants.bytes == 0 {
			grants.since = time.Now()
		}
		grants.bytes += need
	}
	return nil
}

// held returns the memory that the Go runtime has from the system, as GOMEMLIMIT counts it.
func held() int64 {
	mapped, released := runtimeMemory()
	return mapped - released
}

func runtimeMemory() (mapped, released int64) {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())
}

// Block is for a kernel that is about to allocate n items of the given size outside any tensor. It panics with a
// *status.Error, which becomes the op's error, unless both TensorBytes and MemoryBytes allow that.
func Block(n, size int) {
	high, bytes := bits.Mul64(uint64(n), uint64(size))
	if high != 0 || !TensorBytes.Allows(int(bytes)) {
		panic(TensorBytes.Exceeded("working memory of %.0f bytes", float64(uint64(n))*float64(size)))
	}
	if err := Reserve(int(bytes)); err != nil {
		panic(err)
	}
}

// Grow is slices.Grow for a kernel's slice that may come to be far larger than the inputs. It panics as Block does.
func Grow[T any](list []T, n int) []T {
	if n > cap(list)-len(list) {
		var item T
		Block(max(len(list)+n, len(list)/4*5), int(unsafe.Sizeof(item)))
	}
	return slices.Grow(list, n)
}

// Make is make for a kernel's slice whose length is not bounded by the size of an input. It panics as Block does.
func Make[T any](n int) []T {
	var item T
	Block(n, int(unsafe.Sizeof(item)))
	return make([]T, n)
}
