//go:build cgo && linux

// Command libtensorflow is a shared library with the ABI of TensorFlow 2.19's C API. See docs/guides/c-api.md; the
// script "build" in this folder builds it.
//
// The exported functions are documented in TensorFlow's headers. Each one starts by deferring report, or contain if it
// has no status, and fails by unwinding to that, so that neither an error nor a bug can cross into C as a panic. Their
// parameters have the Go types of the same width: int32 for int and enums, int for int64_t and size_t, and ref for
// pointers to opaque objects.
package main

import (
	"fmt"
	"os"

	"github.com/runnel-ml/runnel/internal/base/limit"
)

// A C program cannot call runnel.SetLimits, so the library takes the text of the command's --limit from its environment.
func init() {
	if text := os.Getenv("RUNNEL_LIMITS"); text != "" {
		if err := limit.Apply(text); err != nil {
			fmt.Fprintln(os.Stderr, "runnel: RUNNEL_LIMITS:", err)
		}
	}
}

func main() {}
