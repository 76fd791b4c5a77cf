package image

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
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

// A border maps a coordinate that may be outside an axis of n pixels to the one that is read.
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
		return func(x, _ float32) float32 { return x }, nil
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

// each calls visit with the offset of each output pixel and the point that it shows, which is far outside if there is
// none. Calls are concurrent.
func (w *warp) each(visit func(at, image int, y, x float32)) {
	height, width, channels := w.out.Dim(1), w.out.Dim(2), w.out.Dim(3)
	inHeight, inWidth := float32(w.in.Dim(1)), float32(w.in.Dim(2))
	w.stop.For(w.out.Dim(0)*height, team.Grain(width*(64+4*channels)), func(lo, hi int) {
		for row := lo; row < hi; row++ {
			t := w.transforms[row/height*8%len(w.transforms):]
			for column := range width {
				linear := func(a, b, c float32) float32 {
					return float32(a*float32(column)) + float32(b*float32(row%height)) + c
				}
				depth := linear(t[6], t[7], 1)
				y := w.edge(linear(t[3], t[4], t[5])/depth, inHeight)
				x := w.edge(linear(t[0], t[1], t[2])/depth, inWidth)
				if near := depth != 0 && y > -2 && y < inHeight+1 && x > -2 && x < inWidth+1; !near {
					y, x = -2, -2
				}
				visit((row*width+column)*channels, row/height, y, x)
			}
		}
	})
}

// offset returns where a pixel of the input is, or -1 if it is outside.
func (w *warp) offset(image, y, x int) int {
	dims := w.in.Shape()
	if y < 0 || y >= dims[1] || x < 0 || x >= dims[2] {
		return -1
	}
	return ((image*dims[1]+y)*dims[2] + x) * dims[3]
}

func (w *warp) nearest(fill dense.Tensor) {
	channels := w.out.Dim(3)
	w.each(func(at, image int, y, x float32) {
		if from := w.offset(image, round(y), round(x)); from >= 0 {
			dense.Copy(w.out, at, w.in, from, channels)
			return
		}
		for ch := range channels {
			dense.Copy(w.out, at+ch, fill, 0, 1)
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
	in, out, channels := float32s(c, w.in), dense.Data[float32](result), w.out.Dim(3)
	w.each(func(at, image int, y, x float32) {
		top, left := floor(y), floor(x)
		var corners [4]int
		for i := range corners {
			corners[i] = w.offset(image, top+i/2, left+i%2)
		}
		blend := func(a, b, position float32, low int) float32 {
			return float32((float32(low+1)-position)*a) + float32((position-float32(low))*b)
		}
		for ch := range channels {
			v := [4]float32{fill, fill, fill, fill}
			for i, from := range corners {
				if from >= 0 {
					v[i] = in[from+ch]
				}
			}
			out[at+ch] = blend(blend(v[0], v[1], x, left), blend(v[2], v[3], x, left), y, top)
		}
	})
}
