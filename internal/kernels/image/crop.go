package image

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/raster"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("CropAndResize", op.Def{
		Shape: func(s *op.Infer) error {
			height, width := heightAndWidth(s, 3)
			s.Set(0, boxCount(s, 1), height, width, imageDims(s, 0)[3])
			return nil
		},
		Kernel: op.Always(cropAndResize), Saves: op.SavesInputs,
		Grad: func(g *op.Backward) {
			image, boxes, indices := g.Input(0), g.Input(1), g.Input(2)
			if g.Wants(0) && image.DType().IsFloat() {
				g.Set(0, g.OpWith("CropAndResizeGradImage", g.Only("T", "method"),
					g.Upstream(0), boxes, indices, g.ShapeOf(image)))
			}
			if g.Wants(1) {
				g.Set(1, g.Op("CropAndResizeGradBoxes", g.Upstream(0), image, boxes, indices))
			}
		},
	})
	op.Define("CropAndResizeGradImage", op.Def{
		Shape: func(s *op.Infer) error {
			image := sizeValue(s, 3, 4)
			if image[1] == 0 || image[2] == 0 {
				return status.Invalidf("image_size is %v, but images cannot be empty", image)
			}
			checkCropGradient(s, 1, image)
			s.Set(0, image...)
			return nil
		},
		Widen: op.Halves,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: cropGradImage[float32], dense.Float64: cropGradImage[float64],
		}),
	})
	op.Define("CropAndResizeGradBoxes", op.Def{
		Shape: func(s *op.Infer) error {
			s.Set(0, checkCropGradient(s, 2, imageDims(s, 1)), 4)
			return nil
		},
		Kernel: op.Always(cropGradBoxes),
	})
}

// boxCount checks input i, the boxes, and the next, their images' indices.
func boxCount(s *op.Infer, i int) int {
	boxes := s.WithRank(i, 2)
	s.Same("the coordinates given and needed for a box", boxes[1], 4)
	return s.Same("the numbers of boxes and of their indices", boxes[0], s.WithRank(i+1, 1)[0])
}

func checkCropGradient(s *op.Infer, boxes int, image []int) int {
	grads := imageDims(s, 0)
	s.Same("the channels of the gradient and the image", grads[3], image[3])
	return s.Same("the numbers of boxes and of their gradients", boxCount(s, boxes), grads[0])
}

// cropper maps the pixels of crops to points in the images that they are cut from.
type cropper struct {
	stop         team.Stop
	image, crops []int // shapes
	boxes        []float32
	indices      []int32
	nearest      bool
}

func newCropper(c *op.Call, boxes int, image, crops []int) *cropper {
	k := &cropper{
		c.Stop(), image, crops, dense.Data[float32](c.In[boxes]), dense.Data[int32](c.In[boxes+1]),
		c.Node.Str("method") == "nearest",
	}
	for i, v := range k.boxes {
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			op.Failf("box %d has the coordinate %v", i/4, v)
		}
	}
	for i, index := range k.indices {
		if index < 0 || int(index) >= image[0] {
			op.Fail(status.Errorf(status.OutOfRange, "box %d is in image %d of a batch of %d", i, index, image[0]))
		}
	}
	return k
}

// locate returns where pixel o of a box's crop lies along an axis (0 for the height), and whether that is inside.
func (k *cropper) locate(box, axis, o int) (between, bool) {
	from, to := k.boxes[4*box+axis], k.boxes[4*box+axis+2]
	last, n := float32(k.image[1+axis]-1), k.crops[1+axis]
	position := 0.5 * (from + to) * last
	if n > 1 {
		position = float32(from*last) + float32(float32(o)*((to-from)*last/float32(n-1)))
	}
	if inside := position >= 0 && position <= last; !inside {
		return between{}, false
	}
	if k.nearest {
		position = float32(round(position))
	}
	return locate(position, k.image[1+axis]), true
}

// sample is a pixel of a crop, and the four pixels of the image around it.
type sample struct {
	row, column int
	offset      int    // in the crops
	corners     [4]int // offsets in the images: top left, top right, bottom left, bottom right
	down, right float32
}

// each visits the pixels of a box's crop that lie inside its image.
func (k *cropper) each(box int, visit func(sample)) {
	height, width, channels := k.image[1], k.image[2], k.image[3]
	for row := range k.crops[1] {
		k.stop.Check()
		y, inside := k.locate(box, 0, row)
		top, bottom := (int(k.indices[box])*height+y.lo)*width, (int(k.indices[box])*height+y.hi)*width
		for column := 0; inside && column < k.crops[2]; column++ {
			if x, inside := k.locate(box, 1, column); inside {
				visit(sample{
					row, column, ((box*k.crops[1]+row)*k.crops[2] + column) * channels,
					[4]int{
						(top + x.lo) * channels, (top + x.hi) * channels, (bottom + x.lo) * channels,
						(bottom + x.hi) * channels,
					},
					y.fraction, x.fraction,
				})
			}
		}
	}
}

func cropAndResize(c *op.Call) error {
	out := c.Output(0)
	k := newCropper(c, 1, c.In[0].Shape(), out.Shape())
	y, width, channels := dense.Data[float32](out), out.Dim(2), out.Dim(3)
	outside, size, pitch := c.Node.Float("extrapolation_value"), width*channels, k.image[2]*channels
	var images source
	var x []float32
	if k.nearest {
		x = float32s(c, c.In[0])
	} else {
		images = newSource(c, c.In[0], func() []bool { return slices.Repeat([]bool{true}, k.image[1]) })
	}
	fill := func(dst []float32) {
		for i := range dst {
			dst[i] = outside
		}
	}
	c.For(out.Dim(0), team.Grain(2*size*out.Dim(1)), func(lo, hi int) {
		var columns raster.Columns
		var sources []int
		for box := lo; box < hi; box++ {
			columns.Reset(channels, width)
			sources = limit.Grow(sources[:0], width)
			end := 0 // of the columns that are inside the image, which are neighbours
			for o := range width {
				if at, inside := k.locate(box, 1, o); inside {
					columns.Add(at.lo, at.hi, at.fraction)
					sources, end = append(sources, at.lo), (o+1)*channels
				}
			}
			start, first := end-len(sources)*channels, int(k.indices[box])*k.image[1]
			for row := range out.Dim(1) {
				c.Check()
				dst := y[(box*out.Dim(1)+row)*size:][:size]
				switch at, inside := k.locate(box, 0, row); {
				case !inside:
					fill(dst)
					continue
				case k.nearest:
					pick(dst[start:end], x[(first+at.lo)*pitch:], sources, channels)
				default:
					images.interpolate(dst[start:end], (first+at.lo)*pitch, (first+at.hi)*pitch, &columns, at.fraction)
				}
				fill(dst[:start])
				fill(dst[end:])
			}
		}
	})
	return nil
}

func cropGradImage[T dense.Float](c *op.Call) error {
	out := c.ZeroOutput(0)
	k := newCropper(c, 1, out.Shape(), c.In[0].Shape())
	dy, dx := dense.Data[float32](c.In[0]), dense.Data[T](out)
	single, isSingle := any(dx).([]float32)
	for box := range k.indices {
		k.each(box, func(s sample) {
			pixel := dy[s.offset:][:k.image[3]]
			if isSingle && len(pixel) >= vectorChannels {
				up, left := 1-s.down, 1-s.right
				for i, weight := range [...]float32{up * left, up * s.right, s.down * left, s.down * s.right} {
					vec.Axpy(single[s.corners[i]:][:len(pixel)], pixel, weight)
				}
				return
			}
			for ch, v := range pixel {
				top, bottom := (1-s.down)*v, s.down*v
				dx[s.corners[0]+ch] += T((1 - s.right) * top)
				dx[s.corners[1]+ch] += T(s.right * top)
				dx[s.corners[2]+ch] += T((1 - s.right) * bottom)
				dx[s.corners[3]+ch] += T(s.right * bottom)
			}
		})
	}
	return nil
}

func cropGradBoxes(c *op.Call) error {
	k := newCropper(c, 2, c.In[1].Shape(), c.In[0].Shape())
	dy, x, dBoxes := dense.Data[float32](c.In[0]), float32s(c, c.In[1]), dense.Data[float32](c.ZeroOutput(0))
	for box := range k.indices {
		// share divides the slope at pixel o between the two edges of the box on that axis.
		share := func(axis, o int, slope float32) {
			far := float32(0.5)
			if n := k.crops[1+axis]; n > 1 {
				far = float32(o) / float32(n-1)
			}
			slope *= float32(k.image[1+axis] - 1)
			dBoxes[4*box+axis] += slope * (1 - far)
			dBoxes[4*box+axis+2] += slope * far
		}
		k.each(box, func(s sample) {
			var down, right float32
			for ch, v := range dy[s.offset:][:k.image[3]] {
				a, b, below, beside := x[s.corners[0]+ch], x[s.corners[1]+ch], x[s.corners[2]+ch], x[s.corners[3]+ch]
				down += v * raster.Lerp(below-a, beside-b, s.right)
				right += v * raster.Lerp(b-a, beside-below, s.down)
			}
			share(0, s.row, down)
			share(1, s.column, right)
		})
	}
	return nil
}
