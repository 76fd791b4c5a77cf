// Package short reads short strings with no branch on their length, which among words cannot be predicted.
package short

import (
	"unsafe"
)

const smallestPage = 4096

// canPeek reports whether s has 1 to 16 bytes, and the 16 from its start lie in one page. An empty string may have any
// address.
func canPeek(s string) bool {
	return checkedByPage && uint(len(s)-1) < 16 &&
		uintptr(unsafe.Pointer(unsafe.StringData(s)))%smallestPage <= smallestPage-16
}

// peek reads past the end of a string, as the runtime's own string functions do. What it finds there is arbitrary.
//
//go:norace
//go:nocheckptr
func peek(s string, offset int) uint64 {
	return *(*uint64)(unsafe.Add(unsafe.Pointer(unsafe.StringData(s)), offset))
}

// Peek returns the bytes of a string of up to 8 as the low ones of a little-endian number. The others are arbitrary.
func Peek(s string) (w uint64) {
	if canPeek(s) {
		return peek(s, 0)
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
	if canPeek(s) {
		words := (*[2]uint64)(unsafe.Pointer((*[Slack]byte)(dst)))
		words[0], words[1] = peek(s, 0), peek(s, 8)
		return len(s)
	}
	return copy(dst, s)
}
