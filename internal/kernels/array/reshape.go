package array

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	view := func(name string, shape func(*op.Infer) error, kernel func(*op.Node) (op.Kernel, error)) {
		op.Define(name, op.Def{
			Shape: shape, Kernel: kernel, SelfChecking: true, Saves: op.SavesNothing,
			Grad: func(g *op.Backward) { g.Set(0, g.ReshapeLike(g.Upstream(0), g.Input(0))) },
		})
	}
	view("Reshape", reshapeShape, op.Always(reshape))
	view("ExpandDims", expandDimsShape, op.Always(expandDims))
	view("Squeeze", squeezeShape, squeeze)
	op.Define("Bitcast", op.Def{
		Shape: bitcastShape, Kernel: op.Always(bitcast), Saves: op.SavesNothing, Grad: op.NoGradient,
	})
}

func reshapeShape(s *op.Infer) error {
	atMostVector("shape", s.Input(1))
	dims := s.PartialInts(1)
	open := 0
	for _, d := range dims {
		if d < op.Unknown {
			return status.Invalidf("the new shape %v has a negative size", dims)
		} else if d == op.Unknown {
			open++
		}
	}
	// An unknown size is found like a -1, except where a zero hides it.
	if x := s.Input(0); x.Known() && (s.HasValue(1) || (open <= 1 && !slices.Contains(x.Dims, 0))) {
		resolveShape(dims, x.Dims)
	}
	s.Set(0, dims...)
	return nil
}

// resolveShape replaces the -1 in dims, if there is one, so that dims holds as many elements as from.
func resolveShape(dims, from []int) {
	open, given, empty := -1, 1, false
	for i, d := range dims {
		switch {
		case d > 0:
			given = times(given, d)
		case d == 0:
			empty = true
		case d == -1 && open < 0:
			open = i
		default:
			op.Failf("the new shape %s may have one -1, and no other negative size", spell(dims))
		}
	}
	have := dense.Count(from)
	switch {
	case open >= 0 && empty && have == 0: // the zeros on both sides cancel
		rest := 1
		for _, d := range from {
			rest *= max(d, 1)
		}
		dims[open] = rest / given
	case open >= 0 && !empty && have%given == 0:
		dims[open] = have / given
	case open >= 0 || have != dense.Count(dims):
		op.Failf("%d elements of shape %s cannot take the shape %s", have, dense.FormatShape(from), spell(dims))
	}
}

func reshape(c *op.Call) error {
	atMostVector("shape", op.Dims(c.In[1].Shape()...))
	var room dimsRoom
	dims := c.In[1].AppendInts(room[:0])
	resolveShape(dims, c.In[0].Shape())
	setView(c, 0, c.In[0], dims)
	return nil
}

// withAxis appends dims with a new axis of size n, whose position is counted in the result.
func withAxis(dst, dims []int, axis, n int) []int {
	axis = op.Must(op.Axis(axis, len(dims)+1))
	return append(append(append(dst, dims[:axis]...), n), dims[axis:]...)
}

func expandDimsShape(s *op.Infer) error {
	dims := s.Dims(0)
	s.Set(0, op.UnknownDims(len(dims)+1)...)
	s.Set(0, withAxis(nil, dims, s.IntValue(1), 1)...)
	return nil
}

func expandDims(c *op.Call) error {
	var room dimsRoom
	setView(c, 0, c.In[0], withAxis(room[:0], c.In[0].Shape(), oneInt(c, 1), 1))
	return nil
}

// squeezed appends dims without the given axes, or without every axis of size 1 if none is given.
func squeezed(dst, dims, axes []int) []int {
	for _, axis := range axes {
		if d := dims[op.Must(op.Axis(axis, len(dims)))]; d != 1 && d != op.Unknown {
			op.Failf("cannot squeeze axis %d of %s, whose size is not 1", axis, dense.FormatShape(dims))
		}
	}
	for i, d := range dims {
		named := slices.Contains(axes, i) || slices.Contains(axes, i-len(dims))
		if !named && (len(axes) > 0 || d != 1) {
			dst = append(dst, d)
		}
	}
	return dst
}

func squeezeShape(s *op.Infer) error {
	if axes := s.Ints("squeeze_dims"); len(axes) > 0 || s.Input(0).Known() {
		s.Set(0, squeezed(nil, s.Dims(0), axes)...)
	}
	return nil
}

func squeeze(n *op.Node) (op.Kernel, error) {
	axes := n.Ints("squeeze_dims")
	return func(c *op.Call) error {
		var room dimsRoom
		setView(c, 0, c.In[0], squeezed(room[:0], c.In[0].Shape(), axes))
		return nil
	}, nil
}

func bitcastShape(s *op.Infer) error {
	dims, from, to := s.Dims(0), s.Type("T"), s.Type("type")
	switch parts, last := to.Size()/from.Size(), len(dims)-1; {
	case parts == 0:
		dims = append(dims, from.Size()/to.Size())
	case parts == 1:
	case last < 0 || !op.CompatibleDims(dims[last], parts):
		return status.Invalidf("to read %s as %s, the last dimension must be %d, but the shape is %s",
			from, to, parts, s.Input(0))
	default:
		dims = dims[:last]
	}
	s.Set(0, dims...)
	return nil
}

func bitcast(c *op.Call) error {
	x, dtype := c.In[0], c.Node.OutTypes[0]
	if dtype.Size() > x.DType().Size() { // a view of narrow elements may be misaligned for wide ones
		copy(c.Output(0).Bytes(), x.Bytes())
	} else {
		c.SetOutput(0, x.Bitcast(dtype, c.OutputDims(0)))
	}
	return nil
}
