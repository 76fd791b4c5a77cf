package short

import (
	"testing"
	"unsafe"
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
		if canPeek(unsafe.Pointer(&text[at])) && (address == 0 || address+16 > smallestPage) {
			t.Fatalf("it read another page from %d", address)
		}
	}
	if Word("") != 0 {
		t.Error("the empty string is not 0")
	}
}
