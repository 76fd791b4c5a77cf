package savedmodel

import (
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel/internal/model/saved"
)

func TestAProcessThatHasCollectedGetsNoHeadroom(t *testing.T) {
	runtime.GC()
	if block := headroom(fstest.MapFS{saved.BinaryName: {Data: make([]byte, 1<<20)}}); block != nil {
		t.Errorf("got %d bytes, which Go might have had to clear", len(block))
	}
}

func TestHeadroomFollowsTheModelsSize(t *testing.T) {
	model := fstest.MapFS{
		saved.BinaryName: {Data: make([]byte, 100)},
		"variables/variables.data-00000-of-00001": {Data: make([]byte, 7)},
	}
	if got, none := expectedAllocation(model), expectedAllocation(fstest.MapFS{}); got != 1007 || none != 0 {
		t.Errorf("got %d for a model and %d for an empty folder, want 1007 and 0", got, none)
	}
}
