package inputs

import (
	"bytes"
	"image"
	"image/color"
	_ "image/jpeg" // registers its decoder
	_ "image/png"  // registers its decoder
	"slices"

	"golang.org/x/image/draw"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/status"
)

// maxPixels keeps a small file from claiming all memory.
const maxPixels = 1 << 27

// decodePicture returns a picture's pixels in the layout that spec asks for, or the file itself for a string.
func decodePicture(data []byte, spec Spec, opts Options) (dense.Tensor, error) {
	if spec.DType == dense.String {
		return dense.Scalar(string(data)), nil
	}
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err == nil && config.Height > maxPixels/max(config.Width, 1) {
		return dense.Tensor{}, status.Invalidf("a picture of %dx%d is too large", config.Width, config.Height)
	}
	var picture image.Image
	if err == nil {
		picture, _, err = image.Decode(bytes.NewReader(data))
	}
	if err != nil {
		return dense.Tensor{}, status.Invalidf("it is a damaged or unsupported %s picture: %w", format, err)
	}
	l, err := findLayout(spec.Shape, channelsOf(picture))
	if err != nil {
		return dense.Tensor{}, err
	}
	pixels := straighten(picture, l.channels == 4)
	size := pixels.Rect.Size()
	want := image.Pt(orElse(l.width, size.X), orElse(l.height, size.Y))
	if want != size {
		if !opts.Resize || want.Y > maxPixels/max(want.X, 1) {
			return dense.Tensor{}, status.Invalidf("it is %d wide and %d high, not %d and %d: scale it with --resize",
				size.X, size.Y, want.X, want.Y)
		}
		scaled := image.NewNRGBA(image.Rectangle{Max: want})
		draw.BiLinear.Scale(scaled, scaled.Rect, pixels, pixels.Rect, draw.Src, nil)
		pixels = scaled
	}
	return l.tensor(pixels, opts.Pixels), nil
}

func orElse(size, fallback int) int {
	if size == op.Unknown {
		return fallback
	}
	return size
}

func channelsOf(picture image.Image) int {
	if m := picture.ColorModel(); m == color.GrayModel || m == color.Gray16Model {
		return 1
	}
	return 3
}

// straighten returns 8-bit colours that are not multiplied by alpha. Unless alpha is kept it is simply dropped, as
// TensorFlow and Pillow do.
func straighten(picture image.Image, keepAlpha bool) *image.NRGBA {
	bounds := picture.Bounds()
	result := image.NewNRGBA(image.Rectangle{Max: bounds.Size()})
	for y := range bounds.Dy() {
		for x := range bounds.Dx() {
			var c color.NRGBA
			if deep, ok := picture.(*image.NRGBA64); ok { // the general conversion would multiply by alpha and back
				d := deep.NRGBA64At(bounds.Min.X+x, bounds.Min.Y+y)
				c = color.NRGBA{uint8(d.R >> 8), uint8(d.G >> 8), uint8(d.B >> 8), uint8(d.A >> 8)}
			} else {
				c = color.NRGBAModel.Convert(picture.At(bounds.Min.X+x, bounds.Min.Y+y)).(color.NRGBA)
			}
			if !keepAlpha {
				c.A = 0xff
			}
			result.SetNRGBA(x, y, c)
		}
	}
	return result
}

// layout is how a model takes one picture. Its height and width may be op.Unknown.
type layout struct {
	height, width, channels int
	channelsFirst, flat     bool // flat is for one channel with no axis of its own
}

// findLayout reads a shape as [height, width, channels], [channels, height, width] or [height, width], after any batch.
func findLayout(shape op.Shape, natural int) (layout, error) {
	isChannels := func(size int) bool { return slices.Contains([]int{1, 3, 4}, size) }
	d := shape.Dims
	if len(d) == 4 {
		d = d[1:]
	}
	switch {
	case !shape.Ranked:
		return layout{height: op.Unknown, width: op.Unknown, channels: natural}, nil
	case len(d) == 3 && (isChannels(d[2]) || d[2] == op.Unknown && !isChannels(d[0])):
		return layout{height: d[0], width: d[1], channels: orElse(d[2], natural)}, nil
	case shape.Rank() == 3 && d[0] <= 1:
		return layout{height: d[1], width: d[2], channels: 1, flat: true}, nil
	case len(d) == 3 && isChannels(d[0]):
		return layout{height: d[1], width: d[2], channels: d[0], channelsFirst: true}, nil
	case len(d) == 2 && (d[0] > 1 || d[1] == op.Unknown):
		return layout{height: d[0], width: d[1], channels: 1, flat: true}, nil
	}
	return layout{}, status.Invalidf("it is a picture, but that shape has no height, width and 1, 3 or 4 channels")
}

// tensor returns the pixels as floats, from 0 to 255 or in the given range.
func (l layout) tensor(pixels *image.NRGBA, valueRange []float64) dense.Tensor {
	height, width := pixels.Rect.Dy(), pixels.Rect.Dx()
	shape, pixelStride, channelStride := []int{height, width, l.channels}, l.channels, 1
	if l.flat {
		shape = shape[:2]
	} else if l.channelsFirst {
		shape, pixelStride, channelStride = []int{l.channels, height, width}, 1, height*width
	}
	var levels [256]float32
	for i := range levels {
		if levels[i] = float32(i); valueRange != nil {
			levels[i] = float32(valueRange[0] + (valueRange[1]-valueRange[0])*float64(i)/255)
		}
	}
	values := make([]float32, height*width*l.channels)
	for i := range height * width {
		p := pixels.Pix[4*i : 4*i+4]
		if l.channels == 1 {
			p[0] = color.GrayModel.Convert(color.RGBA{p[0], p[1], p[2], 0xff}).(color.Gray).Y
		}
		for c, level := range p[:l.channels] {
			values[i*pixelStride+c*channelStride] = levels[level]
		}
	}
	return dense.Of(values, shape...)
}
