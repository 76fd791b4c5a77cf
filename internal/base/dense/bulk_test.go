package dense

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestLongCopiesAndClears(t *testing.T) {
	const n = 2*pieceLength + 5
	got := make([]byte, n+7)
	_, _ = rand.NewChaCha8([32]byte{}).Read(got)
	want := slices.Clone(got)
	for _, at := range [][2]int{{0, 7}, {3, 0}} {
		CopySlice(got[at[0]:], got[at[1]:][:n])
		copy(want[at[0]:], want[at[1]:][:n])
		if !slices.Equal(got, want) {
			t.Fatalf("a copy to %d from %d differs from the built-in one", at[0], at[1])
		}
	}
	ClearSlice(got[1:n])
	clear(want[1:n])
	if !slices.Equal(got, want) {
		t.Error("a clear differs from the built-in one")
	}
}
