package dense

import (
	"math"
	"runtime"
	"unsafe"
)

// Truncate rounds v towards zero. Go leaves the result for NaN and for a number out of range to the processor; this is
// x86's on all of them, as it is TensorFlow's there. That goes through int32 or int64, whichever holds every D, and
// gives that type's least value for what does not fit it.
func Truncate[D Integer | int, F Float](v F) D {
	if runtime.GOARCH == "amd64" {
		return D(v)
	}
	return truncateAsX86[D](float64(v))
}

func truncateAsX86[D Integer | int](v float64) D {
	through := func(v, least float64) int64 {
		if least <= v && v < -least {
			return int64(v)
		}
		return int64(least)
	}
	switch size, signed := unsafe.Sizeof(D(0)), ^D(0) < 0; {
	case size < 4 || size == 4 && signed:
		return D(through(v, math.MinInt32))
	case size == 8 && !signed && !(v < 1<<63):
		return D(through(v-1<<63, math.MinInt64) | math.MinInt64)
	}
	return D(through(v, math.MinInt64))
}

// castToInteger is cast, with floats converted as [Truncate] does.
func castToInteger[D Integer, S Real](dst []D, src []S) {
	if isFloat := S(1)/2 != 0; !isFloat || runtime.GOARCH == "amd64" {
		cast(dst, src)
		return
	}
	for i, v := range src[:len(dst)] {
		dst[i] = truncateAsX86[D](float64(v))
	}
}
