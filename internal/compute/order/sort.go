// Package order sorts and selects by keys that are unsigned integers. It knows slices, not tensors.
package order

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// A Word holds a key or a position.
type Word interface{ uint32 | uint64 }

// An Entry is the key of the item at a position.
type Entry[W Word] struct{ Key, At W }

// Entries returns the entries that words has room for.
func Entries[W Word](words []W) []Entry[W] {
	return unsafe.Slice((*Entry[W])(unsafe.Pointer(unsafe.SliceData(words))), len(words)/2)
}

// Keys sets dst[i*step] to a key that falls as x[i] rises, is the same for both zeros, and is greatest for NaN. W must
// be as wide as T.
func Keys[W Word, T dense.Real](dst []W, step int, x []T) {
	var zero T
	sign := W(1) << (8*unsafe.Sizeof(zero) - 1)
	for i, v := range x {
		var key W
		switch same := v; {
		case (zero+1)/2 == 0 && zero-1 > 0:
			key = ^W(v)
		case (zero+1)/2 == 0:
			key = ^(W(v) + sign)
		case v != same:
			key = ^key
		case unsafe.Sizeof(v) == 4:
			b := math.Float32bits(float32(v + 0))
			key = W(b ^ (b>>31-1)>>1)
		default:
			b := math.Float64bits(float64(v + 0))
			key = W(b ^ (b>>63-1)>>1)
		}
		dst[i*step] = key
	}
}

// enter sets the entries to those of the elements of x from first on.
func enter[W Word, T dense.Real](entries []Entry[W], x []T, first int) {
	Keys(unsafe.Slice(&entries[0].Key, 2*len(entries)), 2, x[first:][:len(entries)])
	for i := range entries {
		entries[i].At = W(first + i)
	}
}

// Sort orders the entries by rising key, and keeps the order of equal ones. spare is room for as many. The result is in
// one of the two.
func Sort[W Word](stop team.Stop, entries, spare []Entry[W]) []Entry[W] {
	const few, maxDigit, piece = 48, 11, 1 << 14
	if len(entries) <= few {
		insertEach(entries)
		return entries
	}
	var differ W
	for _, e := range entries {
		differ |= e.Key ^ entries[0].Key
	}
	// Each pass sorts by one digit of the bits that differ, from the lowest.
	low, high := bits.TrailingZeros64(uint64(differ)), bits.Len64(uint64(differ))
	passes := team.Tiles(high-low, min(bits.Len(uint(len(entries))), maxDigit))
	digit := team.Tiles(high-low, passes)
	room, buffer := scratch.Get[W](1 << maxDigit)
	defer buffer.Release()
	next, mask, spare := (*[1 << maxDigit]W)(room), (W(1)<<digit-1)%(1<<maxDigit), spare[:len(entries)]
	for shift := low; shift < high; shift += digit {
		clear(next[:mask+1])
		for _, e := range entries {
			next[e.Key>>(shift&63)&mask]++
		}
		var total W
		for i, count := range next[:mask+1] {
			next[i], total = total, total+count
		}
		for done := 0; done < len(entries); done += piece {
			stop.Check()
			for _, e := range entries[done:min(done+piece, len(entries))] {
				at := &next[e.Key>>(shift&63)&mask]
				spare[*at] = e
				*at++
			}
		}
		entries, spare = spare, entries
	}
	return entries
}

func insertEach[W Word](entries []Entry[W]) {
	for i, e := range entries {
		for ; i > 0 && entries[i-1].Key > e.Key; i-- {
			entries[i] = entries[i-1]
		}
		entries[i] = e
	}
}
