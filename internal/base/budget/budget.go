// Package budget counts the memory that requests make a server hold. There is one budget for the process, and it is a
// share of the limit MemoryBytes. A request has an [Account], and asks before it allocates.
package budget

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// ErrTooLarge is in the error of a request that would be refused even if it were the only one.
var ErrTooLarge = errors.New("the request is too large")

// Overhead is about what any request holds: its goroutine, its headers and its first buffers.
const Overhead = 32 << 10

// smallRequest is the most that a request may hold and still use the room that is kept for small ones.
const smallRequest = 1 << 20

// room returns how much all requests together may hold once one of them holds the given number of bytes. Large ones
// cannot crowd out small ones, and both leave something for the kernels.
func room(held int64) int64 {
	if held <= smallRequest {
		return limit.MemoryBytes.Get() / 8 * 7
	}
	return limit.MemoryBytes.Get() / 8 * 6
}

var (
	used atomic.Int64 // by all accounts

	waiters struct {
		sync.Mutex
		count     atomic.Int64
		held      int64         // by those that wait
		freed     chan struct{} // closed when memory is given back
		collected time.Time
	}
)

// Used returns the bytes that all requests hold.
func Used() int64 { return used.Load() }

// Account is what one request holds. It is for one goroutine at a time. The zero Account is empty, and never waits.
// After a refusal it refuses everything until it is closed.
type Account struct {
	ctx     context.Context
	held    int64
	err     error
	buffers []dense.Tensor
}

// WaitUntil lets the account wait for room, until ctx ends.
func (a *Account) WaitUntil(ctx context.Context) { a.ctx = ctx }

// Take is called before n bytes are allocated.
func (a *Account) Take(n int) error {
	if a.Hold(n) == nil {
		a.err = limit.Reserve(n)
	}
	return a.err
}

// Hold counts n bytes that are allocated already.
func (a *Account) Hold(n int) error {
	if a.err == nil && !a.try(int64(n)) {
		a.err = a.wait(int64(n))
	}
	return a.err
}

func (a *Account) try(n int64) bool {
	for most := room(a.held+n) - n; ; {
		before := used.Load()
		if before > most {
			return false
		}
		if used.CompareAndSwap(before, before+n) {
			a.held += n
			return true
		}
	}
}

// wait gets n bytes once others have given them back. It refuses if those that wait already hold too much for that, so
// the last to begin waiting can always go on when the rest have finished, and there is no deadlock.
func (a *Account) wait(n int64) error {
	held, most := a.held, room(a.held+n)
	if n > most-held {
		return status.Errorf(status.ResourceExhausted, "%w: it needs %d bytes or more, and may have %d of the limit "+
			"MemoryBytes=%d", ErrTooLarge, held+n, most, limit.MemoryBytes.Get())
	}
	waiters.Lock()
	defer waiters.Unlock()
	collect()
	if a.ctx == nil || waiters.held+held+n > most {
		return status.Errorf(status.ResourceExhausted, "other requests hold the memory that the limit MemoryBytes=%d "+
			"leaves for this one: try again later", limit.MemoryBytes.Get())
	}
	waiters.held += held
	waiters.count.Add(1)
	defer func() { waiters.held -= held; waiters.count.Add(-1) }()
	for !a.try(n) {
		if err := a.ctx.Err(); err != nil {
			return fmt.Errorf("waiting for memory that other requests hold: %w", err)
		}
		if waiters.freed == nil {
			waiters.freed = make(chan struct{})
		}
		freed := waiters.freed
		waiters.Unlock()
		select {
		case <-freed:
		case <-a.ctx.Done():
		case <-time.After(collectEvery):
		}
		waiters.Lock()
		collect()
	}
	return nil
}

const collectEvery = time.Second

// collect starts a garbage collection now and then, with waiters locked. Nothing else closes the account of a reply
// whose connection broke, and requests that wait or are refused make too little garbage to cause one.
func collect() {
	if time.Since(waiters.collected) >= collectEvery {
		waiters.collected = time.Now()
		go runtime.GC()
	}
}

// Give says that n of the account's bytes are no longer held.
func (a *Account) Give(n int) {
	a.held -= int64(n)
	if used.Add(-int64(n)); waiters.count.Load() == 0 {
		return
	}
	waiters.Lock()
	defer waiters.Unlock()
	if waiters.freed != nil {
		close(waiters.freed)
		waiters.freed = nil
	}
}

// Shrink recycles the account's buffers, and gives back all but n bytes.
func (a *Account) Shrink(n int) {
	for _, b := range a.buffers {
		(*dense.Pool)(nil).Release(b)
	}
	a.buffers = nil
	a.Give(max(int(a.held)-n, 0))
}

// Close gives everything back. The account is then a zero one.
func (a *Account) Close() {
	a.Shrink(0)
	*a = Account{}
}

// Footprint returns the bytes that a tensor holds, with the text of its strings.
func Footprint(t dense.Tensor) int {
	size := t.Len() * t.DType().Size()
	if t.DType() == dense.String {
		size += t.TextSize()
	}
	return size
}
