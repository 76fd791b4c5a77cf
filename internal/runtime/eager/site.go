package eager

import (
	"path"
	"runtime"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// site is the stack from which an op was issued. It is turned into text only when an error needs it.
type site [12]uintptr

func callSite() (s site) {
	runtime.Callers(4, s[:]) // every caller is itself called from within the library
	return s
}

// Module is the import path of the root package.
const Module = "github.com/runnel-ml/runnel"

// String returns the file and line of the innermost frame that is not the library's.
func (s site) String() string {
	frames := runtime.CallersFrames(s[:])
	for more := s[0] != 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if f.File != "" && !inLibrary(f) {
			return path.Base(f.File) + ":" + strconv.Itoa(f.Line)
		}
	}
	return ""
}

func inLibrary(f runtime.Frame) bool {
	ours := strings.HasPrefix(f.Function, Module) && !strings.HasPrefix(f.Function, Module+"/examples/")
	return ours && !strings.HasSuffix(f.File, "_test.go") || strings.HasPrefix(f.Function, "runtime.")
}

// Site returns the file and line that the op being issued on s comes from.
func (s *Scope) Site() string {
	if s.site != "" {
		return s.site
	}
	return callSite().String()
}

// Locate says which op failed and where the user's code issued it, unless err already does.
func Locate(err error, name string, in []*tensor.Handle) error {
	return callSite().locate(err, name, in)
}

func (s site) locate(err error, name string, in []*tensor.Handle) error {
	types := xslices.Map(in[:min(len(in), 8)], (*tensor.Handle).Type)
	if len(in) > len(types) {
		types = append(types, "...")
	}
	e := status.At(err, name, "", strings.Join(types, ", "))
	if e.Site != "" {
		return e
	}
	located := *e
	located.Site = s.String()
	return &located
}
