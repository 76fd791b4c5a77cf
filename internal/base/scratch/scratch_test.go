package scratch

import (
	"testing"
	"unsafe"
)

func TestBuffersAreAlignedAndLargeEnough(t *testing.T) {
	for n := 1; n < 1<<20; n += 1 + n/7 {
		s, b := Get[float32](n)
		if len(s) != n || len(b.bytes) < 4*n || len(b.bytes) > max(1024, 5*n) {
			t.Errorf("Get(%d) gave %d elements in %d bytes", n, len(s), len(b.bytes))
		}
		if address := uintptr(unsafe.Pointer(&s[0])); address%alignment != 0 {
			t.Errorf("Get(%d) gave address %#x", n, address)
		}
		b.Release()
	}
}
