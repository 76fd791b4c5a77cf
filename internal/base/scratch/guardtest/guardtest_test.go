//go:build unix

package guardtest

import (
	"runtime/debug"
	"testing"
	"unsafe"
)

var sink byte

func faults(p *byte, offset int) (faulted bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { faulted = recover() != nil }()
	sink = *(*byte)(unsafe.Add(unsafe.Pointer(p), offset))
	return false
}

func TestOneByteTooFarFaults(t *testing.T) {
	EachEdge(t, func(t *testing.T, m *Memory) {
		for _, n := range []int{1, 100, 70000, 3} {
			m.Reset()
			p := &Copy(m, make([]byte, n))[0]
			if faults(p, 0) || faults(p, n-1) || faults(p, n) != m.atEnd || faults(p, -1) == m.atEnd {
				t.Errorf("%d bytes are not flush against the guard", n)
			}
		}
	})
}
