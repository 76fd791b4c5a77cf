package scratch

import "testing"

// deepen makes the stack grow, and so move.
//
//go:noinline
func deepen(levels int) byte {
	var filler [1024]byte
	if filler[levels%len(filler)] = 1; levels > 0 {
		filler[0] = deepen(levels - 1)
	}
	return filler[0]
}

//go:noinline
func set(p *float32) { *p = 7 }

func TestOnStackFollowsAStackThatMoves(t *testing.T) {
	var room [32]float32
	values := OnStack(&room)
	deepen(1000)
	if set(&values[3]); room[3] != 7 {
		t.Error("the write went to the old stack")
	}
}
