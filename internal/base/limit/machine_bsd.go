//go:build darwin || freebsd || netbsd || openbsd || dragonfly

package limit

import (
	"math"

	"golang.org/x/sys/unix"
)

// machineMemory returns the default of MemoryBytes. It leaves a tenth for all that the Go runtime does not count.
func machineMemory() int64 {
	for _, name := range []string{"hw.memsize", "hw.physmem64", "hw.physmem"} { // each system has one of 64 bits
		if memory, err := unix.SysctlUint64(name); err == nil {
			return int64(memory / 10 * 9)
		}
	}
	return math.MaxInt64
}
