package jpeg

import (
	"image"

	"github.com/runnel-ml/runnel/internal/team"
)

// plane is the samples of one component, each of which covers across by down pixels.
type plane struct {
	samples               []byte
	stride, width, height int
	across, down          int
	smooth                bool
}

// plane returns the columns of a component that cover the window, which starts at a whole block of it. Like libjpeg,
// it treats the window's sides as the edges of the picture.
func (d *decoder) plane(c *component, window image.Rectangle, o Options) plane {
	// In a shrunken picture, chroma shrinks less where that saves enlarging it again.
	p, size := plane{across: d.maxH / c.h, down: d.maxV / c.v}, 8/o.Ratio
	for size < 8 && p.across%2 == 0 && p.down%2 == 0 {
		size, p.across, p.down = 2*size, p.across/2, p.down/2
	}
	p.width, p.height = ceilDiv(window.Dx(), p.across), ceilDiv(d.height*c.v*size, 8*d.maxV)
	p.smooth = !o.Blocky && o.Ratio < 8 && p.down <= 2 && (p.across == 1 || (p.across == 2 && p.width > 2))
	first, columns := window.Min.X/p.across/size, ceilDiv(p.width, size)
	p.stride = columns * size
	p.samples = make([]byte, p.stride*c.rows*size)

	quant, fast := c.quant, size == 8 && !o.Accurate
	if quant == nil { // No scan has reached the component.
		quant = new([64]int32)
	}
	if fast {
		quant = fastScales(quant)
	}
	team.For(c.rows, team.Grain(1024*columns), func(lo, hi int) {
		for y := lo; y < hi; y++ {
			for x := range columns {
				inverse(p.samples[(y*p.stride+x)*size:], p.stride, &c.blocks[y*c.stride+first+x], quant, size, fast)
			}
		}
	})
	return p
}

// row returns the samples for a row of pixels, in buffer if they must be enlarged. Smooth enlarging takes three parts
// of the nearest sample and one of the next, and rounds up and down by turns.
func (p *plane) row(y int, buffer []byte) []byte {
	near := p.samples[y/p.down*p.stride:][:p.width]
	if p.across == 1 && (p.down == 1 || !p.smooth) {
		return near
	}
	far, evenBias, oddBias := near, 4, 8
	if p.down == 2 {
		far, evenBias, oddBias = p.samples[max(0, min(y/2+y%2*2-1, p.height-1))*p.stride:][:p.width], 8, 7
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

// render writes the pixels of a window.
func (d *decoder) render(out []byte, window image.Rectangle, o Options) {
	components, luma := d.components, d.storesLuma()
	if o.Channels == 1 && luma {
		components = components[:1]
	}
	planes := make([]plane, len(components))
	width, margin := window.Dx(), window.Min.X%(8*d.maxH/o.Ratio)
	window.Min.X -= margin
	for i, c := range components {
		planes[i] = d.plane(c, window, o)
	}
	team.For(window.Dy(), team.Grain(16*width), func(lo, hi int) {
		rows, room := make([][]byte, len(planes)), d.width+8
		buffer := make([]byte, len(planes)*room)
		for y := lo; y < hi; y++ {
			for i := range planes {
				rows[i] = planes[i].row(window.Min.Y+y, buffer[i*room:])[margin:][:width]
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
