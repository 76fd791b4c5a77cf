package atomicfile

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// flushingEarly returns a writer that has the disk start on a large file while the rest is still being written, which
// leaves the last sync little to wait for.
func flushingEarly(f *os.File) io.Writer { return &earlyFlusher{file: f} }

type earlyFlusher struct {
	file             *os.File
	written, flushed int64
}

func (w *earlyFlusher) Write(p []byte) (int, error) {
	const flushEvery = 8 << 20
	n, err := w.file.Write(p)
	if w.written += int64(n); w.written-w.flushed >= flushEvery {
		// This does not wait, and leaves any failure for the sync to report
		_ = unix.SyncFileRange(int(w.file.Fd()), w.flushed, w.written-w.flushed, unix.SYNC_FILE_RANGE_WRITE)
		w.flushed = w.written
	}
	return n, err
}
