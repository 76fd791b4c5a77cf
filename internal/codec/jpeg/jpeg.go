// Package jpeg decodes JPEG files to the pixels that libjpeg, and so TensorFlow, gives.
//
// The standard leaves the inverse DCT and the enlarging of chroma to the decoder, and the choices of image/jpeg move
// pixels by dozens of levels at coloured edges, which is enough to change a model's answer. This decoder makes
// libjpeg's choices. It reads 8-bit Huffman-coded files, sequential or progressive, in grey, colour or CMYK.
package jpeg

import (
	"image"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/status"
)

// Options are the choices of a decoding. The zero value gives TensorFlow's defaults.
type Options struct {
	Channels int              // 1 or 3, or 0 for what the file has
	Ratio    int              // 2, 4 or 8 shrinks the picture by that factor
	Accurate bool             // use the slower and more exact inverse DCT
	Blocky   bool             // repeat chroma samples instead of interpolating them
	Crop     *image.Rectangle // the part to return, after shrinking

	// A file that is cut short is an error, unless Recover makes what is missing grey, or no more than the fraction
	// MayLack of the rows is missing, which are then black.
	Recover bool
	MayLack float64
}

// maxSamples is TensorFlow's bound on the size of a picture.
const maxSamples = 1 << 29

func damaged(format string, args ...any) error {
	return status.Invalidf("invalid JPEG: "+format, args...)
}

// Shape returns the height, width and channels that a file declares.
func Shape(data []byte) ([]int, error) {
	d := &decoder{data: data}
	if err := d.readHeader(); err != nil {
		return nil, err
	}
	return []int{d.height, d.width, len(d.components)}, nil
}

// Decode returns a picture as uint8 [height, width, channels].
func Decode(data []byte, o Options) (dense.Tensor, error) {
	d := &decoder{data: data}
	if err := d.readHeader(); err != nil {
		return dense.Tensor{}, err
	}
	window, err := d.check(&o)
	if err != nil {
		return dense.Tensor{}, err
	}
	if err := d.readScans(); err != nil {
		return dense.Tensor{}, err
	}
	rows := window.Dy()
	if d.wholeRows < d.height && !o.Recover {
		rows = max(0, min(rows, d.wholeRows/o.Ratio-window.Min.Y))
		if float64(window.Dy()-rows) > o.MayLack*float64(window.Dy()) {
			return dense.Tensor{}, damaged("the file ends after %d of %d rows", d.wholeRows, d.height)
		}
	}
	out := dense.New(dense.Uint8, window.Dy(), window.Dx(), o.Channels)
	window.Max.Y = window.Min.Y + rows
	d.render(out.Bytes(), window, o)
	return out, nil
}

// check completes the options and returns the part of the shrunken picture to decode.
func (d *decoder) check(o *Options) (image.Rectangle, error) {
	if o.Ratio = max(o.Ratio, 1); o.Channels == 0 {
		o.Channels = min(len(d.components), 3)
	}
	whole, blocks := image.Rect(0, 0, ceilDiv(d.width, o.Ratio), ceilDiv(d.height, o.Ratio)), 0
	for _, c := range d.components {
		blocks += c.columns * c.rows
	}
	switch {
	case o.Ratio > 8 || 8%o.Ratio != 0:
		return whole, status.Invalidf("ratio is %d, and must be 1, 2, 4 or 8", o.Ratio)
	case o.Channels != 3 && (o.Channels != 1 || len(d.components) == 4):
		return whole, status.Invalidf("a JPEG of %d channels cannot be decoded to %d", len(d.components), o.Channels)
	case int64(d.width)*int64(d.height)*int64(len(d.components)) >= maxSamples:
		return whole, status.Invalidf("a JPEG %d wide and %d high is too large", d.width, d.height)
	case blocks > 8*len(d.data) && !o.Recover && o.MayLack == 0: // Each block takes a bit at least.
		return whole, damaged("%d bytes cannot hold a picture %d wide and %d high", len(d.data), d.width, d.height)
	case o.Crop == nil:
		return whole, nil
	case o.Crop.Empty() || !o.Crop.In(whole):
		return whole, status.Invalidf("the crop window %v is empty or outside the picture %v", *o.Crop, whole)
	}
	return *o.Crop, nil
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }
