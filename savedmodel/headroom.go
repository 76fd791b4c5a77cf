package savedmodel

import (
	"io/fs"
	"runtime/debug"

	"github.com/runnel-ml/runnel/internal/modelfile"
)

// headroom returns a block for a load to hold and never touch, or nil.
//
// A new process collects each time that its heap doubles, from 4 MiB on, so its first load would pay for four
// collections that free next to nothing. The block counts as live, which skips the early ones, and takes no real memory.
// Once there has been a collection, a block might be made of used pages, which Go would have to clear.
func headroom(fsys fs.FS) []byte {
	const perByte, most = 10, 16 << 20 // a load allocates about ten times its graph's size, besides the weights
	var stats debug.GCStats
	if debug.ReadGCStats(&stats); stats.NumGC > 0 {
		return nil
	}
	info, err := fs.Stat(fsys, modelfile.BinaryName)
	if err != nil || info.Size() <= 0 {
		return nil
	}
	return make([]byte, perByte*min(info.Size(), most/perByte))
}
