package limit

import (
	"runtime"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/status"
)

func TestApply(t *testing.T) {
	defer TensorBytes.Set(0)
	defer CallDepth.Set(0)
	if err := Apply("TensorBytes=2GiB, calldepth=7"); err != nil || TensorBytes.Get() != 2<<30 || CallDepth.Get() != 7 {
		t.Errorf("got %d and %d, with %v", TensorBytes.Get(), CallDepth.Get(), err)
	}
	for text, want := range map[string]string{
		"Bytes=1": "only TensorBytes", "Rank": "not a size", "Rank=-1": "not a size", "Rank=300": "from 16 to 254",
		"MemoryBytes=9999999999TiB": "not a size",
	} {
		if err := Apply(text); status.CodeOf(err) != status.InvalidArgument || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestReserveCountsWhatIsLiveAndNotGarbage(t *testing.T) {
	const block = 64 << 20
	MemoryBytes.Set(held() + block*3/2)
	defer MemoryBytes.Set(0)
	for range 3 {
		live := Make[byte](block)
		if err := Reserve(block); status.CodeOf(err) != status.ResourceExhausted {
			t.Errorf("a second block: got %v", err)
		}
		runtime.KeepAlive(live)
	}
}
