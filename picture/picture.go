// Package picture converts between pictures and tensors.
//
// Without options a tensor is uint8 [height, width, 3], with red, green and blue from 0 to 255 and the top row first,
// as tf.io.decode_image gives it. Nothing is scaled unless [Range] asks, since a model does not record what it expects.
//
//	x, err := picture.Decode(file, picture.Resize(224, 224), picture.Range(-1, 1), picture.Batch())
package picture

import (
	"context"
	"image"
	"image/color"
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/image/pixels"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Option changes the form of the tensor.
type Option func(*form)

type form struct {
	channels int
	size     []int     // height and width, if the picture is resized
	levels   []float32 // black and white, if the tensor is of floats
	batch    bool
}

// Gray gives one channel of brightness.
func Gray() Option { return func(f *form) { f.channels = 1 } }

// Alpha gives a fourth channel of opacity, which the colours are not multiplied by. Otherwise opacity is dropped.
func Alpha() Option { return func(f *form) { f.channels = 4 } }

// Resize stretches the picture as tf.image.resize does by default: bilinearly, without smoothing it first.
func Resize(height, width int) Option { return func(f *form) { f.size = []int{height, width} } }

// Range makes the tensor float32, with these values for the levels 0 and 255. For [ToImage] it says what they are.
func Range(black, white float32) Option { return func(f *form) { f.levels = []float32{black, white} } }

// Batch adds a first axis of size 1.
func Batch() Option { return func(f *form) { f.batch = true } }

func formOf(options []Option) (form, error) {
	f := form{channels: 3}
	err := status.Apply(&f, options)
	return f, err
}

// Decode returns the pixels of a JPEG, PNG or BMP file, or of the first frame of a GIF, as TensorFlow decodes them.
// Prefer it to image/jpeg and [FromImage], whose colours differ from those that models are trained on at sharp edges.
func Decode(file []byte, options ...Option) (*runnel.Tensor, error) {
	f, err := formOf(options)
	if err != nil {
		return nil, err
	}
	decoded, err := pixels.Decode(file, f.channels)
	if err != nil {
		return nil, err
	}
	return f.tensor(decoded)
}

// FromImage returns the pixels of m, cut to 8 bits.
func FromImage(m image.Image, options ...Option) (*runnel.Tensor, error) {
	if m == nil {
		return nil, status.Invalidf("the image is nil")
	}
	f, err := formOf(options)
	if err != nil {
		return nil, err
	}
	bounds := m.Bounds().Canon()
	shape := []int{bounds.Dy(), bounds.Dx(), f.channels}
	if _, err := dense.Admit(dense.Uint8, shape); err != nil {
		return nil, err
	}
	levels := dense.New(dense.Uint8, shape...)
	rest := dense.Data[uint8](levels)
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		for x := bounds.Min.X; x < bounds.Max.X; x++ {
			c := straight(m.At(x, y))
			if f.channels == 1 {
				c.R = color.GrayModel.Convert(color.RGBA{c.R, c.G, c.B, 0xff}).(color.Gray).Y
			}
			rest = rest[copy(rest, []uint8{c.R, c.G, c.B, c.A}[:f.channels]):]
		}
	}
	return f.tensor(levels)
}

// straight returns c with its colours not multiplied by its opacity.
func straight(c color.Color) color.NRGBA {
	if deep, ok := c.(color.NRGBA64); ok { // the general conversion would multiply and divide, and lose precision
		return color.NRGBA{uint8(deep.R >> 8), uint8(deep.G >> 8), uint8(deep.B >> 8), uint8(deep.A >> 8)}
	}
	return color.NRGBAModel.Convert(c).(color.NRGBA)
}

// tensor gives uint8 pixels [height, width, channels] the form f.
func (f form) tensor(t dense.Tensor) (_ *runnel.Tensor, err error) {
	defer status.Catch(&err) // the pixels in their new form may be past the limits
	if f.size != nil {
		if t, err = pixels.Resize(t, f.size[0], f.size[1]); err != nil {
			return nil, err
		}
	}
	if f.levels != nil {
		t = pixels.Scale(t, float64(f.levels[0]), float64(f.levels[1]))
	} else if f.size != nil {
		t = pixels.Levels(t, 0, 255)
	}
	if f.batch {
		t = t.Reshape(slices.Concat([]int{1}, t.Shape()))
	}
	return (*runnel.Tensor)(tensor.Wrap(t)), nil
}

// ToImage waits for a tensor [height, width], [height, width, channels] or [1, height, width, channels], and returns an
// *image.Gray for 1 channel and an *image.NRGBA for 3 or 4. Values go from 0 to 255 whatever the dtype, unless [Range]
// says otherwise, and are rounded and clamped. Other options do not apply.
func ToImage(t *runnel.Tensor, options ...Option) (image.Image, error) {
	values, err := (*tensor.Handle)(t).Host(context.Background())
	if err != nil {
		return nil, err
	}
	f, err := formOf(options)
	if err != nil {
		return nil, err
	}
	dims, levels := values.Shape(), append(f.levels, 0, 255)
	if len(dims) == 4 && dims[0] == 1 {
		dims = dims[1:]
	} else if len(dims) == 2 {
		dims = []int{dims[0], dims[1], 1}
	}
	if len(dims) != 3 || !slices.Contains([]int{1, 3, 4}, dims[2]) || !t.DType().IsFloat() && !t.DType().IsInteger() {
		return nil, status.Invalidf("a %s is not one picture of numbers with 1, 3 or 4 channels", values.Type())
	}
	if levels[0] == levels[1] {
		return nil, status.Invalidf("black and white are both %v", levels[0])
	}
	pix, bounds := dense.Data[uint8](pixels.Levels(values, levels[0], levels[1])), image.Rect(0, 0, dims[1], dims[0])
	if dims[2] == 1 {
		return &image.Gray{Pix: slices.Clone(pix), Stride: dims[1], Rect: bounds}, nil
	}
	m := image.NewNRGBA(bounds)
	for i := range dims[0] * dims[1] {
		m.Pix[4*i+3] = 0xff
		copy(m.Pix[4*i:], pix[i*dims[2]:][:dims[2]])
	}
	return m, nil
}
