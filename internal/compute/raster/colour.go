package raster

import (
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// A Change maps the three channels of a pixel to others. Hues are in turns.
type Change int

// The changes. The last two are from RGB to RGB, by some amount.
const (
	ToHSV Change = iota
	ToRGB
	TurnHue
	ScaleSaturation
)

type float interface{ float32 | float64 }

// Recolour sets dst to the changed pixels of x, which may be dst.
func Recolour[T float](dst, x []T, change Change, amount T) {
	done, words := 0, int(unsafe.Sizeof(amount))/4
	if step := 3 * kernels.lanes / words; step > 0 && len(x) >= step {
		done = len(x) / step * step
		args := colourArgs{first(dst, done), first(x, done), unsafe.Pointer(&amount), done / step}
		kernels.colours[words-1][change](scratch.OnStack(&args))
	}
	for i := done; i < len(x); i += 3 {
		a, b, c := x[i], x[i+1], x[i+2]
		switch change {
		case ToHSV:
			a, b, c = toHSV(a, b, c)
		case ToRGB:
			a, b, c = toRGB(a, b, c)
		case TurnHue:
			hue, _, value := toHSV(a, b, c)
			turned, low := hue+amount, min(a, b, c)
			a, b, c = withHue(turned-T(math.Floor(float64(turned))), low, value-low)
		case ScaleSaturation:
			hue, saturation, value := toHSV(a, b, c)
			a, b, c = toRGB(hue, max(0, min(saturation*amount, 1)), value)
		}
		dst[i], dst[i+1], dst[i+2] = a, b, c
	}
}

// The conversions to T keep products from being fused, so that a pixel's result does not depend on its place.

func toHSV[T float](r, g, b T) (hue, saturation, value T) {
	value = max(r, g, b)
	chroma := value - min(r, g, b)
	if value > 0 {
		saturation = chroma / value
	}
	switch sixth := 1 / chroma * (1.0 / 6); {
	case chroma == 0:
	case r == value:
		hue = T(sixth * (g - b)) // not fused
	case g == value:
		hue = T(sixth*(b-r)) + 2.0/6 // not fused
	default:
		hue = T(sixth*(r-g)) + 4.0/6 // not fused
	}
	if hue < 0 {
		hue++
	}
	return hue, saturation, value
}

// withHue returns the colour of a hue whose channels range from low to low+chroma.
func withHue[T float](hue, low, chroma T) (r, g, b T) {
	distance := func(sixth T) T { return T(math.Abs(float64(T(6*hue) - sixth))) } // not fused
	level := func(v T) T { return low + T(chroma*max(0, min(v, 1))) }             // not fused
	return level(distance(3) - 1), level(2 - distance(2)), level(2 - distance(4))
}

func toRGB[T float](hue, saturation, value T) (r, g, b T) {
	return withHue(hue, T((1-saturation)*value), saturation*value) // not fused
}
