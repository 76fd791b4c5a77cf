//go:build cgo && linux

package main

import "C"

import (
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// ref is how C holds a Go object: cgo's rules forbid it a pointer. The zero ref is NULL. A ref is a slot of a table and
// a serial number, by which a stale one is noticed. It looks like an aligned address, since some languages check that.
//
// A cgo.Handle would do, but making and deleting one costs more than a small op.
type ref uintptr

const (
	alignBits, pageBits, pagesBits, serialBits = 4, 12, 14, 16
	slotBits                                   = pageBits + pagesBits
)

type entry struct {
	self   ref
	object any
}

type page [1 << pageBits]atomic.Pointer[entry]

var refs struct {
	pages [1 << pagesBits]atomic.Pointer[page]

	mu           sync.Mutex
	free         []ref // slots, shifted as in a ref
	used, serial ref
}

func newRef(object any) ref {
	refs.mu.Lock()
	defer refs.mu.Unlock()
	if len(refs.free) == 0 {
		if refs.used == 1<<slotBits {
			fail(status.ResourceExhausted, "the program holds %d objects of the C API, which is the most", refs.used)
		}
		if refs.used%(1<<pageBits) == 0 {
			refs.pages[refs.used>>pageBits].Store(new(page))
		}
		refs.free, refs.used = append(refs.free, refs.used<<alignBits), refs.used+1
	}
	refs.serial = refs.serial%(1<<serialBits) + 1
	last := len(refs.free) - 1
	r := refs.serial<<(slotBits+alignBits) | refs.free[last]
	refs.free = refs.free[:last]
	r.slot().Store(&entry{r, object})
	return r
}

// slot returns nil for a number that never was a ref.
func (r ref) slot() *atomic.Pointer[entry] {
	if p := refs.pages[r>>(alignBits+pageBits)%(1<<pagesBits)].Load(); p != nil {
		return &p[r>>alignBits%(1<<pageBits)]
	}
	return nil
}

// object returns nil unless r is live.
func (r ref) object() any {
	if slot := r.slot(); slot != nil {
		if e := slot.Load(); e != nil && e.self == r {
			return e.object
		}
	}
	return nil
}

func (r ref) drop() {
	refs.mu.Lock()
	defer refs.mu.Unlock()
	if r.object() != nil {
		r.slot().Store(nil)
		refs.free = append(refs.free, r%(1<<(slotBits+alignBits)))
	}
}

// deref returns the object behind r, and fails if that is not a live *T.
func deref[T any](r ref) *T {
	object, ok := r.object().(*T)
	if !ok {
		invalid("the %s is NULL, was deleted, or is another kind of object", reflect.TypeFor[T]().Name())
	}
	return object
}

// take is deref for the last use of r.
func take[T any](r ref) *T {
	object := deref[T](r)
	r.drop()
	return object
}

// discard is the whole of a function that deletes an object which only Go's collector has to know of.
func discard[T any](r ref) {
	defer contain()
	if r != 0 {
		take[T](r)
	}
}
