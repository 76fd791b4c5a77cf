//go:build !linux && !darwin && !windows && !freebsd && !netbsd && !openbsd && !dragonfly

package limit

import (
	"math"
	"runtime"
)

// machineMemory returns the default of MemoryBytes. WebAssembly has 4 GiB of addresses; elsewhere it is not known.
func machineMemory() int64 {
	if runtime.GOARCH == "wasm" {
		return 3 << 30
	}
	return math.MaxInt64
}
