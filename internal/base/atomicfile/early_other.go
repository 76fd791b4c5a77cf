//go:build !linux

package atomicfile

import (
	"io"
	"os"
)

func flushingEarly(f *os.File) io.Writer { return f }
