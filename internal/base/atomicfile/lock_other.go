//go:build !windows && (!unix || aix)

package atomicfile

import "os"

const noFollow = 0

func lock(*os.File) {}

func unlock(f *os.File) { _, _ = f.Close(), os.Remove(f.Name()) }
