package list

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/op"
)

// The ops in this file move whole tensors into and out of lists.
func init() {
	op.Define("TensorListFromTensor", op.Def{Shape: fromRowsShape, Kernel: op.Always(fromTensor),
		Grad: fromTensorGrad, Saves: op.SavesNothing})
	op.Define("TensorListSplit", op.Def{Shape: fromRowsShape, Kernel: op.Always(split),
		Grad: splitGrad, Saves: op.SavesIndices})
	for _, name := range []string{"TensorListScatter", "TensorListScatterV2"} {
		op.Define(name, op.Def{Shape: scatterShape(0, 1), Kernel: op.Always(scatter), Saves: op.SavesIndices,
			Grad: func(g *op.Backward) { g.Set(0, gatherLike(g, 0, 1)) }})
	}
	op.Define("TensorListScatterIntoExistingList", op.Def{Shape: scatterShape(1, 2), Grad: scatterIntoGrad,
		Saves: op.SavesInputs, Kernel: op.Always(func(c *op.Call) error {
			c.SetOutput(0, listIn(c, c.In[0]).scatter(0, c.In[1], c.In[2]))
			return nil
		})})
	op.Define("TensorListStack", op.Def{Shape: stackShape, SelfChecking: true, Kernel: op.Always(stack),
		Grad: stackGrad, Saves: op.SavesNothing})
	op.Define("TensorListGather", op.Def{Shape: gatherShape, SelfChecking: true, Kernel: op.Always(gather),
		Grad: gatherGrad, Saves: op.SavesInputs})
	for _, name := range []string{"TensorListConcat", "TensorListConcatV2"} {
		op.Define(name, op.Def{Shape: concatShape, Kernel: op.Always(concat), Grad: concatGrad})
	}
}

func fromRowsShape(s *op.Infer) error {
	s.Set(0)
	s.AtLeastRank(0, 1)
	return nil
}

func scatterShape(tensor, indices int) func(*op.Infer) error {
	return func(s *op.Infer) error {
		s.Set(0)
		s.Same("the numbers of indices and of rows", s.WithRank(indices, 1)[0], s.AtLeastRank(tensor, 1)[0])
		return nil
	}
}

// setStacked gives output 0 the shape of count items.
func setStacked(s *op.Infer, count int, item op.Shape) {
	if item.Ranked {
		s.Set(0, slices.Concat([]int{count}, item.Dims)...)
	}
}

func stackShape(s *op.Infer) error {
	setStacked(s, max(s.Int("num_elements"), op.Unknown), shapeIn(s.Value(1)))
	return nil
}

func gatherShape(s *op.Infer) error {
	setStacked(s, dense.Count(s.Dims(1)), shapeIn(s.Value(2)))
	return nil
}

func concatShape(s *op.Infer) error {
	s.Set(1, op.Unknown)
	if s.Op == "TensorListConcatV2" {
		setStacked(s, op.Unknown, tail(shapeIn(s.Value(1))))
	}
	return nil
}

// tail returns a shape without its first dimension.
func tail(shape op.Shape) op.Shape {
	if shape.Rank() == 0 {
		op.Failf("elements that are joined or split along their first axis cannot be scalars")
	}
	if shape.Ranked {
		shape.Dims = shape.Dims[1:]
	}
	return shape
}

// newTensors makes a slice of a length that no input's size bounds, as an empty tensor may have any number of rows.
func newTensors(n int) []dense.Tensor {
	const itemBytes = 256 // with its place in a list or an array
	limit.Block(n, itemBytes)
	return make([]dense.Tensor, n)
}

// rows returns views of the rows of t.
func rows(t dense.Tensor) []dense.Tensor {
	views := newTensors(t.Retain().Dim(0))
	for i := range views {
		views[i] = t.Row(i)
	}
	return views
}

// pieces returns views of consecutive runs of t's rows.
func pieces(t, lengths dense.Tensor) []dense.Tensor {
	if lengths.Rank() != 1 || t.Rank() == 0 {
		op.Failf("cannot split %s by lengths of shape %s", t.Type(), shapeOf(lengths))
	}
	views, start, width := make([]dense.Tensor, lengths.Len()), 0, dense.Count(t.Retain().Shape()[1:])
	for i, n := range lengths.Ints() {
		if n < 0 || n > t.Dim(0)-start {
			op.Failf("cannot split %d rows into lengths %s", t.Dim(0), lengths)
		}
		views[i] = t.Slice(start*width, slices.Concat([]int{n}, t.Shape()[1:]))
		start += n
	}
	if start != t.Dim(0) {
		op.Failf("lengths %s add up to %d, but there are %d rows", lengths, start, t.Dim(0))
	}
	return views
}

func fromTensor(c *op.Call) error {
	l := declared(c, 1)
	merged(l.shape, tail(shapeOf(c.In[0])))
	c.SetOutput(0, l.holding(itemsOf(rows(c.In[0]))))
	return nil
}

func split(c *op.Call) error {
	l := declared(c, 1)
	merged(tail(l.shape), tail(shapeOf(c.In[0])))
	c.SetOutput(0, l.holding(itemsOf(pieces(c.In[0], c.In[2]))))
	return nil
}

func scatter(c *op.Call) error {
	l, length := declared(c, 2), 0
	merged(l.shape, tail(shapeOf(c.In[0])))
	if len(c.In) > 3 && scalarIn(c, 3) != unlimited {
		length = sizeIn(c, 3)
		for _, i := range dense.Data[int32](c.In[1]) {
			checkIndex(int(i), length)
		}
	}
	c.SetOutput(0, l.scatter(length, c.In[0], c.In[1]))
	return nil
}

// scatter returns l with the rows of t at the given indices, grown to hold them and to at least the given length.
func (l *tensorList) scatter(length int, t, indices dense.Tensor) dense.Tensor {
	s := l.resize(max(length, l.length))
	for row, i := range indices.Ints() {
		s = s.resize(max(s.length, i+1))
		checkIndex(i, s.length)
		s = s.with(i, t.Row(row).Retain())
	}
	return l.holding(s)
}

// outputStacked makes output 0 a stack of count items, with zeros for those that are unset.
func outputStacked(c *op.Call, shape op.Shape, count int, item func(i int) dense.Tensor) {
	for i := range count {
		if t := item(i); t.Valid() {
			shape = merged(shape, shapeOf(t))
		}
	}
	outputItems(c, shape, count, item)
}

// outputItems is outputStacked for items that are known to have the given shape.
func outputItems(c *op.Call, shape op.Shape, count int, item func(i int) dense.Tensor) {
	var dims [8]int
	out := c.NewOutput(0, append(append(dims[:0], count), known(shape)...)...)
	for i := 0; i < count && out.Len() > 0; i++ {
		fill(out.Row(i), item(i))
	}
}

func fill(dst, item dense.Tensor) {
	if item.Valid() {
		dense.Copy(dst, 0, item, 0, item.Len())
	} else {
		dst.Zero()
	}
}

func stack(c *op.Call) error {
	l := listIn(c, c.In[0])
	if want := c.Node.Int("num_elements"); want != unlimited && want != l.length {
		op.Failf("num_elements is %d, but got a %s", want, l)
	}
	shape := merged(l.shape, shapeIn(c.In[1]))
	l.each(func(_ int, t dense.Tensor) { shape = merged(shape, shapeOf(t)) }) // which skips any billions that are unset
	outputItems(c, shape, l.length, l.at)
	return nil
}

func gather(c *op.Call) error {
	l, indices := listIn(c, c.In[0]), dense.Data[int32](c.In[1])
	outputStacked(c, merged(l.shape, shapeIn(c.In[2])), len(indices), func(i int) dense.Tensor {
		checkIndex(int(indices[i]), l.length)
		return l.at(int(indices[i]))
	})
	return nil
}

// outputJoined makes output 0 count items joined along their first axis, and output 1 their lengths. Rest is the shape
// of their other axes, and an unset item is unsetLength(i) rows of zeros.
func outputJoined(c *op.Call, rest op.Shape, count int, item func(i int) dense.Tensor, unsetLength func(i int) int) {
	lengths, total := dense.Data[int64](c.NewOutput(1, count)), 0
	for i := range lengths {
		if t := item(i); t.Valid() {
			rest = merged(rest, tail(shapeOf(t)))
			lengths[i] = int64(t.Dim(0))
		} else {
			lengths[i] = int64(unsetLength(i))
		}
		if total += int(lengths[i]); lengths[i] < 0 || total < 0 {
			op.Failf("element %d is unset, and its number of rows is unknown or invalid (%d)", i, lengths[i])
		}
	}
	out := c.NewOutput(0, slices.Concat([]int{total}, known(rest))...)
	for i, at := 0, 0; at < out.Len(); i++ {
		n := int(lengths[i]) * dense.Count(rest.Dims)
		fill(out.Slice(at, []int{n}), item(i))
		at += n
	}
}

func concat(c *op.Call) error {
	l := listIn(c, c.In[0])
	shape, leading := c.Node.Shape("element_shape"), []int(nil)
	if len(c.In) > 1 {
		shape, leading = merged(l.shape, shapeIn(c.In[1])), c.In[2].Ints()
	}
	rest, common := tail(shape), op.Unknown
	if len(c.In) > 1 && shape.Ranked {
		common = shape.Dims[0]
	}
	declared, agree := common, true
	l.each(func(i int, t dense.Tensor) {
		tail(shapeOf(t))
		if !op.CompatibleDims(declared, t.Dim(0)) {
			op.Failf("element %d is %s, but the element shape is %s", i, t.Type(), shape)
		}
		agree, common = agree && op.CompatibleDims(common, t.Dim(0)), t.Dim(0)
	})
	outputJoined(c, rest, l.length, l.at, func(i int) int {
		switch {
		case i < len(leading):
			return leading[i]
		case agree:
			return common
		}
		return op.Unknown
	})
	return nil
}
