package eager

import (
	"path"
	"runtime"
	"strconv"
	"strings"
)

// site is the stack from which an op was issued. It is turned into text only when an error needs it.
type site [12]uintptr

func callSite() (s site) {
	runtime.Callers(4, s[:]) // every caller is itself called from within this package
	return s
}

// Module is the import path of the root package.
const Module = "github.com/runnel-ml/runnel"

// String returns the file and line of the innermost frame that is not the library's.
func (s site) String() string {
	frames := runtime.CallersFrames(s[:])
	for more := s[0] != 0; more; {
		var f runtime.Frame
		if f, more = frames.Next(); f.File != "" && !inLibrary(f) {
			return path.Base(f.File) + ":" + strconv.Itoa(f.Line)
		}
	}
	return ""
}

func inLibrary(f runtime.Frame) bool {
	ours := strings.HasPrefix(f.Function, Module) && !strings.HasPrefix(f.Function, Module+"/examples/")
	return ours && !strings.HasSuffix(f.File, "_test.go") || strings.HasPrefix(f.Function, "runtime.")
}
