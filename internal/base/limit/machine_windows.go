package limit

import (
	"math"
	"unsafe"

	"golang.org/x/sys/windows"
)

// machineMemory returns the default of MemoryBytes. It leaves a tenth for all that the Go runtime does not count.
func machineMemory() int64 {
	var state struct { // MEMORYSTATUSEX
		length, _ uint32
		physical  uint64
		_         [6]uint64
	}
	state.length = uint32(unsafe.Sizeof(state))
	get := windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx")
	if ok, _, _ := get.Call(uintptr(unsafe.Pointer(&state))); ok == 0 {
		return math.MaxInt64
	}
	return int64(state.physical / 10 * 9)
}
