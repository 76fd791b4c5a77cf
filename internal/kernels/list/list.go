// Package list defines the ops on collections of tensors: lists and optionals, which are immutable variants, and
// TensorFlow 1's tensor arrays and stacks, which are resources.
//
// A collection retains the tensors in it and never releases them, so their memory is left to the collector.
package list

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// tensorList is the value of a list variant.
type tensorList struct {
	items
	dtype dense.DType
	shape op.Shape // what every item is declared to have
	limit int      // the most items that pushing may reach, or unlimited
}

const unlimited = -1

func (l *tensorList) String() string {
	return fmt.Sprintf("list of %d %s%s", l.length, l.dtype, l.shape)
}

// holding returns a variant with a list like l, but of other items.
func (l *tensorList) holding(s items) dense.Tensor {
	return dense.Box(dense.Variant, &tensorList{s, l.dtype, l.shape, l.limit})
}

// listIn returns the list in a variant, and fails unless it has the node's element_dtype, if there is one.
func listIn(c *op.Call, variant dense.Tensor) *tensorList {
	l := op.Must(op.Unbox[*tensorList](variant, "list"))
	if dtype := c.Node.Type("element_dtype"); dtype != dense.Invalid && dtype != l.dtype {
		op.Failf("the op is for elements of dtype %s, but got a %s", dtype, l)
	}
	return l
}

// shapeIn decodes an element_shape, which is the scalar -1 for an unknown rank.
func shapeIn(t dense.Tensor) op.Shape {
	if t.Rank() == 0 && t.Int(0) == op.Unknown {
		return op.Shape{}
	}
	dims := t.Ints()
	if t.Rank() != 1 || len(dims) > dense.MaxRank ||
		slices.ContainsFunc(dims, func(d int) bool { return d < op.Unknown }) {
		op.Failf("an element shape must be -1 or a vector of sizes, but is %s", t)
	}
	return op.Dims(dims...)
}

// merged returns all that two element shapes say together, and fails if they contradict each other.
func merged(a, b op.Shape) op.Shape {
	if !a.Compatible(b) {
		op.Failf("element shapes %s and %s are incompatible", a, b)
	}
	return a.Merge(b)
}

func shapeOf(t dense.Tensor) op.Shape { return op.Shape{Ranked: true, Dims: t.Shape()} }

// known returns the dimensions of a shape, and fails unless all are known.
func known(shape op.Shape) []int {
	if !shape.Known() {
		op.Failf("the element shape %s is not fully known, and no element that is set tells the rest", shape)
	}
	return shape.Dims
}

// scalarIn returns integer input i, and fails unless it has one element.
func scalarIn(c *op.Call, i int) int {
	if c.In[i].Len() != 1 {
		op.Failf("%s must be a scalar, but is %s", c.Node.InputName(i), c.In[i].Type())
	}
	return c.In[i].Int(0)
}

// sizeIn is scalarIn for a number that cannot be negative.
func sizeIn(c *op.Call, i int) int {
	n := scalarIn(c, i)
	if n < 0 {
		op.Failf("%s is %d, but cannot be negative", c.Node.InputName(i), n)
	}
	return n
}

func checkIndex(i, length int) {
	if i < 0 || i >= length {
		op.Failf("index %d is out of range for %d elements", i, length)
	}
}

func init() {
	op.Define("EmptyTensorList", op.Def{Shape: scalarInputs(1), Grad: op.NoGradient, Saves: op.SavesNothing,
		Kernel: op.Always(func(c *op.Call) error {
			l := tensorList{dtype: c.Node.Type("element_dtype"), shape: shapeIn(c.In[0]), limit: scalarIn(c, 1)}
			c.SetOutput(0, l.holding(items{}))
			return nil
		})})
	op.Define("TensorListReserve", op.Def{Shape: scalarInputs(1), Grad: op.NoGradient, Saves: op.SavesNothing,
		Kernel: op.Always(func(c *op.Call) error {
			c.SetOutput(0, declared(c, 0).holding(items{}.resize(sizeIn(c, 1))))
			return nil
		})})
	op.Define("TensorListLength", op.Def{Shape: op.ScalarOutputs, Grad: op.NoGradient, Saves: op.SavesNothing,
		Kernel: op.Always(func(c *op.Call) error {
			dense.Data[int32](c.Output(0))[0] = int32(listIn(c, c.In[0]).length)
			return nil
		})})
	op.Define("TensorListElementShape", op.Def{Kernel: op.Always(elementShape), Shape: unknownShapes,
		Grad: op.NoGradient, Saves: op.SavesNothing})
	op.Define("TensorListResize", op.Def{Shape: scalarInputs(1), Grad: resizeGrad, Saves: op.SavesInputs,
		Kernel: op.Always(func(c *op.Call) error {
			l := listIn(c, c.In[0])
			c.SetOutput(0, l.holding(l.resize(sizeIn(c, 1))))
			return nil
		})})
	op.Define("TensorListGetItem", op.Def{Shape: itemShape(0, 2), SelfChecking: true, Kernel: op.Always(getItem),
		Grad: getItemGrad, Saves: op.SavesInputs})
	op.Define("TensorListSetItem", op.Def{Shape: op.ScalarOutputs, SelfChecking: true, Kernel: op.Always(setItem),
		Grad: setItemGrad, Saves: op.SavesInputs})
	op.Define("TensorListPushBack", op.Def{Shape: op.ScalarOutputs, SelfChecking: true, Grad: pushBackGrad,
		Saves: op.SavesNothing, Kernel: op.Always(func(c *op.Call) error {
			c.SetOutput(0, listIn(c, c.In[0]).push(c.In[1]))
			return nil
		})})
	op.Define("TensorListPopBack", op.Def{Shape: itemShape(1, 1), SelfChecking: true, Kernel: op.Always(popBack),
		Grad: popBackGrad, Saves: op.SavesOutputs})
	op.Define("TensorListPushBackBatch", op.Def{Kernel: op.Always(pushBackBatch), Grad: op.NoGradient,
		Saves: op.SavesNothing, Shape: func(s *op.Infer) error {
			s.Set(0, s.Same("the numbers of lists and of rows", s.WithRank(0, 1)[0], s.AtLeastRank(1, 1)[0]))
			return nil
		}})
	op.Define("TensorListConcatLists", op.Def{Kernel: op.Always(concatLists), Grad: op.NoGradient,
		Saves: op.SavesNothing, Shape: func(s *op.Infer) error {
			s.SetShape(0, s.SameShape(0, 1))
			return nil
		}})
}

// unknownShapes is the shape function of an op whose outputs depend on what a collection holds.
func unknownShapes(*op.Infer) error { return nil }

// scalarInputs is the shape function of an op with scalar outputs, and the given scalar inputs.
func scalarInputs(inputs ...int) func(*op.Infer) error {
	return func(s *op.Infer) error {
		s.Scalars(inputs...)
		return op.ScalarOutputs(s)
	}
}

// itemShape is the shape function of an op that returns one item, and any lists before it. Its element_shape input is
// only a hint for unset items, but graphs that TensorFlow builds rely on it for every item.
func itemShape(output, hint int) func(*op.Infer) error {
	return func(s *op.Infer) error {
		for i := range output {
			s.Set(i)
		}
		s.SetShape(output, shapeIn(s.Value(hint)))
		return nil
	}
}

// declared returns an empty list with the node's element_dtype and the element shape in the given input.
func declared(c *op.Call, shape int) *tensorList {
	return &tensorList{dtype: c.Node.Type("element_dtype"), shape: shapeIn(c.In[shape]), limit: unlimited}
}

func elementShape(c *op.Call) error {
	if shape := listIn(c, c.In[0]).shape; shape.Ranked {
		c.NewOutput(0, shape.Rank()).SetInts(shape.Dims)
	} else {
		c.NewOutput(0).SetInts([]int{op.Unknown})
	}
	return nil
}

// outputItem makes item i an output. An unset one is zeros, of a shape that the hint and the other items settle.
func (l *tensorList) outputItem(c *op.Call, output, i int, hint dense.Tensor) {
	checkIndex(i, l.length)
	if t := l.at(i); t.Valid() {
		c.SetOutput(output, t)
		return
	}
	shape := merged(l.shape, shapeIn(hint))
	if !shape.Known() {
		l.each(func(_ int, t dense.Tensor) { shape = merged(shape, shapeOf(t)) })
	}
	c.NewOutput(output, known(shape)...).Zero()
}

func getItem(c *op.Call) error {
	listIn(c, c.In[0]).outputItem(c, 0, scalarIn(c, 1), c.In[2])
	return nil
}

// admit returns a reference to t, and fails unless it may be an item of l.
func (l *tensorList) admit(t dense.Tensor) dense.Tensor {
	if !l.shape.Compatible(shapeOf(t)) {
		op.Failf("cannot put %s in a %s", t.Type(), l)
	}
	return t.Retain()
}

func setItem(c *op.Call) error {
	l, i := listIn(c, c.In[0]), scalarIn(c, 1)
	s := l.items
	if i >= s.length && c.Node.Bool("resize_if_index_out_of_bounds") {
		s = s.resize(i + 1)
	}
	checkIndex(i, s.length)
	c.SetOutput(0, l.holding(s.with(i, l.admit(c.In[2]))))
	return nil
}

func (l *tensorList) push(t dense.Tensor) dense.Tensor {
	if l.limit != unlimited && l.length >= l.limit {
		op.Failf("cannot push onto a full list: it has %d elements, and max_num_elements is %d", l.length, l.limit)
	}
	return l.holding(l.resize(l.length+1).with(l.length, l.admit(t)))
}

func popBack(c *op.Call) error {
	l := listIn(c, c.In[0])
	if l.length == 0 {
		return status.Invalidf("cannot pop from an empty list")
	}
	l.outputItem(c, 1, l.length-1, c.In[1])
	c.SetOutput(0, l.holding(l.resize(l.length-1)))
	return nil
}

func pushBackBatch(c *op.Call) error {
	out := c.Output(0)
	for i := range out.Len() {
		dense.Copy(out, i, listIn(c, c.In[0].Row(i)).push(c.In[1].Row(i)), 0, 1)
	}
	return nil
}

func concatLists(c *op.Call) error {
	out := c.Output(0)
	for i := range out.Len() {
		a, b := listIn(c, c.In[0].Slice(i, nil)), listIn(c, c.In[1].Slice(i, nil))
		if !a.shape.Equal(b.shape) {
			return status.Invalidf("cannot join a %s and a %s: their element shapes differ", a, b)
		}
		s := a.resize(a.length + b.length)
		b.each(func(j int, t dense.Tensor) { s = s.with(a.length+j, t) })
		dense.Copy(out, i, a.holding(s), 0, 1)
	}
	return nil
}
