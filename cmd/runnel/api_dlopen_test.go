//go:build dlopen && (linux || darwin)

package main

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/dev/project/apitest"
)

func TestFlagsOfDlopenAreOnRecord(t *testing.T) {
	apitest.Check(t, "command-dlopen.txt", apitest.Without(commandLines(), apitest.Recorded(t, "command.txt")))
}
