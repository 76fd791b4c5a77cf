package order

import (
	"math/bits"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// Sorted reports whether x never falls, and has no NaN.
func Sorted[T dense.Real](x []T) bool {
	rises := 0
	for i, v := range x {
		rises += count(x[max(i-1, 0)] <= v)
	}
	return rises == len(x)
}

// Locate sets dst[i] to the number of elements of a sorted list that are not above values[i], or if lower is set, below
// it. For NaN that is all of them, or else none. It takes the [Keys] of the list, which is [Sorted].
func Locate[T dense.Real, I int32 | int64](dst []I, keys []uint64, values []T, lower bool) {
	// The searches of a block go step by step together, without branches, and so hide each other's latency.
	const block = 64
	var bars, at [block]uint64
	for done := 0; done < len(values); done += block {
		part := values[done:min(done+block, len(values))]
		Keys(bars[:], 1, part)
		clear(at[:])
		for n := len(keys); n > 0; n /= 2 { // each answer is at most n further on
			narrow(at[:len(part)], bars[:len(part)], keys[(n-1)/2:], uint64(n+1)/2, uint64(count(!lower)))
		}
		for i, v := range part {
			if dst[done+i] = I(at[i]); !lower && isNaN(v) {
				dst[done+i] = I(len(keys))
			}
		}
	}
}

// narrow moves each search on by step if the key that it probes is above its bar, or equal to it if ties is 1.
//
//go:noinline
func narrow(at, bars, probes []uint64, step, ties uint64) {
	for i, bar := range bars[:len(at)] {
		_, passes := bits.Sub64(bar, probes[at[i]], ties)
		at[i] += step & -passes
	}
}

func isNaN[T dense.Real](v T) bool {
	same := v
	return v != same
}
