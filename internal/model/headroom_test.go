package model

import (
	"runtime"
	"testing"
)

func TestAProcessThatHasCollectedGetsNoHeadroom(t *testing.T) {
	runtime.GC()
	var o Options
	if o.Reserve(func() int64 { return 10 << 20 }); o.headroom != nil {
		t.Errorf("got %d bytes, which Go might have had to clear", len(o.headroom))
	}
}
