package limit

import (
	"math"

	"golang.org/x/sys/unix"
)

// machineMemory returns the default of MemoryBytes. It leaves a tenth for all that the Go runtime does not count.
func machineMemory() int64 {
	memory, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return math.MaxInt64
	}
	return int64(memory / 10 * 9)
}
