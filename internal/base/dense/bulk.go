package dense

import "unsafe"

// The runtime cannot interrupt a copy or a clear, and a collection that waits for one holds up every goroutine. So
// long ones are made in pieces, each by a function at whose entry the runtime can step in.

// pieceLength is the most elements in one piece: a millisecond's worth or less.
const pieceLength = 1 << 20

// CopySlice is copy for slices of any length.
func CopySlice[T any](dst, src []T) {
	if len(src) <= pieceLength {
		copy(dst, src)
	} else {
		copyPieces(dst, src)
	}
}

func copyPieces[T any](dst, src []T) {
	n := min(len(dst), len(src))
	backwards := uintptr(unsafe.Pointer(unsafe.SliceData(dst))) > uintptr(unsafe.Pointer(&src[0])) // they may overlap
	for done := 0; done < n; done += pieceLength {
		lo, hi := done, min(done+pieceLength, n)
		if backwards {
			lo, hi = n-hi, n-lo
		}
		copyPiece(dst[lo:hi], src[lo:hi])
	}
}

//go:noinline
func copyPiece[T any](dst, src []T) { copy(dst, src) }

// ClearSlice is clear for a slice of any length.
func ClearSlice[T any](s []T) {
	for ; len(s) > pieceLength; s = s[pieceLength:] {
		clearPiece(s[:pieceLength])
	}
	clear(s)
}

//go:noinline
func clearPiece[T any](s []T) { clear(s) }
