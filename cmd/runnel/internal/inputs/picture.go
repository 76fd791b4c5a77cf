package inputs

import (
	"fmt"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/image/pixels"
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
	t, err := pixels.Decode(data, orElse(l.channels, 0))
	if err != nil {
		return t, fmt.Errorf("it is a damaged or unsupported picture: %w", err)
	}
	height, width := orElse(l.height, t.Dim(0)), orElse(l.width, t.Dim(1))
	if height != t.Dim(0) || width != t.Dim(1) {
		if !opts.Resize {
			return t, status.Invalidf("it is %d wide and %d high, not %d and %d: scale it with --resize",
				t.Dim(1), t.Dim(0), width, height)
		}
		if t, err = pixels.Resize(t, height, width); err != nil {
			return t, err
		}
	}
	switch {
	case opts.Pixels != nil:
		t = pixels.Scale(t, opts.Pixels[0], opts.Pixels[1])
	case !spec.DType.IsFloat():
		t = pixels.Levels(t, 0, 255)
	}
	return l.arrange(t.As(dense.Float32)), nil
}

func orElse(size, fallback int) int {
	if size == op.Unknown {
		return fallback
	}
	return size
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
func (l layout) arrange(t dense.Tensor) dense.Tensor {
	if l.flat {
		return t.Reshape(t.Shape()[:2])
	}
	if !l.channelsFirst {
		return t
	}
	planes, area := dense.New(dense.Float32, l.channels, t.Dim(0), t.Dim(1)), t.Dim(0)*t.Dim(1)
	for i, v := range dense.Data[float32](t) {
		dense.Data[float32](planes)[i%l.channels*area+i/l.channels] = v
	}
	return planes
}
