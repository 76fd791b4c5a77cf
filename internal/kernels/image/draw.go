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
			Widen: op.Halves, Kernel: op.Always(drawBoxes), Grad: op.NoGradient, Saves: op.SavesNothing,
		})
	}
}

// boxColors is TensorFlow's cycle of RGBA colours.
var boxColors = []float32{
	1, 1, 0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 0, 1, 0, 1, 0.5, 0, 0.5, 1,
	0.5, 0.5, 0, 1, 0.5, 0, 0, 1, 0, 0, 0.5, 1, 0, 1, 1, 1, 1, 0, 1, 1,
}

func drawBoxes(c *op.Call) error {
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
	height, width, channels, perImage := out.Dim(1), out.Dim(2), out.Dim(3), c.In[1].Dim(1)
	pixel := func(v float32, n int) int { return max(-1, min(dense.Truncate[int](v*float32(n-1)), n)) }
	for i := 0; out.Len() > 0 && i < c.In[1].Len()/4; i++ {
		box, canvas := dense.Data[float32](c.In[1])[4*i:], dense.Data[float32](out.Row(i/perImage))
		color := colors[i%perImage*stride%len(colors):][:channels]
		top, left := pixel(box[0], height), pixel(box[1], width)
		bottom, right := pixel(box[2], height), pixel(box[3], width)
		if c.Check(); top > bottom || left > right {
			continue
		}
		for _, side := range [][4]int{ // the rows and the columns that it runs between
			{top, top, left, right}, {bottom, bottom, left, right}, {top, bottom, left, left}, {top, bottom, right, right},
		} {
			for y := max(side[0], 0); y <= min(side[1], height-1); y++ {
				for x := max(side[2], 0); x <= min(side[3], width-1); x++ {
					for ch, v := range color {
						canvas[(y*width+x)*channels+ch] = v
					}
				}
			}
		}
	}
	return nil
}
