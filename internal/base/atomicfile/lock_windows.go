package atomicfile

import (
	"os"

	"golang.org/x/sys/windows"
)

const noFollow = 0

// lock waits until it has the file to itself, or finds that the file system has no locks.
func lock(f *os.File) {
	_ = windows.LockFileEx(windows.Handle(f.Fd()), windows.LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, new(windows.Overlapped))
}

// unlock removes the file unless another process has it open, in which case Windows refuses.
func unlock(f *os.File) { _, _ = f.Close(), os.Remove(f.Name()) }
