package op

import (
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"testing"
)

type closer struct {
	name   string
	closed *[]string
}

func (c *closer) Close() error {
	*c.closed = append(*c.closed, c.name)
	return fs.ErrClosed
}

func TestCloseEndsWhatIsOwnedAndStillAlive(t *testing.T) {
	var r Resources
	var closed []string
	first, last := &closer{"first", &closed}, &closer{"last", &closed}
	Own(&r, first)
	for range 20 {
		for range 50 {
			Own(&r, &closer{"forgotten", &closed})
		}
		runtime.GC()
	}
	Own(&r, last)
	if len(r.owned) > 300 {
		t.Errorf("%d objects are listed, of which 2 are alive", len(r.owned))
	}
	if err := r.Close(); !errors.Is(err, fs.ErrClosed) || !slices.Equal(closed, []string{"last", "first"}) {
		t.Errorf("closed %v, with error %v", closed, err)
	}
	if err := r.Close(); err != nil {
		t.Errorf("closing again gave %v", err)
	}
	runtime.KeepAlive([]*closer{first, last})
}
