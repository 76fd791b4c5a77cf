package image

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/raster"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("ResizeBilinear", op.Def{
		Shape: resizeShape, Kernel: withGrid(resizeBilinear), Saves: op.SavesInputs,
		Grad: func(g *op.Backward) { resizeGradient(g, "ResizeBilinearGrad", g.Input(0)) },
	})
	op.Define("ResizeBicubic", op.Def{
		Shape: resizeShape, Saves: op.SavesInputs,
		Kernel: withGrid(func(c *op.Call, g grid) error { return resample(c, g.bicubic) }),
		Grad: func(g *op.Backward) {
			if !g.Type("T").IsHalf() {
				resizeGradient(g, "ResizeBicubicGrad", g.Input(0))
			}
		},
	})
	op.Define("ResizeNearestNeighbor", op.Def{
		Shape: resizeShape, Kernel: withGrid(resizeNearest), Saves: op.SavesNothing,
		Grad: func(g *op.Backward) { resizeGradient(g, "ResizeNearestNeighborGrad", imageSize(g, g.Input(0))) },
	})
	op.Define("ResizeArea", op.Def{Shape: resizeShape, Kernel: withGrid(resizeArea)})

	op.Define("ResizeBilinearGrad", op.Def{
		Shape: resizeGradShape, Widen: op.Halves, Grad: op.NoGradient, Saves: op.SavesNothing,
		Kernel: withGrid(func(c *op.Call, g grid) error { return resampleGradient(c, g.bilinear) }),
	})
	op.Define("ResizeBicubicGrad", op.Def{
		Shape:  resizeGradShape,
		Kernel: withGrid(func(c *op.Call, g grid) error { return resampleGradient(c, g.bicubic) }),
	})
	op.Define("ResizeNearestNeighborGrad", op.Def{
		Shape: resizeShape, Widen: op.Halves | op.NarrowInts,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: nearestGrad[float32], dense.Float64: nearestGrad[float64], dense.Int32: nearestGrad[int32],
		}),
	})
}

func resizeGradient(g *op.Backward, name string, original op.Value) {
	if g.Type("T").IsFloat() {
		g.Set(0, g.OpWith(name, g.Only("align_corners", "half_pixel_centers"), g.Upstream(0), original))
	}
}

// imageSize returns the height and width of a batch of images.
func imageSize(g *op.Backward, images op.Value) op.Value {
	if s := images.Shape(); s.Ranked && op.Dims(s.Dims[1:3]...).Known() {
		return g.Int32s(s.Dims[1:3]...)
	}
	return g.Op("Slice", g.ShapeOf(images), g.Int32s(1), g.Int32s(2))
}

// imageDims returns the dimensions of input i, a batch of images that have pixels and channels.
func imageDims(s *op.Infer, i int) []int {
	dims := s.WithRank(i, 4)
	if dims[1] == 0 || dims[2] == 0 || dims[3] == 0 {
		op.Failf("%s has shape %s, but images cannot be empty", s.InputName(i), s.Input(i))
	}
	return dims
}

// sizeValue returns the n positive sizes that the vector input i holds.
func sizeValue(s *op.Infer, i, n int) []int {
	if !op.CompatibleDims(s.WithRank(i, 1)[0], n) {
		op.Failf("%s must hold %d sizes, but has shape %s", s.InputName(i), n, s.Input(i))
	}
	if !s.Input(i).Known() {
		return op.UnknownDims(n)
	}
	return s.ShapeValue(i)
}

// heightAndWidth returns the two positive sizes that input i holds.
func heightAndWidth(s *op.Infer, i int) (height, width int) {
	size := sizeValue(s, i, 2)
	if size[0] == 0 || size[1] == 0 {
		op.Failf("%s is %v, but must be positive", s.InputName(i), size)
	}
	return size[0], size[1]
}

func resizeShape(s *op.Infer) error {
	dims := imageDims(s, 0)
	height, width := heightAndWidth(s, 1)
	s.Set(0, dims[0], height, width, dims[3])
	return nil
}

func resizeGradShape(s *op.Infer) error {
	grads, image := imageDims(s, 0), imageDims(s, 1)
	s.Set(0, grads[0], image[1], image[2], grads[3])
	return nil
}

// grid says where the pixels of a resized image lie in the original.
type grid struct{ alignCorners, halfPixel bool }

func gridOf(n *op.Node) (grid, error) {
	g := grid{n.Bool("align_corners"), n.Bool("half_pixel_centers")}
	if g.alignCorners && g.halfPixel {
		return g, status.Invalidf("align_corners and half_pixel_centers cannot both be set")
	}
	return g, nil
}

func withGrid(kernel func(*op.Call, grid) error) func(*op.Node) (op.Kernel, error) {
	return func(n *op.Node) (op.Kernel, error) {
		g, err := gridOf(n)
		return func(c *op.Call) error { return kernel(c, g) }, err
	}
}

// step returns the distance between two of out pixels, measured in the in pixels that they are made from.
func (g grid) step(in, out int) float32 {
	if g.alignCorners && in > 1 && out > 1 {
		return float32(in-1) / float32(out-1)
	}
	return float32(in) / float32(out)
}

// position returns the coordinate of output pixel o.
func (g grid) position(o int, step float32) float32 {
	if g.halfPixel {
		return float32((float32(o)+0.5)*step) - 0.5
	}
	return float32(float32(o) * step)
}

func floor(x float32) int { return dense.Truncate[int](math.Floor(float64(x))) }
func ceil(x float32) int  { return dense.Truncate[int](math.Ceil(float64(x))) }
func round(x float32) int { return dense.Truncate[int](math.Round(float64(x))) }

func clampIndex(i, n int) int { return max(0, min(i, n-1)) }

// between is a point that lies a fraction of the way from one pixel to the next.
type between struct {
	lo, hi   int
	fraction float32
}

func locate(position float32, size int) between {
	lo := floor(position)
	return between{clampIndex(lo, size), clampIndex(ceil(position), size), position - float32(lo)}
}

// float32s returns the elements of a real tensor as float32.
func float32s(c *op.Call, t dense.Tensor) []float32 {
	return dense.Data[float32](c.Convert(t, dense.Float32))
}

func resizeBilinear(c *op.Call, g grid) error {
	in, out := c.In[0], c.Output(0)
	height, width, outHeight, outWidth, channels := in.Dim(1), in.Dim(2), out.Dim(1), out.Dim(2), in.Dim(3)
	if out.Len() == 0 || (height == outHeight && width == outWidth) {
		dense.Convert(out, in)
		return nil
	}
	var columns raster.Columns
	columns.Reset(channels, outWidth)
	for o, step := 0, g.step(width, outWidth); o < outWidth; o++ {
		at := locate(g.position(o, step), width)
		columns.Add(at.lo, at.hi, at.fraction)
	}
	rowAt := func(o int) between { return locate(g.position(o, g.step(height, outHeight)), height) }
	x := newSource(c, in, func() []bool {
		reads := make([]bool, height)
		for o := range outHeight {
			reads[rowAt(o).lo], reads[rowAt(o).hi] = true, true
		}
		return reads
	})
	y, size := dense.Data[float32](out), outWidth*channels
	c.For(out.Dim(0)*outHeight, team.Grain(size+4*outWidth), func(lo, hi int) {
		for row := lo; row < hi; row++ {
			first, at := row/outHeight*height, rowAt(row%outHeight)
			x.interpolate(y[row*size:][:size], (first+at.lo)*width*channels, (first+at.hi)*width*channels, &columns, at.fraction)
		}
	})
	return nil
}

// nearest returns the input pixel that each of out pixels copies.
func (g grid) nearest(in, out int) []int {
	sources, step := limit.Make[int](out), g.step(in, out)
	for o := range sources {
		switch {
		case g.halfPixel:
			sources[o] = floor((float32(o) + 0.5) * step)
		case g.alignCorners:
			sources[o] = round(float32(o) * step)
		default:
			sources[o] = floor(float32(o) * step)
		}
		sources[o] = clampIndex(sources[o], in)
	}
	return sources
}

func resizeNearest(c *op.Call, g grid) error {
	in, out := c.In[0], c.Output(0)
	if out.Len() == 0 {
		return nil
	}
	rows, columns := g.nearest(in.Dim(1), out.Dim(1)), g.nearest(in.Dim(2), out.Dim(2))
	x, y, pixel := in.Bytes(), out.Bytes(), in.Dim(3)*in.DType().Size()
	size := len(columns) * pixel
	c.For(out.Dim(0)*len(rows), max(8, team.Grain(size/4)), func(lo, hi int) {
		for row := lo; row < hi; row++ {
			dst, r := y[row*size:][:size], row%len(rows)
			if row > lo && r > 0 && rows[r] == rows[r-1] {
				copy(dst, y[(row-1)*size:])
				continue
			}
			src := x[(row/len(rows)*in.Dim(1)+rows[r])*in.Dim(2)*pixel:]
			pick(dst, src, columns, pixel)
		}
	})
	return nil
}

// pick fills dst with the pixels of src that the indices name, each of size elements.
func pick[T byte | float32](dst, src []T, indices []int, size int) {
	const short = 16
	if size <= short { // The surplus of each move is overwritten by the next.
		for ; len(dst) >= short && indices[0]*size+short <= len(src); dst, indices = dst[size:], indices[1:] {
			*(*[short]T)(dst) = [short]T(src[indices[0]*size:])
		}
	}
	for o, index := range indices {
		copy(dst[o*size:][:size], src[index*size:])
	}
}

func nearestGrad[T float32 | float64 | int32](c *op.Call) error {
	g, err := gridOf(c.Node)
	in, out := c.In[0], c.ZeroOutput(0)
	if err != nil || out.Len() == 0 {
		return err
	}
	rows, columns := g.nearest(out.Dim(1), in.Dim(1)), g.nearest(out.Dim(2), in.Dim(2))
	channels := in.Dim(3)
	c.For(in.Dim(0), team.Grain(in.Len()/in.Dim(0)), func(lo, hi int) {
		for image := lo; image < hi; image++ {
			dy, dx := dense.Data[T](in.Row(image)), dense.Data[T](out.Row(image))
			for i, row := range rows {
				c.Check()
				addPixels(dx[row*out.Dim(2)*channels:], dy[i*len(columns)*channels:], columns, channels)
			}
		}
	})
	return nil
}

// vectorChannels is the number of channels from which a call of a vector kernel for each pixel pays.
const vectorChannels = 16

// addPixels adds each pixel of x to the one of dst that its index names.
func addPixels[T float32 | float64 | int32](dst, x []T, indices []int, channels int) {
	for i, index := range indices {
		sum, pixel := dst[index*channels:][:channels], x[i*channels:][:channels]
		if channels >= vectorChannels {
			gemm.Add(sum, pixel)
			continue
		}
		for ch, v := range pixel {
			sum[ch] += v
		}
	}
}

func (g grid) bilinear(taps []tap, _, in, out, o int) []tap {
	at := locate(g.position(o, g.step(in, out)), in)
	return append(taps, tap{Index: at.lo, Weight: 1 - at.fraction}, tap{Index: at.hi, Weight: at.fraction})
}

// bicubic is Keys' cubic convolution. Like TensorFlow it rounds positions to 1/1024 of a pixel, and has two variants:
// with half-pixel centres the kernel is softer, and taps beyond the edge are dropped rather than moved onto it.
func (g grid) bicubic(taps []tap, _, in, out, o int) []tap {
	sharpness := -0.75
	if g.halfPixel {
		sharpness = -0.5
	}
	position := g.position(o, g.step(in, out))
	base := floor(position)
	fraction := math.RoundToEven(float64(position-float32(base))*1024) / 1024
	for i := base - 1; i <= base+2; i++ {
		if index := clampIndex(i, in); index == i || !g.halfPixel {
			taps = append(taps, tap{Index: index, Weight: float32(keysCubic(math.Abs(float64(i-base)-fraction), sharpness))})
		}
	}
	if g.halfPixel {
		normalize(taps)
	}
	return taps
}

func keysCubic(x, a float64) float64 {
	switch {
	case x < 1:
		return ((a+2)*x-(a+3))*x*x + 1
	case x < 2:
		return ((a*x-5*a)*x+8*a)*x - 4*a
	}
	return 0
}

// resizeArea averages the input under each output pixel.
func resizeArea(c *op.Call, g grid) error {
	err := resample(c, g.area)
	in, out := c.In[0], c.Out[0]
	y := dense.Data[float32](out)
	vec.MulScalar(y, y, 1/(g.step(in.Dim(1), out.Dim(1))*g.step(in.Dim(2), out.Dim(2))))
	return err
}

func (g grid) area(taps []tap, _, in, out, o int) []tap {
	step := g.step(in, out)
	from, to := float32(float32(o)*step), float32(float32(o+1)*step)
	for i := floor(from); i < ceil(to); i++ {
		taps = append(taps, tap{Index: clampIndex(i, in), Weight: min(to, float32(i+1)) - max(from, float32(i))})
	}
	return taps
}
