package codec

import (
	"encoding/binary"
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
)

// pngStore writes the first n pixels of a row of the file to dst, step values apart.
type pngStore[T uint8 | uint16] func(dst []T, step int, row []byte, n int)

// rgba is a pixel with samples of 8 bits, or of 16 if the file has that many.
type rgba = [4]uint16

func newPNGStore[T uint8 | uint16](p *pngFile, channels int) pngStore[T] {
	narrow, times, drop := dense.DTypeOf[T]() == dense.Uint8, uint16(0x101), 0
	if p.depth == 16 {
		times = 1
	}
	if narrow {
		drop = 8
	}
	var grey func(r, g, b uint32) uint32
	if channels < 3 {
		grey = p.grey(narrow)
	}
	put := func(dst []T, step int, pixels []rgba) {
		for x := 0; grey != nil && x < len(pixels); x++ {
			c := &pixels[x]
			c[0], c[1] = uint16(grey(uint32(c[0]), uint32(c[1]), uint32(c[2]))), c[3]
		}
		for i := range channels {
			for x := range pixels {
				dst[x*step+i] = T(pixels[x][i&3] * times >> (drop & 8))
			}
		}
	}
	if p.samples == 1 && p.depth <= 8 && (p.indexed || p.depth < 8 || channels > 1 || !narrow) {
		entries, table := p.entries(), make([]T, channels<<p.depth+3)
		put(table, channels, entries)
		return storeEntries(table, p.depth, channels)
	}
	pixels := limit.Make[rgba](p.width)
	return func(dst []T, step int, row []byte, n int) {
		if same, ok := any(dst).([]byte); ok && p.depth == 8 && step == channels {
			if p.samples == channels {
				copy(same, row)
				return
			}
			if min(p.samples, channels) == 3 && p.transparency == nil {
				changeAlpha(same[:n*channels], row, channels)
				return
			}
		}
		p.unpack(pixels[:n], row)
		put(dst, step, pixels[:n])
	}
}

// changeAlpha fills dst with RGBA pixels from those in row that are RGB, or the reverse.
func changeAlpha(dst, row []byte, channels int) {
	samples := 7 - channels
	for ; len(dst) >= 4 && len(row) >= 4; dst, row = dst[channels:], row[samples:] {
		binary.LittleEndian.PutUint32(dst, binary.LittleEndian.Uint32(row)|0xff<<24)
	}
	copy(dst, []byte{row[0], row[1], row[2], 0xff})
}

// storeEntries is for pixels that are indices of a table, which has three spare values.
func storeEntries[T uint8 | uint16](table []T, depth, channels int) pngStore[T] {
	return func(dst []T, step int, row []byte, n int) {
		x := 0
		if step == channels && depth == 8 { // The surplus of each move is overwritten by the next.
			for ; x*channels+4 <= n*channels; x++ {
				*(*[4]T)(dst[x*channels:]) = [4]T(table[int(row[x])*channels:])
			}
		}
		for ; x < n; x++ {
			index := int(row[x*depth>>3] << (x * depth & 7) >> ((8 - depth) & 7))
			for i, v := range table[index*channels:][:channels] {
				dst[x*step+i] = v
			}
		}
	}
}

// opaque returns the opacity of a file that has none. TensorFlow does not widen it, so it is small below 8 bits.
func (p *pngFile) opaque() uint16 {
	if p.transparency != nil {
		return 1<<max(p.depth, 8) - 1
	}
	return 1<<p.depth - 1
}

// transparent returns sample i of the colour in the tRNS chunk, without its surplus bits.
func (p *pngFile) transparent(i int) uint16 {
	return binary.BigEndian.Uint16(p.transparency[2*(i%p.samples):]) & (1<<p.depth - 1)
}

// entries returns the grey levels of up to 8 bits, or the colours of the palette, which are black beyond its end.
func (p *pngFile) entries() []rgba {
	entries := make([]rgba, 1<<p.depth)
	for i := range entries {
		c := &entries[i]
		switch c[3] = p.opaque(); {
		case !p.indexed:
			level := uint16(i * 255 / (len(entries) - 1))
			c[0], c[1], c[2] = level, level, level
		case 3*i < len(p.palette):
			c[0], c[1], c[2] = uint16(p.palette[3*i]), uint16(p.palette[3*i+1]), uint16(p.palette[3*i+2])
		}
	}
	if p.indexed {
		for i, opacity := range p.transparency {
			entries[i][3] = uint16(opacity)
		}
	} else if p.transparency != nil {
		entries[p.transparent(0)][3] = 0
	}
	return entries
}

// unpack reads a row with samples of 8 or 16 bits.
func (p *pngFile) unpack(pixels []rgba, row []byte) {
	from, samples, opaque := [4]int{0, 1, 2, 3}, p.samples, p.opaque()
	if samples < 3 {
		from = [4]int{0, 0, 0, 1}
	}
	for i, sample := range from {
		switch i &= 3; {
		case sample == samples:
			for x := range pixels {
				pixels[x][i] = opaque
			}
		case p.depth == 8:
			for x := range pixels {
				pixels[x][i] = uint16(row[x*samples+sample])
			}
		default:
			for x := range pixels {
				pixels[x][i] = binary.BigEndian.Uint16(row[2*(x*samples+sample):])
			}
		}
	}
	if p.transparency == nil {
		return
	}
	key := rgba{p.transparent(0), p.transparent(1), p.transparent(2), opaque}
	for x := range pixels {
		if pixels[x] == key {
			pixels[x][3] = 0
		}
	}
}

// grey returns the function that weighs colours as libpng does: in linear light, if the file declares a gamma. Narrow
// says that only 8 bits of the result are wanted, for which libpng uses coarser tables.
func (p *pngFile) grey(narrow bool) func(r, g, b uint32) uint32 {
	weigh := func(r, g, b uint32) uint32 { return 9797*r + 19234*g + 3737*b }
	switch inLinearLight := p.gamma != 0 && (curves(p.gamma) || curves(reciprocal(p.gamma))); {
	case p.channels() < 3:
		return func(r, _, _ uint32) uint32 { return r }
	case !inLinearLight && p.depth == 16:
		return func(r, g, b uint32) uint32 { return (weigh(r, g, b) + 1<<14) >> 15 }
	case !inLinearLight:
		return func(r, g, b uint32) uint32 { return weigh(r, g, b) >> 15 }
	}
	depth, bits := max(p.depth, 8), max(p.depth, 8)
	if p.significant != 0 {
		bits = max(p.significant, 8)
	}
	if narrow {
		bits = min(bits, 11)
	}
	inverse := reciprocal(p.gamma)
	linear, stored := gammaTable(bits, depth, inverse), gammaTable(bits, depth, reciprocal(inverse))
	same, shift := gammaTable(bits, depth, unitGamma), depth-bits
	if narrow && depth == 16 {
		for i := range same { // the nearest level of 8 bits
			for same[i] = 0; same[i] < 0xffff && ((same[i]+128)*(1<<bits-1)+1<<15)/0xffff < uint32(i); {
				same[i] += 0x101
			}
		}
	}
	return func(r, g, b uint32) uint32 {
		if r == g && g == b {
			return same[r>>shift]
		}
		return stored[(weigh(linear[r>>shift], linear[g>>shift], linear[b>>shift])+1<<14)>>15>>shift]
	}
}

// unitGamma is 1 in the fixed point of the gAMA chunk.
const unitGamma = 100000

func reciprocal(gamma int) int {
	return int(min(math.Round(unitGamma*unitGamma/float64(gamma)), math.MaxInt32))
}

// curves reports whether a gamma is far enough from 1 for libpng to apply it.
func curves(gamma int) bool { return gamma < 0.95*unitGamma || gamma > 1.05*unitGamma }

// gammaTable raises each level of the given bits to a power, and gives it in depth bits.
func gammaTable(bits, depth, gamma int) []uint32 {
	if !curves(gamma) {
		gamma = unitGamma
	}
	table := make([]uint32, 1<<bits)
	for i := range table {
		level := math.Pow(float64(i)/float64(len(table)-1), float64(gamma)/unitGamma)
		table[i] = uint32(math.Round(level * float64(int(1)<<depth-1)))
	}
	return table
}
