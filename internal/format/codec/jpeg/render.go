package jpeg

import (
	"bytes"
	"image"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/dct"
)

// plane is the samples of one component, each of which covers across by down pixels.
type plane struct {
	*component
	size                  int // the samples along a side of a block
	samples               []byte
	stride, width, height int
	held                  int // the rows in samples, which later ones overwrite
	buffer                *scratch.Buffer
	inverse               *dct.Inverse
	empty                 []block // stands for a row that no scan has written
	across, down          int
	smooth                bool
}

// view is the part of a picture to decode, and the planes that it is made from.
type view struct {
	*decoder
	options Options
	window  image.Rectangle // It starts at a whole unit. Like libjpeg, we treat its sides as the edges of the picture.
	margin  int             // the columns that it was widened by
	planes  []plane
	band    int // the rows of pixels in a band
	lag     int // the last rows of a band, which cannot be had without the next

	painted int // bands
	out     dense.Tensor
}

func (d *decoder) newView(window image.Rectangle, o Options) (*view, error) {
	components, unit := d.components, 8/o.Ratio
	if len(components) > 1 {
		unit *= d.maxH
	}
	if o.Channels == 1 && d.storesLuma() {
		components = components[:1]
	}
	v := &view{decoder: d, options: o, window: window, margin: window.Min.X % unit, band: 8 * d.maxV / o.Ratio}
	v.window.Min.X -= v.margin
	narrowed := false
	for i, c := range d.components {
		// In a shrunken picture, chroma shrinks less where that saves enlarging it again.
		p := plane{component: c, size: 8 / o.Ratio, across: d.maxH / c.h, down: d.maxV / c.v}
		for p.size < 8 && p.across%2 == 0 && p.down%2 == 0 {
			p.size, p.across, p.down = 2*p.size, p.across/2, p.down/2
		}
		p.width, p.height = ints.CeilDiv(v.window.Dx(), p.across), ints.CeilDiv(d.height*c.v*p.size, 8*d.maxV)
		narrowed = narrowed || (p.width < 2 && d.fullWidth(&p) >= 2)
		if i >= len(components) {
			continue
		}
		if d.maxH%c.h != 0 || d.maxV%c.v != 0 {
			return nil, damaged("sampling factors %d and %d do not divide %d and %d", c.h, c.v, d.maxH, d.maxV)
		}
		v.planes = append(v.planes, p)
	}
	for i := range v.planes {
		p := &v.planes[i]
		p.smooth = !o.Blocky && o.Ratio < 8 && p.down <= 2 && (p.across == 1 || (p.across == 2 && d.fullWidth(p) > 2))
		if p.smooth && p.down == 2 {
			v.lag = d.maxV
		}
		if narrowed && p.across == 2 && p.width <= 2 { // Only then does libjpeg choose again for a crop.
			p.smooth = false
		}
	}
	return v, nil
}

// fullWidth returns the width that a plane has without a crop.
func (d *decoder) fullWidth(p *plane) int { return ints.CeilDiv(d.width*p.h*p.size, 8*d.maxH) }

// prepare gives the planes room for the samples of so many bands.
func (v *view) prepare(bands int) {
	for i := range v.planes {
		p := &v.planes[i]
		top, bottom := p.blockRows(v.window)
		p.stride, p.held = ints.RoundUp(p.width, p.size), min(bands*p.v, bottom-top)*p.size
		p.samples, p.buffer = scratch.Get[byte](p.stride * p.held)
		quant := p.quant
		if quant == nil { // No scan has reached the component.
			quant = new([64]int32)
		}
		p.inverse = dct.NewInverse(quant, p.size, v.options.Accurate)
	}
}

func (v *view) release() {
	for i := range v.planes {
		v.planes[i].buffer.Release()
	}
}

// pixels returns the result, whose memory it takes on the first call.
func (v *view) pixels() []byte {
	if !v.out.Valid() {
		v.out = v.options.Pool.Claim(dense.Uint8, []int{v.window.Dy(), v.window.Dx() - v.margin, v.options.Channels})
	}
	return v.out.Bytes()
}

// blockRows returns the rows of blocks that a window needs.
func (p *plane) blockRows(window image.Rectangle) (top, bottom int) {
	return max(window.Min.Y/p.down-1, 0) / p.size, min((window.Max.Y/p.down+1)/p.size+1, p.rows)
}

// paint writes the pixels that can be had once so many bands have been read, and have not been written.
func (v *view) paint(stop team.Stop, bands int) {
	for i := range v.planes {
		v.fill(stop, &v.planes[i], v.painted, bands)
	}
	from, to := max(v.painted*v.band-v.lag, v.window.Min.Y), v.window.Max.Y
	if v.painted = bands; bands < v.bands() {
		to = min(to, bands*v.band-v.lag)
	}
	v.render(stop, from, to)
}

// fill computes the samples of a plane that the window needs of some bands.
func (v *view) fill(stop team.Stop, p *plane, from, to int) {
	first, columns, guess := v.window.Min.X/p.across/p.size, p.stride/p.size, v.lacksDetail()
	top, bottom := p.blockRows(v.window)
	top, bottom = max(top, from*p.v), min(bottom, to*p.v)
	if p.empty == nil && top < bottom && slices.ContainsFunc(p.blocks[top:bottom], func(row []block) bool { return row == nil }) {
		p.empty = make([]block, columns)
	}
	stop.For(max(bottom-top, 0), ints.CeilDiv(stepPixels, 64*columns)+p.v, func(lo, hi int) {
		var guesses []block
		for y := top + lo; y < top+hi; y++ {
			blocks := p.blocks[y]
			switch {
			case guess:
				guesses = guesses[:0]
				for x := range columns {
					guesses = append(guesses, v.guessDetail(p.component, first+x, y, first))
				}
				blocks = guesses
			case blocks == nil:
				blocks = p.empty
			default:
				blocks = blocks[first:][:columns]
			}
			p.inverse.Row(p.samples[y*p.size%p.held*p.stride:], p.stride, blocks)
		}
	})
}

// row returns the samples for a row of pixels, in buffer if they must be enlarged. Smooth enlarging takes three parts
// of the nearest sample and one of the next, and rounds up and down by turns.
func (p *plane) row(y int, buffer []byte) []byte {
	near := p.samples[y/p.down%p.held*p.stride:][:p.width]
	if p.across == 1 && (p.down == 1 || !p.smooth) {
		return near
	}
	far, evenBias, oddBias := near, 4, 8
	if p.down == 2 && p.smooth {
		other := max(0, min(y/2+y%2*2-1, p.height-1))
		far, evenBias, oddBias = p.samples[other%p.held*p.stride:][:p.width], 8, 7
	}
	switch {
	case !p.smooth && p.across == 2:
		dct.Double(buffer, near)
	case !p.smooth:
		for x, v := range near {
			for i := range p.across {
				buffer[x*p.across+i] = v
			}
		}
	case p.across == 1:
		for x, v := range near {
			buffer[x] = byte((3*int(v) + int(far[x]) + 1 + y%2) >> 2)
		}
	default:
		dct.Enlarge(buffer, near, far, evenBias, oddBias)
	}
	return buffer
}

// storesLuma reports whether the first three components are Y, Cb and Cr.
func (d *decoder) storesLuma() bool {
	switch c := d.components; {
	case len(c) != 3:
		return len(c) == 4 && d.transform != 0
	case d.jfif:
		return true
	case d.adobe:
		return d.transform != 0
	default:
		return c[0].id != 'R' || c[1].id != 'G' || c[2].id != 'B'
	}
}

// render writes some rows of the picture.
func (v *view) render(stop team.Stop, from, to int) {
	out, width, luma := v.pixels(), v.window.Dx()-v.margin, v.storesLuma()
	size, neutral := width*v.options.Channels, []byte(nil)
	if len(v.planes) < v.options.Channels {
		neutral = bytes.Repeat([]byte{128}, width)
	}
	stop.For(max(to-from, 0), ints.CeilDiv(stepPixels, width)+v.band, func(lo, hi int) {
		rows, room := make([][]byte, 4)[:len(v.planes)], v.window.Dx()+8
		enlarged, buffer := scratch.Get[byte](len(rows) * room)
		defer buffer.Release()
		for y := from + lo; y < from+hi; y++ {
			for i := range rows {
				rows[i] = v.planes[i].row(y, enlarged[i*room:])[v.margin:][:width]
			}
			v.convert(out[(y-v.window.Min.Y)*size:][:size], rows, neutral, luma)
		}
	})
}

// convert interleaves a row of each component as grey or RGB pixels. neutral is the chroma of a grey file.
func (d *decoder) convert(dst []byte, rows [][]byte, neutral []byte, luma bool) {
	a, b, c := rows[0], rows[1%len(rows)], rows[2%len(rows)]
	switch grey := len(dst) == len(a); {
	case grey && len(rows) == 1:
		copy(dst, a)
	case grey:
		for x := range dst {
			dst[x] = byte((19595*int32(a[x]) + 38470*int32(b[x]) + 7471*int32(c[x]) + 1<<15) >> 16)
		}
	case luma:
		dct.ToRGB(dst, a, b, c)
	case len(rows) == 1:
		dct.ToRGB(dst, a, neutral, neutral)
	default:
		for x := range a {
			dst[3*x], dst[3*x+1], dst[3*x+2] = a[x], b[x], c[x]
		}
	}
	if len(rows) < 4 {
		return
	}
	for i, v := range dst { // Adobe's files store how much ink is absent, and luma inverts the colours once more.
		black := rows[3][i/3]
		if luma || !d.adobe {
			v = ^v
		}
		if !d.adobe {
			black = ^black
		}
		dst[i] = byte(int(v) * int(black) / 255)
	}
}
