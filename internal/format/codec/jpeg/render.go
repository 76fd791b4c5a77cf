package jpeg

import (
	"image"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// plane is the samples of one component, each of which covers across by down pixels.
type plane struct {
	*component
	size                  int // the samples along a side of a block
	samples               []byte
	stride, width, height int
	top                   int // the row that samples starts with
	across, down          int
	smooth                bool
}

// view is the part of a picture to decode, and the planes that it is made from.
type view struct {
	window image.Rectangle // It starts at a whole unit. Like libjpeg, we treat its sides as the edges of the picture.
	margin int             // the columns that it was widened by
	planes []plane
	band   int // the rows of pixels in a band
	lag    int // the last rows of a band, which cannot be had without the next
}

func (d *decoder) newView(window image.Rectangle, o Options) (*view, error) {
	components, unit := d.components, 8/o.Ratio
	if len(components) > 1 {
		unit *= d.maxH
	}
	if o.Channels == 1 && d.storesLuma() {
		components = components[:1]
	}
	v := &view{window: window, margin: window.Min.X % unit, band: 8 * d.maxV / o.Ratio}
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

// fill computes the samples of a plane that the window needs.
func (d *decoder) fill(stop team.Stop, p *plane, window image.Rectangle, accurate bool) {
	first, columns := window.Min.X/p.across/p.size, ints.CeilDiv(p.width, p.size)
	top, bottom := max(window.Min.Y/p.down-1, 0)/p.size, min((window.Max.Y/p.down+1)/p.size+1, p.rows)
	p.stride, p.top = columns*p.size, top*p.size
	p.samples = limit.Make[byte](p.stride * (bottom - top) * p.size)

	quant, fast, guess := p.quant, p.size == 8 && !accurate, d.lacksDetail()
	if quant == nil { // No scan has reached the component.
		quant = new([64]int32)
	}
	if fast {
		quant = fastScales(quant)
	}
	stop.For(bottom-top, team.Grain(1024*columns), func(lo, hi int) {
		var guessed block
		for y := lo; y < hi; y++ {
			for x := range columns {
				dst, b := p.samples[(y*p.stride+x)*p.size:], p.blockAt(first+x, top+y)
				if guess {
					guessed, b = d.guessDetail(p.component, first+x, top+y, first), &guessed
				}
				if fast {
					fastInverse(dst, p.stride, b, quant)
				} else {
					inverse(dst, p.stride, b, quant, p.size)
				}
			}
		}
	})
}

// row returns the samples for a row of pixels, in buffer if they must be enlarged. Smooth enlarging takes three parts
// of the nearest sample and one of the next, and rounds up and down by turns.
func (p *plane) row(y int, buffer []byte) []byte {
	near := p.samples[(y/p.down-p.top)*p.stride:][:p.width]
	if p.across == 1 && (p.down == 1 || !p.smooth) {
		return near
	}
	far, evenBias, oddBias := near, 4, 8
	if p.down == 2 {
		other := max(0, min(y/2+y%2*2-1, p.height-1))
		far, evenBias, oddBias = p.samples[(other-p.top)*p.stride:][:p.width], 8, 7
	}
	switch {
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
		left := 3*int(near[0]) + int(far[0])
		middle := left
		for x := range near {
			next := min(x+1, len(near)-1)
			right := 3*int(near[next]) + int(far[next])
			buffer[2*x], buffer[2*x+1] = byte((3*middle+left+evenBias)>>4), byte((3*middle+right+oddBias)>>4)
			left, middle = middle, right
		}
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

// render writes the pixels of a view.
func (d *decoder) render(stop team.Stop, out []byte, v *view, o Options) {
	for i := range v.planes {
		d.fill(stop, &v.planes[i], v.window, o.Accurate)
	}
	width, luma := v.window.Dx()-v.margin, d.storesLuma()
	stop.For(v.window.Dy(), team.Grain(16*width), func(lo, hi int) {
		rows, room := make([][]byte, len(v.planes)), v.window.Dx()+8
		buffer := make([]byte, len(rows)*room)
		for y := lo; y < hi; y++ {
			for i := range rows {
				rows[i] = v.planes[i].row(v.window.Min.Y+y, buffer[i*room:])[v.margin:][:width]
			}
			d.convert(out[y*width*o.Channels:][:width*o.Channels], rows, luma)
		}
	})
}

// convert interleaves a row of each component as grey or RGB pixels.
func (d *decoder) convert(dst []byte, rows [][]byte, luma bool) {
	const half = 1 << 15
	a, b, c := rows[0], rows[1%len(rows)], rows[2%len(rows)]
	switch grey := len(dst) == len(a); {
	case grey && len(rows) == 1:
		copy(dst, a)
	case grey:
		for x := range dst {
			dst[x] = byte((19595*int32(a[x]) + 38470*int32(b[x]) + 7471*int32(c[x]) + half) >> 16)
		}
	case luma:
		b, c = b[:len(a)], c[:len(a)]
		for x := range a {
			y, blue, red, pixel := int32(a[x]), int32(b[x])-128, int32(c[x])-128, dst[3*x:3*x+3]
			pixel[0] = level(y + (91881*red+half)>>16)
			pixel[1] = level(y + (half-22554*blue-46802*red)>>16)
			pixel[2] = level(y + (116130*blue+half)>>16)
		}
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
