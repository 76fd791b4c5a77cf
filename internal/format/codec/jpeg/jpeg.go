// Package jpeg reads and writes JPEG files as libjpeg-turbo, and so TensorFlow, does: to the same pixels and bytes.
//
// The standard leaves the inverse DCT and the enlarging of chroma to the decoder, and the choices of image/jpeg move
// pixels by dozens of levels at coloured edges, which is enough to change a model's answer. This decoder makes
// libjpeg's choices, and also its repairs to a damaged file. It reads 8-bit files, sequential or progressive, Huffman-
// or arithmetic-coded, in grey, colour or CMYK.
package jpeg

import (
	"image"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// Options are the choices of a decoding. The zero value gives TensorFlow's defaults.
type Options struct {
	Channels int              // 1 or 3, or 0 for what the file has
	Ratio    int              // 2, 4 or 8 shrinks the picture by that factor
	Accurate bool             // use the slower and more exact inverse DCT
	Blocky   bool             // repeat chroma samples instead of interpolating them
	Crop     *image.Rectangle // the part to return, after shrinking
	Pool     *dense.Pool      // gives the result its memory

	// A file that is cut short is an error, unless Recover makes what is missing grey, or the file has a single scan
	// that holds the fraction Enough of the rows. The others are then black.
	Recover bool
	Enough  *float32
}

// maxSamples is TensorFlow's bound on the size of a picture.
const maxSamples = 1 << 29

func damaged(format string, args ...any) error {
	return status.Invalidf("invalid JPEG: "+format, args...)
}

// Shape returns the height, width and channels that a file declares.
func Shape(data []byte) ([]int, error) {
	d, err := newDecoder(data, false)
	if err != nil {
		return nil, err
	}
	return []int{d.height, d.width, len(d.components)}, nil
}

// Decode returns a picture as uint8 [height, width, channels].
func Decode(stop team.Stop, data []byte, o Options) (dense.Tensor, error) {
	d, err := newDecoder(data, o.Recover)
	if err != nil {
		return dense.Tensor{}, err
	}
	window, err := d.check(&o)
	if err != nil {
		return dense.Tensor{}, err
	}
	v, err := d.newView(window, o)
	if err != nil {
		return dense.Tensor{}, err
	}
	room, buffer := scratch.Get[byte](len(data) + plainPadding)
	defer buffer.Release()
	defer d.release()
	defer v.release()
	d.room = room
	d.admit()
	rows, err := d.readRows(stop, v, o)
	if err != nil {
		o.Pool.Release(v.out)
		return dense.Tensor{}, err
	}
	clear(v.pixels()[rows*window.Dx()*o.Channels:])
	return v.out, nil
}

// stepPixels is about how many pixels of a single scan are read while as many others are painted.
const stepPixels = 1 << 16

// stream paints the first bands of a file whose one scan holds the whole picture, while it reads those that follow. So
// their blocks stay in the cache, and a second thread has work. It returns how many bands the file holds whole.
func (d *decoder) stream(stop team.Stop, v *view, bands int) (int, error) {
	r, err := d.newScanReader()
	if err != nil {
		return 0, err
	}
	step := ints.CeilDiv(stepPixels, d.width*8*d.maxV)
	v.prepare(step + 1)
	var read, next int
	both := func(task, _ int) {
		if task == 1 {
			v.paint(stop, read)
		} else if read < bands {
			d.recycle(read, min(read+step, bands), 2*step)
			if next = r.read(stop, min(read+step, bands)); d.ending != unended {
				bands = next
			}
		}
	}
	for both(0, 1); v.painted < next; stop.For(2, 1, both) {
		read = next
		v.pixels()
	}
	return bands, nil
}

// recycle gives some bands the blocks of those that are a distance before them.
func (f *frame) recycle(from, to, distance int) {
	for _, c := range f.components {
		for y := max(from, distance) * c.v; y < to*c.v; y++ {
			c.blocks[y], c.blocks[y-distance*c.v] = c.blocks[y-distance*c.v], nil
			clear(c.blocks[y])
		}
	}
}

// readRows paints a view from as much of the file as it needs, and returns how many of its rows could be had.
func (d *decoder) readRows(stop team.Stop, v *view, o Options) (int, error) {
	wanted := min(ints.CeilDiv(v.window.Max.Y+v.lag, v.band), d.bands())
	bands, err := wanted, error(nil)
	if d.process != progressive && len(d.scan.members) == len(d.components) {
		bands, err = d.stream(stop, v, wanted)
	} else if err = d.readScans(stop); err == nil {
		v.prepare(wanted)
		v.paint(stop, wanted)
	}
	if err != nil {
		return 0, err
	}
	rows := v.window.Dy()
	if bands < wanted {
		rows = max(bands*v.band-v.lag-v.window.Min.Y, 0)
		if d.ending == exhausted || o.Enough == nil || float32(rows)/float32(v.window.Dy()) < min(*o.Enough, 1) {
			return 0, damaged("it is cut short after %d of %d rows", rows, v.window.Dy())
		}
		return rows, nil
	}
	if d.finished || v.window.Max.Y < ints.CeilDiv(d.height, o.Ratio) {
		return rows, nil
	}
	switch err := d.readSegments(); {
	case d.scan != nil:
		return 0, damaged("a second scan follows one that holds the whole picture")
	case d.ending == exhausted:
		return 0, damaged("it is cut short before its final marker")
	default:
		return rows, err
	}
}

// check completes the options and returns the part of the shrunken picture to decode.
func (d *decoder) check(o *Options) (image.Rectangle, error) {
	n := len(d.components)
	if o.Ratio = max(o.Ratio, 1); o.Channels == 0 {
		o.Channels = min(n, 3)
	}
	whole := image.Rect(0, 0, ints.CeilDiv(d.width, o.Ratio), ints.CeilDiv(d.height, o.Ratio))
	window := whole
	if o.Crop != nil {
		window = *o.Crop
	}
	switch {
	case o.Ratio > 8 || 8%o.Ratio != 0:
		return window, status.Invalidf("ratio is %d, and must be 1, 2, 4 or 8", o.Ratio)
	case d.process == lossless || d.bits != 8:
		return window, status.Invalidf("a JPEG that is lossless or of 12 bits is not supported")
	case n == 2 || n > 4 || (o.Channels != 3 && (o.Channels != 1 || n == 4)):
		return window, status.Invalidf("a JPEG of %d channels cannot be decoded to %d", n, o.Channels)
	case int64(whole.Dx())*int64(whole.Dy())*int64(n) >= maxSamples:
		return window, status.Invalidf("a JPEG %d wide and %d high is too large", d.width, d.height)
	case window.Empty() || !window.In(whole):
		return window, status.Invalidf("the crop window %v is empty or outside the picture %v", window, whole)
	}
	_, err := dense.Admit(dense.Uint8, []int{window.Dy(), window.Dx(), o.Channels})
	return window, err
}
