package savedmodel

import (
	"io/fs"
	"runtime/debug"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/model/saved"
)

// headroom returns a block for a load to hold and never touch, or nil.
//
// A new process collects each time that its heap doubles, from 4 MiB on, so its first load would pay for several
// collections that free next to nothing. The block counts as live, which skips them, and takes no real memory. Once
// there has been a collection, a block might be made of used pages, which Go would have to clear.
func headroom(fsys fs.FS) []byte {
	var stats debug.GCStats
	if debug.ReadGCStats(&stats); stats.NumGC > 0 {
		return nil
	}
	size := min(expectedAllocation(fsys), mostHeadroom)
	if size > limit.MemoryBytes.Get()/16 { // it must never be why a load is refused
		return nil
	}
	return make([]byte, size)
}

const mostHeadroom = 48 << 20

// expectedAllocation guesses at what a load allocates: about ten times the size of the graph, and the weights.
func expectedAllocation(fsys fs.FS) int64 {
	size := func(name string) int64 {
		info, err := fs.Stat(fsys, name)
		if err != nil {
			return 0
		}
		return min(max(info.Size(), 0), mostHeadroom)
	}
	return 10*size(saved.BinaryName) + size(saved.CheckpointPrefix+".data-00000-of-00001")
}
