package inputs

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/format/codec"
	"github.com/runnel-ml/runnel/internal/format/codec/jpeg"
	_ "github.com/runnel-ml/runnel/internal/kernels/image" // for ResizeBilinear
	"github.com/runnel-ml/runnel/internal/op"
)

// decodePicture returns the pixels that tf.io.decode_image and tf.image.resize would give, in the layout that spec asks
// for. For a string it returns the file itself.
func decodePicture(data []byte, spec Spec, opts Options) (dense.Tensor, error) {
	if spec.DType == dense.String {
		return dense.Scalar(string(data)), nil
	}
	l, err := findLayout(spec.Shape)
	if err != nil {
		return dense.Tensor{}, err
	}
	pixels, err := decodePixels(data, orElse(l.channels, 0))
	if err != nil {
		return pixels, fmt.Errorf("it is a damaged or unsupported picture: %w", err)
	}
	height, width := orElse(l.height, pixels.Dim(0)), orElse(l.width, pixels.Dim(1))
	if height != pixels.Dim(0) || width != pixels.Dim(1) {
		if !opts.Resize {
			return pixels, status.Invalidf("it is %d wide and %d high, not %d and %d: scale it with --resize",
				pixels.Dim(1), pixels.Dim(0), width, height)
		}
		if pixels, err = resize(pixels, height, width); err != nil {
			return pixels, err
		}
	}
	pixels = pixels.As(dense.Float32)
	values := dense.Data[float32](pixels)
	for i, level := range values {
		if opts.Pixels != nil {
			values[i] = float32(opts.Pixels[0] + (opts.Pixels[1]-opts.Pixels[0])*float64(level)/255)
		} else if !spec.DType.IsFloat() {
			values[i] = float32(math.Round(float64(level)))
		}
	}
	return l.arrange(pixels), nil
}

func orElse(size, fallback int) int {
	if size == op.Unknown {
		return fallback
	}
	return size
}

// decodePixels returns uint8 [height, width, channels]. Zero channels means grey or RGB, as the file has it.
func decodePixels(data []byte, channels int) (dense.Tensor, error) {
	if format, _ := codec.Detect(data); format == codec.JPEG {
		return jpeg.Decode(team.Never, data, jpeg.Options{Channels: channels})
	}
	pixels, err := codec.DecodePNG(team.Never, data, channels, dense.Uint8)
	if hasAlpha := err == nil && pixels.Dim(2)%2 == 0; hasAlpha && channels == 0 {
		return codec.DecodePNG(team.Never, data, pixels.Dim(2)-1, dense.Uint8)
	}
	return pixels, err
}

func resize(pixels dense.Tensor, height, width int) (dense.Tensor, error) {
	n := op.Must(op.Bind("ResizeBilinear", op.Attrs{"half_pixel_centers": true}, []dense.DType{dense.Uint8, dense.Int32}))
	batch, size := pixels.Reshape(slices.Concat([]int{1}, pixels.Shape())), dense.OfInts(dense.Int32, []int{height, width})
	c := op.Call{Node: n, Env: op.NewEnv(context.Background()), In: []dense.Tensor{batch, size}, Out: []dense.Tensor{{}}}
	if err := c.Run(op.Must(n.Kernel())); err != nil {
		return dense.Tensor{}, err
	}
	return c.Out[0].Row(0), nil
}

// layout is how a model takes one picture. Its sizes may be op.Unknown.
type layout struct {
	height, width, channels int
	channelsFirst, flat     bool // flat is for one channel with no axis of its own
}

// findLayout reads a shape, less any batch, as [height, width, channels], [channels, height, width] or [height, width].
func findLayout(shape op.Shape) (layout, error) {
	isChannels := func(size int) bool { return size == 1 || size == 3 || size == 4 }
	d := shape.Dims
	if len(d) == 4 {
		d = d[1:]
	}
	switch {
	case !shape.Ranked:
		return layout{height: op.Unknown, width: op.Unknown, channels: op.Unknown}, nil
	case len(d) == 3 && (isChannels(d[2]) || d[2] == op.Unknown && !isChannels(d[0])):
		return layout{height: d[0], width: d[1], channels: d[2]}, nil
	case shape.Rank() == 3 && d[0] <= 1:
		return layout{height: d[1], width: d[2], channels: 1, flat: true}, nil
	case len(d) == 3 && isChannels(d[0]):
		return layout{height: d[1], width: d[2], channels: d[0], channelsFirst: true}, nil
	case len(d) == 2 && (d[0] > 1 || d[1] == op.Unknown):
		return layout{height: d[0], width: d[1], channels: 1, flat: true}, nil
	}
	return layout{}, status.Invalidf("it is a picture, but that shape has no height, width and 1, 3 or 4 channels")
}

// arrange lays out float32 pixels [height, width, channels] as l says.
func (l layout) arrange(pixels dense.Tensor) dense.Tensor {
	if l.flat {
		return pixels.Reshape(pixels.Shape()[:2])
	}
	if !l.channelsFirst {
		return pixels
	}
	planes, area := dense.New(dense.Float32, l.channels, pixels.Dim(0), pixels.Dim(1)), pixels.Dim(0)*pixels.Dim(1)
	for i, v := range dense.Data[float32](pixels) {
		dense.Data[float32](planes)[i%l.channels*area+i/l.channels] = v
	}
	return planes
}
