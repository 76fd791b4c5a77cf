package scratch

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	pageSize = 4096
	// Streaming through large blocks is quicker on huge pages, and so is touching them for the first time.
	hugeFrom = 1 << 20
	// One system call maps many pages faster than a fault for each does.
	populateFrom = 64 << 10
)

// Prepare tells the kernel that all of memory, which was just allocated, is about to be written. That is only advice,
// so errors do not matter.
func Prepare(memory []byte) {
	if len(memory) < populateFrom {
		return
	}
	memory = memory[-uintptr(unsafe.Pointer(&memory[0]))%pageSize:]
	if len(memory) >= hugeFrom {
		_ = unix.Madvise(memory, unix.MADV_HUGEPAGE)
	}
	_ = unix.Madvise(memory, unix.MADV_POPULATE_WRITE)
}
