package model

import (
	"runtime/debug"

	"github.com/runnel-ml/runnel/internal/base/limit"
)

// Reserve may set a block aside, never to be touched, until the load ends. An importer calls it before it allocates
// the expected number of bytes.
//
// A new process collects each time that its heap doubles, from 4 MiB on, so its first load would pay for several
// collections that free next to nothing. The block counts as live, which skips them, and takes no real memory. Once
// there has been a collection, a block might be made of used pages, which Go would have to clear.
func (o *Options) Reserve(expected func() int64) {
	var stats debug.GCStats
	if debug.ReadGCStats(&stats); stats.NumGC > 0 {
		return
	}
	if size := min(expected(), mostHeadroom); size <= limit.MemoryBytes.Get()/16 { // it must never fail a load
		o.headroom = make([]byte, size)
	}
}

const mostHeadroom = 48 << 20
