//go:build unix && !aix

package atomicfile

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const noFollow = unix.O_NOFOLLOW

// lock waits until it has the file to itself, or finds that the file system has no locks.
func lock(f *os.File) {
	for errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_EX), unix.EINTR) {
		continue
	}
}

// unlock removes the file while it is still locked, so that nobody takes it meanwhile.
func unlock(f *os.File) { _, _ = os.Remove(f.Name()), f.Close() }
