package image

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, name := range []string{"DrawBoundingBoxes", "DrawBoundingBoxesV2"} {
		op.Define(name, op.Def{
			Shape: func(s *op.Infer) error {
				images, boxes := s.WithRank(0, 4), s.WithRank(1, 3)
				s.Same("the batch sizes of images and boxes", images[0], boxes[0])
				s.Same("the coordinates given and needed for a box", boxes[2], 4)
				if depth := images[3]; depth == 0 || depth == 2 || depth > 4 {
					return status.Invalidf("images must have 1, 3 or 4 channels, but have shape %s", s.Input(0))
				}
				if s.NumInputs() == 3 {
					if width := s.WithRank(2, 2)[1]; width != op.Unknown && width < images[3] {
						return status.Invalidf("colors of shape %s cannot paint images of shape %s", s.Input(2),
							s.Input(0))
					}
				}
				s.Set(0, images...)
				return nil
			},
			Kernel: op.ByType("T", op.Kernels{dense.Float32: drawBoxes[uint32], dense.Float16: drawBoxes[uint16]}),
			Grad:   op.NoGradient, Saves: op.SavesNothing,
		})
	}
}

// boxColors is TensorFlow's cycle of RGBA colours.
var boxColors = []float32{
	1, 1, 0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 0, 1, 0, 1, 0.5, 0, 0.5, 1,
	0.5, 0.5, 0, 1, 0.5, 0, 0, 1, 0, 0, 0.5, 1, 0, 1, 1, 1, 1, 0, 1, 1,
}

// drawBoxes moves the channels of a pixel as their bits, of type T.
func drawBoxes[T uint16 | uint32](c *op.Call) error {
	out, forwarded := c.Forward(0, 0)
	if !forwarded {
		out = c.OutputLike(0, c.In[0])
		c.For(out.Len(), team.Grain(1), func(lo, hi int) { dense.Copy(out, lo, c.In[0], lo, hi-lo) })
	}
	colors, stride := boxColors, 4
	if len(c.In) == 3 && c.In[2].Len() > 0 {
		colors, stride = dense.Data[float32](c.In[2]), c.In[2].Dim(1)
	} else if out.Dim(3) == 1 {
		colors, stride = []float32{1}, 1
	}
	palette := dense.Data[T](c.Convert(dense.Of(colors), out.DType()))
	height, width, channels, perImage := out.Dim(1), out.Dim(2), out.Dim(3), c.In[1].Dim(1)
	pixel := func(v float32, n int) int { return max(-1, min(dense.Truncate[int](v*float32(n-1)), n)) }
	for i := 0; out.Len() > 0 && i < c.In[1].Len()/4; i++ {
		box, canvas := dense.Data[float32](c.In[1])[4*i:], dense.Data[T](out)[i/perImage*height*width*channels:]
		color := palette[i%perImage*stride%len(colors):][:channels]
		top, left := pixel(box[0], height), pixel(box[1], width)
		bottom, right := pixel(box[2], height), pixel(box[3], width)
		if c.Check(); top > bottom || left > right {
			continue
		}
		x, y := max(left, 0), max(top, 0)
		for _, row := range [...]int{top, bottom} {
			if row >= 0 && row < height {
				drawLine(canvas, color, (row*width+x)*channels, channels, min(right+1, width)-x)
			}
		}
		for _, column := range [...]int{left, right} {
			if column >= 0 && column < width {
				drawLine(canvas, color, (y*width+column)*channels, width*channels, min(bottom+1, height)-y)
			}
		}
	}
	return nil
}

// drawLine paints n pixels that are step elements apart.
func drawLine[T any](canvas, color []T, start, step, n int) {
	for channel, v := range color {
		for at, end := start+channel, start+n*step; at < end; at += step {
			canvas[at] = v
		}
	}
}
