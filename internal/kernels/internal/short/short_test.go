package short

import (
	"testing"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
)

func TestWordAtEveryPlaceInAPage(t *testing.T) {
	text := make([]byte, 2*smallestPage)
	for i := range text {
		text[i] = byte(i%251 + 1)
	}
	for at := range len(text) - 8 {
		var want uint64
		for n := range 8 {
			s := unsafe.String(&text[at], n)
			if got := Word(s); got != want {
				t.Fatalf("%d bytes at %d: got %#x, want %#x", n, at, got, want)
			}
			want |= uint64(text[at+n]) << (8 * n)
		}
		address := uintptr(unsafe.Pointer(&text[at])) % smallestPage
		if canPeek(unsafe.String(&text[at], 1)) && address+16 > smallestPage {
			t.Fatalf("it read another page from %d", address)
		}
	}
	if canPeek(unsafe.String(&text[1], 0)) {
		t.Error("it read from an empty string")
	}
	if Word("") != 0 {
		t.Error("the empty string is not 0")
	}
}

func TestCopyBesideAGuardPage(t *testing.T) {
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		const letters = "abcdefghijklmnopqrstuvwxyz"
		for n := 1; n < len(letters); n++ {
			s, dst := unsafe.String(&guardtest.Copy(m, []byte(letters[:n]))[0], n), make([]byte, n+Slack)
			if got := dst[:Copy(dst, s)]; string(got) != letters[:n] {
				t.Errorf("got %q, want %q", got, letters[:n])
			}
		}
	})
}
