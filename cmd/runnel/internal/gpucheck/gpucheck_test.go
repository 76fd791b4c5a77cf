//go:build linux || darwin

package gpucheck

import (
	"os"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/gpu"
)

func TestSelfCheck(t *testing.T) {
	library := os.Getenv("RUNNEL_LIBTENSORFLOW")
	if library == "" {
		t.Skip("RUNNEL_LIBTENSORFLOW names no library")
	}
	rt := runnel.New()
	if _, err := gpu.Attach(rt, gpu.WithEmulator(library)); err != nil {
		t.Fatal(err)
	}
	var report strings.Builder
	if agreed, err := Compare(&report, rt.Scope(t.Context()).On("GPU:0")); !agreed {
		t.Errorf("%v\n%s", err, &report)
	}
}
