// Package guardtest puts the operands of kernels next to pages that cannot be read or written, so that a test crashes
// if assembly strays from them by one byte. The traceback names the kernel.
package guardtest

import (
	"math/rand/v2"
	"os"
	"testing"
	"unsafe"
)

// Memory hands out slices that are flush against a guard page, all at their start or all at their end.
type Memory struct {
	t       *testing.T
	atEnd   bool
	regions [][]byte // each lies between two guard pages
	used    int
}

// EachEdge runs f with guards before the operands, and again with guards after them.
func EachEdge(t *testing.T, f func(*testing.T, *Memory)) {
	t.Run("start", func(t *testing.T) { f(t, &Memory{t: t}) })
	t.Run("end", func(t *testing.T) { f(t, &Memory{t: t, atEnd: true}) })
}

// Rand returns a seeded source that differs between the edges, so that a random test does not repeat its cases.
func (m *Memory) Rand() *rand.Rand {
	if m.atEnd {
		return rand.New(rand.NewPCG(1, 2))
	}
	return rand.New(rand.NewPCG(3, 4))
}

// Reset lets m reuse the memory of the slices that it has handed out.
func (m *Memory) Reset() { m.used = 0 }

// Copy returns a guarded copy of values, which hold no pointers. A nil slice stays nil.
func Copy[T any](m *Memory, values []T) []T {
	if values == nil {
		return nil
	}
	var zero T
	guarded := unsafe.Slice((*T)(m.take(len(values)*int(unsafe.Sizeof(zero)))), len(values))
	copy(guarded, values)
	return guarded
}

func (m *Memory) take(size int) unsafe.Pointer {
	if m.used == len(m.regions) {
		m.regions = append(m.regions, nil)
	}
	region := &m.regions[m.used]
	if m.used++; len(*region) <= size {
		page := os.Getpagesize()
		*region = between(m.t, (2*size/page+1)*page, page)
	}
	if m.atEnd {
		return unsafe.Add(unsafe.Pointer(&(*region)[0]), len(*region)-size)
	}
	return unsafe.Pointer(&(*region)[0])
}
