package scratch

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	pageSize = 4096
	// Streaming through large blocks is quicker on huge pages, and so is touching them for the first time.
	hugeFrom = 1 << 20
	// One system call maps many pages faster than a fault for each does.
	populateFrom = 64 << 10
	// That call holds the lock of the address space, for which every other thread that maps memory or faults may wait.
	// So each one asks for little.
	populateAtOnce = 2 << 20
	// The rest of a vast block is mapped as it is written, which all cores share and a deadline can stop.
	populateUpTo = 64 << 20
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
	for piece := range slices.Chunk(memory[:min(len(memory), populateUpTo)], populateAtOnce) {
		_ = unix.Madvise(piece, unix.MADV_POPULATE_WRITE)
	}
}
