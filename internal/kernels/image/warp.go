package image

import (
	"bytes"
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, name := range []string{"ImageProjectiveTransformV2", "ImageProjectiveTransformV3"} {
		op.Define(name, op.Def{Shape: warpShape, Kernel: warpKernel, Saves: op.SavesInputs, Grad: warpGradient})
	}
}

func warpShape(s *op.Infer) error {
	images, transforms := s.WithRank(0, 4), s.WithRank(1, 2)
	s.Same("the numbers given and needed for a transform", transforms[1], 8)
	if transforms[0] != 1 {
		s.Same("the numbers of images and transforms", images[0], transforms[0])
	}
	if s.NumInputs() == 4 {
		s.Scalars(3)
	}
	height, width := heightAndWidth(s, 2)
	s.Set(0, images[0], height, width, images[3])
	return nil
}

// warpGradient warps the gradient back by the inverse transforms. That is TensorFlow's approximation, and is exact only
// where the transform maps pixels onto pixels.
func warpGradient(g *op.Backward) {
	one := g.Number(1, g.Input(1))
	padded := g.Op("PadV2", g.Input(1), g.Const(dense.Of([]int32{0, 0, 0, 1}, 2, 2)), one)
	inverse := g.Op("Reshape", g.Op("MatrixInverse", g.Op("Reshape", padded, g.Int32s(-1, 3, 3))), g.Int32s(-1, 9))
	parts := g.Ops("SplitV", op.Attrs{"num_split": 2}, inverse, g.Int32s(8, 1), g.Int32(1))
	g.Set(0, g.OpWith("ImageProjectiveTransformV2", g.Only("interpolation", "fill_mode"),
		g.Upstream(0), g.Div(parts[0], parts[1]), imageSize(g, g.Input(0))))
}

// A border maps a coordinate that may be outside an axis of n pixels to the one that is read. nil changes nothing.
type border func(x, n float32) float32

func trunc(x float32) float32 { return float32(math.Trunc(float64(x))) }

func nearestBorder(x, n float32) float32 { return max(0, min(x, n-1)) }

func reflectBorder(x, n float32) float32 {
	switch folded := x - float32(2*n*trunc(x/(2*n))); {
	case x < 0 && folded < -n:
		x = folded + 2*n
	case x < 0:
		x = -folded - 1
	case folded >= n:
		x = 2*n - folded - 1
	default:
		x = folded
	}
	return nearestBorder(x, n)
}

// wrapBorder counts whole turns in units of n-1, as TensorFlow does.
func wrapBorder(x, n float32) float32 {
	switch {
	case n <= 1:
	case x < 0:
		x += float32(n * (trunc(-x/(n-1)) + 1))
	case x > n-1:
		x -= float32(n * trunc(x/(n-1)))
	}
	return nearestBorder(x, n)
}

func borderNamed(name string) (border, error) {
	switch name {
	case "CONSTANT":
		return nil, nil
	case "NEAREST":
		return nearestBorder, nil
	case "REFLECT":
		return reflectBorder, nil
	case "WRAP":
		return wrapBorder, nil
	}
	return nil, status.Invalidf("fill_mode is %q, and must be CONSTANT, NEAREST, REFLECT or WRAP", name)
}

func warpKernel(n *op.Node) (op.Kernel, error) {
	method := n.Str("interpolation")
	if method != "NEAREST" && method != "BILINEAR" {
		return nil, status.Invalidf("interpolation is %q, and must be NEAREST or BILINEAR", method)
	}
	edge, err := borderNamed(n.Str("fill_mode"))
	return func(c *op.Call) error {
		w := warp{c.Stop(), c.In[0], c.Output(0), dense.Data[float32](c.In[1]), edge}
		fill := dense.Scalar(float32(0))
		if len(c.In) == 4 {
			fill = c.In[3]
		}
		if fill = c.Convert(fill, w.in.DType()); w.out.Len() == 0 {
			return nil
		}
		if method == "NEAREST" {
			w.nearest(fill)
		} else {
			w.bilinear(c, float32(fill.Float(0)))
		}
		return nil
	}, err
}

type warp struct {
	stop       team.Stop
	in, out    dense.Tensor
	transforms []float32
	edge       border
}

// point is a place in an image, which is (-2, -2) for one that is far outside or does not exist.
type point struct{ y, x float32 }

// eachRow calls visit with the index of each row of the output, and the points that it shows. Calls are concurrent.
func (w *warp) eachRow(visit func(row, image int, points []point)) {
	height, width, channels := w.out.Dim(1), w.out.Dim(2), w.out.Dim(3)
	w.stop.For(w.out.Dim(0)*height, team.Grain(width*(16+4*channels)), func(lo, hi int) {
		points := limit.Make[point](width)
		for row := lo; row < hi; row++ {
			w.project(points, (*[8]float32)(w.transforms[row/height*8%len(w.transforms):]), float32(row%height))
			visit(row, row/height, points)
		}
	})
}

func (w *warp) project(points []point, t *[8]float32, row float32) {
	height, width := float32(w.in.Dim(1)), float32(w.in.Dim(2))
	xPart, yPart, depthPart := float32(t[1]*row), float32(t[4]*row), float32(t[7]*row)
	for i := range points {
		column := float32(i)
		depth := float32(t[6]*column) + depthPart + 1
		y, x := (float32(t[3]*column)+yPart+t[5])/depth, (float32(t[0]*column)+xPart+t[2])/depth
		if inside := y > 0 && y <= height-1 && x > 0 && x <= width-1; !inside {
			if w.edge != nil {
				y, x = w.edge(y, height), w.edge(x, width)
			}
			if near := depth != 0 && y > -2 && y < height+1 && x > -2 && x < width+1; !near {
				y, x = -2, -2
			}
		}
		points[i] = point{y, x}
	}
}

func (w *warp) nearest(fill dense.Tensor) {
	height, width, size := w.in.Dim(1), w.in.Dim(2), w.in.Dim(3)*w.in.DType().Size()
	in, out, outside := w.in.Bytes(), w.out.Bytes(), bytes.Repeat(fill.Bytes(), w.in.Dim(3))
	nearest := func(v float32) int { return int(float64(v) + math.Copysign(0.5, float64(v))) }
	w.eachRow(func(row, image int, points []point) {
		const short = 16
		dst := out[row*len(points)*size:][:len(points)*size]
		for i, p := range points {
			src := outside
			if y, x := nearest(p.y), nearest(p.x); uint(y) < uint(height) && uint(x) < uint(width) {
				src = in[((image*height+y)*width+x)*size:]
			}
			if pixel := dst[i*size:]; size <= short && len(pixel) >= short && len(src) >= short {
				*(*[short]byte)(pixel) = [short]byte(src) // The next pixel overwrites the surplus.
			} else {
				copy(pixel[:size], src)
			}
		}
	})
}

// bilinear computes in float32 whatever the dtype.
func (w *warp) bilinear(c *op.Call, fill float32) {
	result := w.out
	if result.DType() != dense.Float32 {
		result = c.Temp(dense.Float32, result.Shape()...)
		defer dense.Convert(w.out, result)
	}
	in, out := float32s(c, w.in), dense.Data[float32](result)
	height, width, channels := w.in.Dim(1), w.in.Dim(2), w.in.Dim(3)
	outside := slices.Repeat([]float32{fill}, channels)
	w.eachRow(func(row, image int, points []point) {
		blendRow(out[row*len(points)*channels:], in[image*height*width*channels:], outside, points, height, width)
	})
}

// blendRow sets a pixel of dst for each point of an image, beyond whose edges every pixel is outside.
func blendRow(dst, image, outside []float32, points []point, height, width int) {
	n := len(outside)
	pixel := func(y, x int) []float32 {
		if uint(y) < uint(height) && uint(x) < uint(width) {
			return image[(y*width+x)*n:][:n]
		}
		return outside
	}
	for i, p := range points {
		if top, left := int(p.y), int(p.x); p.y > 0 && p.x > 0 && top < height-1 && left < width-1 {
			upper := image[(top*width+left)*n:]
			lower := upper[width*n:]
			blend(dst[i*n:][:n], upper, upper[n:], lower, lower[n:], p, float32(top), float32(left))
			continue
		}
		top, left := floor(p.y), floor(p.x)
		blend(dst[i*n:][:n], pixel(top, left), pixel(top, left+1), pixel(top+1, left), pixel(top+1, left+1),
			p, float32(top), float32(left))
	}
}

// blend weighs the four pixels around a point, of which the first is at (top, left).
func blend(dst, a, b, below, beside []float32, p point, top, left float32) {
	up, down, back, ahead := top+1-p.y, p.y-top, left+1-p.x, p.x-left
	a, b, below, beside = a[:len(dst)], b[:len(dst)], below[:len(dst)], beside[:len(dst)]
	for ch := range dst {
		upper, lower := float32(back*a[ch])+float32(ahead*b[ch]), float32(back*below[ch])+float32(ahead*beside[ch])
		dst[ch] = float32(up*upper) + float32(down*lower)
	}
}
