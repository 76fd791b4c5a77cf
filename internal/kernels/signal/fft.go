// Package signal defines the Fourier transforms and the audio ops.
package signal

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fft"
	"github.com/runnel-ml/runnel/internal/op"
)

// transform is a Fourier transform over the last few axes.
type transform struct {
	axes    int
	inverse bool
	suffix  string // of the op's name
}

func init() {
	for i, suffix := range []string{"", "2D", "3D"} {
		for prefix, inverse := range map[string]bool{"": false, "I": true} {
			f := transform{i + 1, inverse, suffix}
			def := op.Def{
				Shape: f.complexShape, Kernel: op.Always(f.inPrecision(complexKernel[float32], complexKernel[float64])),
				Grad: f.complexGrad, Saves: op.SavesNothing,
			}
			op.Define(prefix+"FFT"+suffix, def)
			op.Define("Batch"+prefix+"FFT"+suffix, def)
			op.Define(prefix+"RFFT"+suffix, op.Def{
				Shape: f.realShape, Kernel: op.Always(f.inPrecision(realKernel[float32], realKernel[float64])),
				Grad: f.realGrad, Saves: op.SavesIndices,
			})
		}
	}
}

func (f transform) complexShape(s *op.Infer) error {
	s.Set(0, s.AtLeastRank(0, f.axes)...)
	return nil
}

// bins returns the number of coefficients that determine a real sequence of length n.
func bins(n int) int {
	if n <= 0 {
		return n
	}
	return n/2 + 1
}

func (f transform) realShape(s *op.Infer) error {
	if r, c := s.Type("Treal"), s.Type("Tcomplex"); 2*r.Size() != c.Size() {
		return status.Invalidf("%s and %s differ in precision", r, c)
	}
	in := s.AtLeastRank(0, f.axes)
	batch := in[:len(in)-f.axes]
	s.Same("the length of fft_length and the rank of the transform", s.WithRank(1, 1)[0], f.axes)
	s.Set(0, slices.Concat(batch, op.UnknownDims(f.axes))...)
	lengths := s.ShapeValue(1)
	needed, out := slices.Concat(batch, lengths), slices.Concat(batch, lengths)
	if last := len(in) - 1; f.inverse {
		needed[last] = needed[last]/2 + 1
	} else {
		out[last] = bins(out[last])
	}
	for axis, n := range in {
		if n > 0 && n < needed[axis] {
			return status.Invalidf("fft_length %v needs an input of at least %s, but got %s", lengths,
				op.Dims(needed...), s.Input(0))
		}
	}
	s.Set(0, out...)
	return nil
}

// parts returns the real and imaginary parts of a tensor's elements, or its real elements.
func parts[T fft.Float](t dense.Tensor) []T {
	dtype := dense.DTypeOf[T]()
	return dense.Data[T](t.Bitcast(dtype, []int{len(t.Bytes()) / dtype.Size()}))
}

// inPrecision runs the kernel for the precision of the output.
func (f transform) inPrecision(single, double func(transform, *op.Call)) op.Kernel {
	return func(c *op.Call) error {
		switch out := c.Output(0); {
		case c.In[0].Len() == 0 || out.Len() == 0:
			out.Zero()
		case out.DType() == dense.Float32 || out.DType() == dense.Complex64:
			single(f, c)
		default:
			double(f, c)
		}
		return nil
	}
}

// scale returns what the results are multiplied by.
func (f transform) scale(out dense.Tensor) float64 {
	if !f.inverse {
		return 1
	}
	return 1 / float64(dense.Count(out.Shape()[out.Rank()-f.axes:]))
}

// outerAxes transforms t in place along all the transform's axes but the last.
func outerAxes[T fft.Float](f transform, c *op.Call, t dense.Tensor) {
	for shape, axis := t.Shape(), t.Rank()-f.axes; axis < t.Rank()-1; axis++ {
		fft.Columns(c.Stop(), parts[T](t), dense.Count(shape[:axis]), shape[axis], dense.Count(shape[axis+1:]), f.inverse)
	}
}

func complexKernel[T fft.Float](f transform, c *op.Call) {
	out := c.Out[0]
	fft.Rows(c.Stop(), parts[T](out), parts[T](c.In[0]), out.Len()/out.Dim(-1), out.Dim(-1), f.inverse, T(f.scale(out)))
	outerAxes[T](f, c, out)
}

// corner returns a copy of the leading corner of x that has the given shape but for its last axis.
func corner(c *op.Call, x dense.Tensor, shape []int, width int) dense.Tensor {
	last := x.Rank() - 1
	part := c.Temp(x.DType(), append(shape[:last:last], width)...)
	c.For(part.Len()/width, team.Grain(width), func(lo, hi int) {
		for line := lo; line < hi; line++ {
			offset := 0
			for axis, stride, rest := last-1, x.Dim(last), line; axis >= 0; axis-- {
				offset += rest % shape[axis] * stride
				rest, stride = rest/shape[axis], stride*x.Dim(axis)
			}
			dense.Copy(part, line*width, x, offset, width)
		}
	})
	return part
}

func realKernel[T fft.Float](f transform, c *op.Call) {
	x, out, n := c.In[0], c.Out[0], c.In[1].Int(f.axes-1)
	lines := out.Len() / out.Dim(-1)
	if !f.inverse {
		if x.Len() != lines*x.Dim(-1) {
			x = corner(c, x, out.Shape(), n)
		}
		fft.Real(c.Stop(), parts[T](out), parts[T](x), lines, n, x.Dim(-1))
		outerAxes[T](f, c, out)
		return
	}
	if f.axes > 1 {
		x = corner(c, x, out.Shape(), bins(n))
		outerAxes[T](f, c, x)
	}
	fft.InverseReal(c.Stop(), parts[T](out), parts[T](x), lines, n, 2*x.Dim(-1), T(f.scale(out)))
}

// last returns the last n elements of a vector.
func last(g *op.Backward, v op.Value, n int) op.Value {
	return g.OpWith("StridedSlice", op.Attrs{"end_mask": 1}, v, g.Int32s(-n), g.Int32s(0), g.Int32s(1))
}

// points returns the product of lengths with the dtype of like.
func points(g *op.Backward, lengths, like op.Value) op.Value {
	return g.Cast(g.Op("Prod", lengths, g.Int32(0)), like.DType())
}

func (f transform) complexGrad(g *op.Backward) {
	dy := g.Upstream(0)
	n := points(g, last(g, g.ShapeOf(dy), f.axes), dy)
	if f.inverse {
		g.Set(0, g.Div(g.Op("FFT"+f.suffix, dy), n))
	} else {
		g.Set(0, g.Mul(g.Op("IFFT"+f.suffix, dy), n))
	}
}

// realGrad applies the opposite transform, and allows for the coefficients that stand for a conjugate pair.
func (f transform) realGrad(g *op.Backward) {
	dy, lengths, types := g.Upstream(0), g.Input(1), g.Only("Treal", "Tcomplex")
	weights := func(spectrum op.Value) op.Value {
		count := g.Op("Reshape", last(g, g.ShapeOf(spectrum), 1), g.Int32s())
		doubled := g.Op("Range", g.Int32(0), g.Add(count, count), g.Int32(2))
		paired := g.Op("Sign", g.Op("FloorMod", doubled, last(g, lengths, 1)))
		return g.Div(g.Cast(g.Add(paired, g.Int32(1)), spectrum.DType()), points(g, lengths, spectrum))
	}
	var dx op.Value
	if f.inverse {
		dx = g.OpWith("RFFT"+f.suffix, types, dy, lengths)
		dx = g.Mul(dx, weights(dx))
	} else {
		dx = g.OpWith("IRFFT"+f.suffix, types, g.Div(dy, weights(dy)), lengths)
	}
	if shape := g.Input(0).Shape(); !shape.Known() || !shape.Equal(dx.Shape()) { // the transform may have cropped
		cropped := g.Sub(g.ShapeOf(g.Input(0)), g.ShapeOf(dx))
		dx = g.Op("Pad", dx, g.OpWith("Pack", op.Attrs{"axis": 1}, g.ZerosLike(cropped), cropped))
	}
	g.Set(0, dx)
}
