package scratch

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestPrepareLeavesMostOfAVastBlockUnmapped(t *testing.T) {
	memory, err := unix.Mmap(-1, 0, 4*populateUpTo, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(memory) }()
	Prepare(memory)
	var resident byte
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&memory[3*populateUpTo])), 1,
		uintptr(unsafe.Pointer(&resident)))
	if errno != 0 {
		t.Skip("mincore:", errno)
	}
	if resident&1 != 0 {
		t.Error("a page far into the block was mapped before anything wrote to it")
	}
}
