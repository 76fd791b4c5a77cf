// Package short reads short strings with no branch on their length, which among words cannot be predicted.
package short

import (
	"unsafe"
)

const smallestPage = 4096

// canPeek reports whether the 16 bytes from the start of a string lie in a page that it is in. An empty string may be
// at the start of a page that is not there.
func canPeek(p unsafe.Pointer) bool { return (uintptr(p)-1)%smallestPage < smallestPage-16 }

// peek reads past the end of a string, as the runtime's own string functions do. What it finds there is arbitrary.
//
//go:norace
//go:nocheckptr
func peek(p unsafe.Pointer, offset int) uint64 { return *(*uint64)(unsafe.Add(p, offset)) }

// Peek returns the bytes of a string of up to 8 as the low ones of a little-endian number. The others are arbitrary.
func Peek(s string) (w uint64) {
	if p := unsafe.Pointer(unsafe.StringData(s)); canPeek(p) {
		return peek(p, 0)
	}
	for i := range len(s) {
		w |= uint64(s[i]) << (8 * i & 63)
	}
	return w
}

// Word is Peek with zeros after the string, which has up to 7 bytes.
func Word(s string) uint64 { return Peek(s) & (1<<(8*len(s)&63) - 1) }

// Slack is the room that Copy needs after a string.
const Slack = 16

// Copy copies a string of any length to dst, and may spoil the Slack bytes after it. It returns the length.
func Copy(dst []byte, s string) int {
	if p := unsafe.Pointer(unsafe.StringData(s)); len(s) <= Slack && canPeek(p) {
		words := (*[2]uint64)(unsafe.Pointer((*[Slack]byte)(dst)))
		words[0], words[1] = peek(p, 0), peek(p, 8)
		return len(s)
	}
	return copy(dst, s)
}
