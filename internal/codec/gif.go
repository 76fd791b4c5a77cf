package codec

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
	"image/gif"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/status"
)

// A code of LZW takes 12 bits once it stands for the most that it can, which is fewer than 4096 pixels.
const gifPixelsPerByte = 4096 * 8 / 12

// measureGIF returns the number of frames in a file and the size of the largest, and checks that each could be in the
// bytes that it has. The standard library allocates a frame on its header's word. Other damage is left for it to find.
func measureGIF(data []byte) (frames int, canvas image.Rectangle, err error) {
	skip := func(n int) { data = data[min(n, len(data)):] }
	palette := func(flags byte) int { return int(flags>>7) * 3 << (flags&7 + 1) }
	skipBlocks := func() (size int) {
		for len(data) > 0 && data[0] != 0 {
			size += min(int(data[0]), len(data))
			skip(1 + int(data[0]))
		}
		skip(1)
		return size
	}
	const screenSize, descriptorSize = 13, 10
	const textExtension, applicationExtension = 0x01, 0xff
	for skip(screenSize + palette(data[10])); len(data) >= descriptorSize && err == nil; {
		switch data[0] {
		case '!':
			switch data[1] { // these two start with a block that the library reads in its own way
			case textExtension:
				skip(13)
			case applicationExtension:
				skip(1 + int(data[2]))
			}
			skip(2)
			skipBlocks()
		case ',':
			width, height := int(binary.LittleEndian.Uint16(data[5:])), int(binary.LittleEndian.Uint16(data[7:]))
			frames, canvas = frames+1, canvas.Union(image.Rect(0, 0, width, height))
			skip(descriptorSize + palette(data[9]) + 1)
			err = checkSize(GIF, width, height, skipBlocks(), gifPixelsPerByte)
		default:
			data = nil
		}
	}
	return frames, canvas, err
}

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
	count, canvas, err := measureGIF(data)
	if err != nil {
		return dense.Tensor{}, err
	}
	// Every frame is decoded, to a byte for each pixel, even if only the first is wanted.
	if _, err := dense.Admit(dense.Uint8, []int{count, canvas.Dy(), canvas.Dx()}); err != nil {
		return dense.Tensor{}, err
	}
	animation, err := gif.DecodeAll(bytes.NewReader(data))
	if err != nil {
		return dense.Tensor{}, damaged(GIF, err)
	}
	frames := animation.Image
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
