package conv

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// A guard keeps a Winograd method as right as the direct one.
//
// Winograd's error in an output is in proportion to the largest terms of the whole tile, where a direct sum's is in
// proportion to its own terms. So an output is accepted only if the magnitudes of its own terms add up to several times
// the tile's largest. To compare them for all output channels at once, each of those is scaled to a largest weight of
// 1, and an input channel's weights are stood in for by two numbers.
type guard struct {
	upper []float32 // for each input channel, the largest weight
	lower []float32 // as much, but less for a channel that some output hardly reads, and 0 if one does not at all
	taps  []float32 // the filter itself, for the outputs that are refused
}

const (
	// margin is how many times its tile's largest term an output's own must add up to. Being well above 1, it also
	// refuses a sum of very few terms, whose weights might all be small.
	margin = 4

	// Inputs and weights within this range cannot overflow in the transforms.
	vast = 0x1p32

	// An output channel whose weights are all below this adds nothing that float32 could keep beside an ordinary number.
	negligible = 0x1p-100

	// The least of n random weights is about 1/n of the others. One that is this many times smaller still is no chance.
	chance = 32

	// Weights that are whole multiples of one of their first so many binary digits may give exact sums.
	exactDigits = 12
)

// measure sets g for the filter w, and reports whether a Winograd method suits that.
func (g *guard) measure(w []float32, taps, in, out int) bool {
	size := in * out
	memory, buffer := scratch.Get[float32](3*size + 2*out)
	defer buffer.Release()
	most, least, tap := memory[:size], memory[size:2*size], memory[2*size:3*size] // magnitudes, over the taps
	vec.Abs(most, w)
	copy(least, most)
	for t := 1; t < taps; t++ {
		vec.Abs(tap, w[t*size:])
		vec.Maximum(most, most, tap)
		vec.Minimum(least, least, tap)
	}

	scale, ignored := memory[3*size:][:out], memory[3*size+out:]
	vec.MaxWindow(scale, most, vec.Window{Rows: in, RowStride: out, Cols: 1})
	for o, largest := range scale {
		switch {
		case largest < negligible:
			scale[o], ignored[o] = 0, 1
		case largest <= vast && !isDelicate(w[o:taps*size], out, largest):
			scale[o], ignored[o] = 1/largest, 0
		default:
			return false
		}
	}

	g.taps, g.upper, g.lower = w, slices.Grow(g.upper[:0], in)[:in], slices.Grow(g.lower[:0], in)[:in]
	uneven := 0
	for c := range in {
		row := tap[:out]
		vec.Mul(row, most[c*out:], scale)
		upper := vec.Max(row)
		vec.MulAdd(row, least[c*out:], scale, ignored)
		g.upper[c], g.lower[c] = max(upper, 1/vast), min(upper, vec.Min(row)*float32(chance*taps*out))
		if g.lower[c] < upper/margin {
			uneven++
		}
	}
	return uneven <= in*3/4 // or else most outputs would be refused
}

// isDelicate reports whether the weights of an output channel, which lie stride apart, promise more than a small error:
// exact sums, as whole numbers and halves do, or a sign.
func isDelicate(w []float32, stride int, largest float32) bool {
	_, exponent := math.Frexp(float64(largest))
	toWhole := math.Ldexp(1, max(0, exactDigits-exponent))
	var fraction, positive, negative bool
	for i := 0; i < len(w); i += stride {
		v := float64(w[i]) * toWhole
		fraction, positive, negative = fraction || v != math.Trunc(v), positive || v > 0, negative || v < 0
		if fraction && positive && negative {
			return false
		}
	}
	return true
}

// refusals returns a bit for each output of a tile, in column-major order, that is refused, given what the kernel that weighs it found.
func refusals(peak float32, windows []float32) (refused uint16) {
	for i, sum := range windows {
		if !(sum <= vast) {
			return 1<<len(windows) - 1
		}
		if !(sum >= margin*peak) {
			refused |= 1 << i
		}
	}
	return refused
}
