package savedmodel

import (
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel/internal/modelfile"
)

func TestAProcessThatHasCollectedGetsNoHeadroom(t *testing.T) {
	runtime.GC()
	if block := headroom(fstest.MapFS{modelfile.BinaryName: {Data: make([]byte, 1<<20)}}); block != nil {
		t.Errorf("got %d bytes, which Go might have had to clear", len(block))
	}
}
