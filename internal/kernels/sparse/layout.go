package sparse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("SparseToDense", op.Def{
		Shape: toDenseShape, Kernel: op.Always(toDense), Grad: toDenseGrad, Saves: op.SavesIndices,
	})
	op.Define("SparseReorder", op.Def{
		Shape: func(s *op.Infer) error {
			n, rank := triple(s, 0, 1, 2)
			setTriple(s, n, rank)
			return nil
		},
		Kernel: op.Always(func(c *op.Call) error {
			if t := input(c, 0, 1, 2); t.rising(0) < t.n {
				t.emit(c, 0, 1, t.sorted())
			} else {
				c.SetOutput(0, c.In[0])
				c.SetOutput(1, c.In[1])
			}
			return nil
		}),
		Grad: func(g *op.Backward) {
			positions := g.Op("Range", g.Int32(0), g.Op("Size", g.Upstream(1)), g.Int32(1))
			order := g.Ops("SparseReorder", nil, g.Input(0), positions, g.Input(2))[1]
			g.Set(1, gather(g, g.Upstream(1), g.Op("InvertPermutation", order)))
		},
		Saves: op.SavesIndices,
	})
	op.Define("SparseReshape", op.Def{Shape: reshapeShape, Kernel: op.Always(reshape)})
	op.Define("SparseConcat", op.Def{Shape: concatShape, Kernel: op.Always(concat), Grad: op.NoGradient})
	op.Define("SparseSplit", op.Def{Shape: splitShape, Kernel: op.Always(split)})
	op.Define("SparseSlice", op.Def{
		Shape:  sliceShape,
		Kernel: op.Always(slice),
		Grad: func(g *op.Backward) {
			g.Set(1, g.Op("SparseSliceGrad", g.Upstream(1), g.Input(0), g.Input(3), g.Output(0)))
		},
	})
	op.Define("SparseSliceGrad", op.Def{Shape: sliceGradShape, Kernel: op.Always(sliceGrad)})
}

func gather(g *op.Backward, x, indices op.Value) op.Value {
	return g.Op("GatherV2", x, indices, g.Int32(0))
}

// matrixOf returns the shape of the indices of SparseToDense, which may also be a scalar or a vector, as a matrix.
func matrixOf(dims []int) []int { return append(slices.Clone(dims), 1, 1)[:2] }

func toDenseShape(s *op.Infer) error {
	s.Scalars(3)
	rank := s.WithRank(1, 1)[0]
	s.Set(0, s.ShapeValue(1)...)
	if len(s.Dims(0)) > 2 {
		return status.Invalidf("sparse_indices must have rank 2 or less, but have shape %s", s.Input(0))
	}
	dims := matrixOf(s.Dims(0))
	s.Same("the ranks of the indices and the shape", dims[1], rank)
	if len(s.Dims(2)) > 0 {
		s.Same("the numbers of indices and values", dims[0], s.WithRank(2, 1)[0])
	}
	return nil
}

func toDense(c *op.Call) error {
	p, shape := pointsOf(c.Convert(c.In[0], dense.Int64).Reshape(matrixOf(c.In[0].Shape()))), c.OutputDims(0)
	if p.rank == 0 && c.In[2].Rank() == 0 {
		p.n = min(p.n, 2) // such indices take no memory, so there may be billions, and they are all the same
	}
	p.checkBounds(shape)
	if c.Node.Bool("validate_indices") {
		p.checkOrder()
	}
	out, values := c.Output(0), c.In[2]
	rows.Fill(out, c.In[3])
	return move.Scatter(move.Assign, out, values, p.places(c, shape), 1)
}

func toDenseGrad(g *op.Backward) {
	indices := g.Input(0)
	if rank := indices.Shape().Rank(); rank == 0 || rank == 1 {
		indices = g.Op("Reshape", indices, g.Int32s(-1, 1))
	}
	total := func(v op.Value) op.Value { return g.Op("Sum", g.Op("Reshape", v, g.Int32s(-1)), g.Int32(0)) }
	picked := g.Op("GatherNd", g.Upstream(0), indices)
	g.SetBroadcast(2, picked)
	if g.Wants(3) {
		g.Set(3, g.Sub(total(g.Upstream(0)), total(picked)))
	}
}

func reshapeShape(s *op.Infer) error {
	dims, rank := s.WithRank(0, 2), s.WithRank(2, 1)[0]
	s.Same("the ranks of the indices and the shape", dims[1], s.WithRank(1, 1)[0])
	s.Set(0, dims[0], rank)
	s.Set(1, rank)
	return nil
}

func reshape(c *op.Call) error {
	p, from, to := pointsOf(c.In[0]), c.In[1].Ints(), c.In[2].Ints()
	size := count(from)
	if open := slices.Index(to, -1); open >= 0 {
		to[open] = 1
		if rest := count(to); rest > 0 {
			to[open] = size / rest
		} else {
			return status.Invalidf("the open size in %s cannot be inferred, since another is 0", c.In[2])
		}
	}
	if count(to) != size {
		return status.Invalidf("cannot reshape %v, which has %d elements, to %s", from, size, c.In[2])
	}
	rows.SetInts(c, 1, to)
	if slices.Equal(from, to) {
		c.SetOutput(0, c.In[0])
		return nil
	}
	p.checkBounds(from)
	out, strides := pointsOf(c.Output(0)), dense.Strides(from)
	for i := range p.n {
		unravel(out.at(i), to, offset(p.at(i), strides))
	}
	return nil
}

func concatShape(s *op.Infer) error {
	parts, total, rank := s.NumInputs()/3, 0, op.Unknown
	for i := range parts {
		n, r := triple(s, i, parts+i, 2*parts+i)
		if total, rank = rows.Plus(total, n), s.Same("the ranks of the inputs", rank, r); n == op.Unknown {
			total = op.Unknown
		}
	}
	setTriple(s, total, rank)
	return nil
}

func concat(c *op.Call) error {
	parts, n := len(c.In)/3, c.OutputDims(1)[0]
	indices := c.Temp(dense.Int64, c.OutputDims(0)...)
	all := tensor{pointsOf(indices), c.Temp(c.Node.OutTypes[1], n), c.In[2*parts].Ints()}
	axis := op.Must(op.Axis(c.Node.Int("concat_dim"), all.rank))
	all.shape[axis] = 0
	for i, start := 0, 0; i < parts; i++ {
		t := input(c, i, parts+i, 2*parts+i)
		if !slices.Equal(t.shape[:axis], all.shape[:axis]) || !slices.Equal(t.shape[axis+1:], all.shape[axis+1:]) {
			return status.Invalidf("shapes %s and %v may differ only along axis %d", c.In[2*parts], t.shape, axis)
		}
		copy(all.flat[start*all.rank:], t.flat)
		dense.Copy(all.values, start, t.values, 0, t.n)
		for range t.n {
			all.at(start)[axis] += int64(all.shape[axis])
			start++
		}
		if all.shape[axis] += t.shape[axis]; all.shape[axis] < 0 {
			return status.Invalidf("the sizes along axis %d add up to more than can be counted", axis)
		}
	}
	all.emit(c, 0, 1, all.sorted())
	rows.SetInts(c, 2, all.shape)
	return nil
}

// emitBox makes three outputs the part of t that starts at start and has the given shape. Only along the axes from
// first to last can an index be outside that.
func (t tensor) emitBox(c *op.Call, outputs [3]int, start, shape []int, first, last int) {
	room, buffer := scratch.Get[int](t.n)
	defer buffer.Release()
	for i := range room {
		room[i] = i
	}
	inside := room
	for axis := first; axis <= last; axis++ {
		n, lo, size := 0, int64(start[axis]), int64(shape[axis])
		for _, i := range inside {
			x := t.flat[i*t.rank+axis]
			inside[n] = i
			n += holds(x >= lo) & holds(x-lo < size)
		}
		inside = inside[:n]
	}
	out := t.emit(c, outputs[0], outputs[1], inside)
	for axis, lo := range start {
		for i := axis; lo != 0 && i < len(out.flat); i += t.rank {
			out.flat[i] -= int64(lo)
		}
	}
	rows.SetInts(c, outputs[2], shape)
}

func splitShape(s *op.Infer) error {
	s.Scalars(0)
	_, rank := triple(s, 1, 2, 3)
	parts := s.NumOutputs() / 3
	for i := range parts {
		s.Set(i, op.Unknown, rank)
		s.Set(parts+i, op.Unknown)
		s.Set(2*parts+i, rank)
	}
	return nil
}

func split(c *op.Call) error {
	t, parts := bounded(c, 1, 2, 3), len(c.Out)/3
	axis := op.Must(op.Axis(c.In[0].Int(0), t.rank))
	size, start, shape := t.shape[axis], make([]int, t.rank), slices.Clone(t.shape)
	if parts > size {
		return status.Invalidf("axis %d has size %d, and cannot be split in %d", axis, size, parts)
	}
	for i := range parts {
		if shape[axis] = size / parts; i < size%parts {
			shape[axis]++
		}
		t.emitBox(c, [3]int{i, parts + i, 2*parts + i}, start, shape, axis, axis)
		start[axis] += shape[axis]
	}
	return nil
}

func sliceShape(s *op.Infer) error {
	_, rank := triple(s, 0, 1, 2)
	for _, i := range [...]int{3, 4} {
		rank = s.Same("the rank and the lengths of start and size", rank, s.WithRank(i, 1)[0])
	}
	setTriple(s, op.Unknown, rank)
	return nil
}

func slice(c *op.Call) error {
	t, start, shape := input(c, 0, 1, 2), c.In[3].Ints(), c.In[4].Ints()
	for axis, size := range shape {
		if size < 0 {
			return status.Invalidf("size %s must not be negative", c.In[4])
		}
		shape[axis] = max(min(size, t.shape[axis]-start[axis]), 0)
	}
	t.emitBox(c, [3]int{0, 1, 2}, start, shape, 0, t.rank-1)
	return nil
}

func sliceGradShape(s *op.Infer) error {
	_, rank := triple(s, 3, 0, 2)
	s.Same("the ranks of the input and the slice", s.WithRank(1, 2)[1], rank)
	s.Set(0, s.WithRank(1, 2)[0])
	return nil
}

func sliceGrad(c *op.Call) error {
	whole, part, start := pointsOf(c.In[1]), pointsOf(c.In[3]), dense.Data[int64](c.In[2])
	to := op.Scratch[int64](c, part.n)
	for j, i := 0, 0; j < part.n; j, i = j+1, i+1 {
		if i = whole.find(i, part.at(j), start); i == whole.n {
			return status.Invalidf("index %v of the slice is not among those of the input", part.at(j))
		}
		to[j] = int64(i)
	}
	return move.Scatter(move.Assign, c.ZeroOutput(0), c.In[0], to, 1)
}

// find returns the first position from i on whose index is the sum of at and shift, or p.n.
func (p *points) find(i int, at, shift []int64) int {
	if len(at) == 2 {
		row, column, flat := at[0]+shift[0], at[1]+shift[1], p.flat
		for 2*i < len(flat) && (flat[2*i]^row)|(flat[2*i+1]^column) != 0 {
			i++
		}
		return i
	}
	for ; i < p.n; i++ {
		var differs int64
		for axis, x := range p.flat[i*len(at):][:len(at)] {
			differs |= x ^ (at[axis] + shift[axis])
		}
		if differs == 0 {
			break
		}
	}
	return i
}
