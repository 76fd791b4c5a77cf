package codec

import (
	"bytes"
	"image"
	"image/color"
	"image/gif"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/status"
)

// DecodeGIF returns the frames of an animation, or only the first, as uint8 [frames, height, width, 3]. As in
// TensorFlow, the canvas has the size of the largest frame, starts black, and is never cleared.
func DecodeGIF(data []byte, allFrames bool) (dense.Tensor, error) {
	config, err := gif.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return dense.Tensor{}, damaged(GIF, err)
	}
	// Frames lie within this size, but need not fill it, so the length of the file sets no bound.
	if err := checkSize(GIF, config.Width, config.Height, len(data), maxPixels); err != nil {
		return dense.Tensor{}, err
	}
	animation, err := gif.DecodeAll(bytes.NewReader(data))
	if err != nil {
		return dense.Tensor{}, damaged(GIF, err)
	}
	frames, canvas := animation.Image, image.Rectangle{}
	for _, frame := range frames {
		canvas = canvas.Union(image.Rectangle{Max: frame.Rect.Size()})
	}
	if !allFrames {
		frames = frames[:1]
	}
	if size := canvas.Dx() * canvas.Dy(); size == 0 || len(frames) >= maxPixels/size {
		return dense.Tensor{}, status.Invalidf("a GIF of %d frames %d wide and %d high is empty or too large",
			len(frames), canvas.Dx(), canvas.Dy())
	}
	out := dense.New(dense.Uint8, len(frames), canvas.Dy(), canvas.Dx(), 3)
	for i, frame := range frames {
		pixels, area := out.Row(i).Bytes(), frame.Rect.Intersect(canvas)
		if i > 0 {
			copy(pixels, out.Row(i-1).Bytes())
		}
		for y := area.Min.Y; y < area.Max.Y; y++ {
			for x := area.Min.X; x < area.Max.X; x++ {
				if c, _ := frame.Palette[frame.ColorIndexAt(x, y)].(color.RGBA); c.A != 0 {
					copy(pixels[3*(y*canvas.Dx()+x):], []byte{c.R, c.G, c.B})
				}
			}
		}
	}
	return out, nil
}
