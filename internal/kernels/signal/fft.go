// Package signal defines the Fourier transforms and the audio ops. Transforms are computed in double precision.
package signal

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

// fft is a transform over the last few axes.
type fft struct {
	axes    int
	inverse bool
	suffix  string // of the op's name
}

func init() {
	for i, suffix := range []string{"", "2D", "3D"} {
		for prefix, inverse := range map[string]bool{"": false, "I": true} {
			f := fft{i + 1, inverse, suffix}
			def := op.Def{Shape: f.complexShape, Kernel: op.Always(f.complexKernel), Grad: f.complexGrad,
				Saves: op.SavesNothing}
			op.Define(prefix+"FFT"+suffix, def)
			op.Define("Batch"+prefix+"FFT"+suffix, def)
			op.Define(prefix+"RFFT"+suffix, op.Def{Shape: f.realShape, Kernel: op.Always(f.realKernel),
				Widen: op.Floats | op.Complexes, Grad: f.realGrad, Saves: op.SavesIndices})
		}
	}
}

func (f fft) complexShape(s *op.Infer) error {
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

func (f fft) realShape(s *op.Infer) error {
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

// eachLine calls body for count lines of length n in parallel.
func eachLine(c *op.Call, count, n int, body func(p *plan, line int)) {
	c.For(count, team.Grain(8*n), func(lo, hi int) {
		p := planFor(c.Stop(), n)
		for line := lo; line < hi; line++ {
			body(p, line)
		}
		p.release() // not deferred: a plan that was stopped may have half its tables
	})
}

// transformAxes transforms t in place along its axes in [from, to), without normalizing.
func transformAxes(c *op.Call, t dense.Tensor, from, to int, inverse bool) {
	data := dense.Data[complex128](t)
	for axis := from; axis < to; axis++ {
		n, stride := t.Dim(axis), dense.Count(t.Shape()[axis+1:])
		eachLine(c, t.Len()/n, n, func(p *plan, line int) {
			x := data[line/stride*n*stride+line%stride:]
			for i := range p.line {
				p.line[i] = x[i*stride]
			}
			p.transform(p.line, inverse)
			for i, v := range p.line {
				x[i*stride] = v
			}
		})
	}
}

// normalize divides t, of float64 or complex128, by the number of points in an inverse transform.
func (f fft) normalize(t dense.Tensor) {
	factor := 1 / float64(dense.Count(t.Shape()[t.Rank()-f.axes:]))
	parts := dense.Data[float64](t.Bitcast(dense.Float64, []int{len(t.Bytes()) / 8}))
	for i := range parts {
		parts[i] *= factor
	}
}

func (f fft) complexKernel(c *op.Call) error {
	out := c.Output(0)
	if out.Len() == 0 {
		return nil
	}
	wide := c.Temp(dense.Complex128, out.Shape()...)
	dense.Convert(wide, c.In[0])
	if transformAxes(c, wide, wide.Rank()-f.axes, wide.Rank(), f.inverse); f.inverse {
		f.normalize(wide)
	}
	dense.Convert(out, wide)
	return nil
}

// croppedLine returns the offset in x of an innermost line of its leading corner with the given shape.
func croppedLine(x dense.Tensor, corner []int, line int) (offset int) {
	for axis, stride := x.Rank()-2, x.Dim(-1); axis >= 0; axis-- {
		offset += line % corner[axis] * stride
		line, stride = line/corner[axis], stride*x.Dim(axis)
	}
	return offset
}

func (f fft) realKernel(c *op.Call) error {
	x, out := c.In[0], c.Output(0)
	if x.Len() == 0 || out.Len() == 0 {
		out.Zero()
		return nil
	}
	n, last, lines := c.In[1].Int(f.axes-1), out.Rank()-1, out.Len()/out.Dim(-1)
	m := bins(n)
	if !f.inverse {
		eachLine(c, lines, n, func(p *plan, line int) {
			p.forwardReal(dense.Data[complex128](out)[line*m:][:m],
				dense.Data[float64](x)[croppedLine(x, out.Shape(), line):][:n])
		})
		transformAxes(c, out, out.Rank()-f.axes, last, false)
		return nil
	}
	half := c.Temp(dense.Complex128, append(out.Shape()[:last:last], m)...)
	for line := range lines {
		dense.Copy(half, line*m, x, croppedLine(x, out.Shape(), line), m)
	}
	transformAxes(c, half, out.Rank()-f.axes, last, true)
	eachLine(c, lines, n, func(p *plan, line int) {
		p.inverseReal(dense.Data[float64](out)[line*n:][:n], dense.Data[complex128](half)[line*m:][:m])
	})
	f.normalize(out)
	return nil
}

// last returns the last n elements of a vector.
func last(g *op.Backward, v op.Value, n int) op.Value {
	return g.OpWith("StridedSlice", op.Attrs{"end_mask": 1}, v, g.Int32s(-n), g.Int32s(0), g.Int32s(1))
}

// points returns the product of lengths with the dtype of like.
func points(g *op.Backward, lengths, like op.Value) op.Value {
	return g.Cast(g.Op("Prod", lengths, g.Int32(0)), like.DType())
}

func (f fft) complexGrad(g *op.Backward) {
	dy := g.Upstream(0)
	n := points(g, last(g, g.ShapeOf(dy), f.axes), dy)
	if f.inverse {
		g.Set(0, g.Div(g.Op("FFT"+f.suffix, dy), n))
	} else {
		g.Set(0, g.Mul(g.Op("IFFT"+f.suffix, dy), n))
	}
}

// realGrad applies the opposite transform, and allows for the coefficients that stand for a conjugate pair.
func (f fft) realGrad(g *op.Backward) {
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
