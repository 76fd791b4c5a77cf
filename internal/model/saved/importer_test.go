package saved

import (
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
)

func TestHeadroomFollowsTheModelsSize(t *testing.T) {
	files := fstest.MapFS{
		savedfs.BinaryName:                        {Data: make([]byte, 100)},
		"variables/variables.data-00000-of-00001": {Data: make([]byte, 7)},
	}
	if got, none := expectedAllocation(files), expectedAllocation(fstest.MapFS{}); got != 1007 || none != 0 {
		t.Errorf("got %d for a model and %d for an empty folder, want 1007 and 0", got, none)
	}
}
