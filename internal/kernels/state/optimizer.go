package state

import (
	"slices"
	"strings"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/descent"
	"github.com/runnel-ml/runnel/internal/kernels/internal/variables"
	"github.com/runnel-ml/runnel/internal/op"
)

const (
	maxVariables = 4    // the weights and their slots
	blockLength  = 512  // elements that stay in the nearest cache between their conversions
	callLength   = 8192 // elements of one call of a kernel
)

func init() {
	for name, o := range optimizers() {
		op.Define("ResourceApply"+name, plain(optimizerShape, o.kernel))
		if o.sparse {
			op.Define("ResourceSparseApply"+name, plain(optimizerShape, o.kernel))
		}
	}
}

func gradientInput(n *op.Node) int {
	return slices.IndexFunc(n.Sig.Inputs, func(a op.Arg) bool { return a.Name == "grad" || a.Name == "delta" })
}

func isSparse(n *op.Node) bool { return strings.HasPrefix(n.Op, "ResourceSparse") }

func optimizerShape(s *op.Infer) error {
	grad := gradientInput(s.Node)
	for i, arg := range s.Sig.Inputs {
		if arg.Name == "indices" {
			s.Same("the numbers of indices and of rows of the gradient", s.WithRank(i, 1)[0], s.AtLeastRank(grad, 1)[0])
		} else if i != grad && arg.Type != dense.Resource {
			s.Scalars(i)
		}
	}
	return nil
}

func (o optimizer) kernel(n *op.Node) (op.Kernel, error) {
	switch dtype, rule := n.Type("T"), o.ruleOf(n); {
	case dtype == dense.Float64 || dtype.IsFloat() && o.delicate:
		return optimizerKernel[float64](n, rule), nil
	case dtype.IsFloat():
		return optimizerKernel[float32](n, rule), nil
	case dtype == dense.Complex64 && !rule.IsReal() && !o.delicate:
		return optimizerKernel[complex64](n, rule), nil
	case dtype.IsComplex() && !rule.IsReal():
		return optimizerKernel[complex128](n, rule), nil
	}
	return nil, n.NoKernel("T")
}

// update is one call of an optimizer, which computes in T.
type update[T descent.Number] struct {
	step   descent.Step[T] // without its operands
	rule   descent.Rule
	values [maxVariables]dense.Tensor
	count  int // of values
	grad   dense.Tensor

	// apart has each mention of a variable computed from a copy of its own, and the last one kept. That is what
	// TensorFlow's dense ops do if they are given a variable twice.
	apart bool
}

func optimizerKernel[T descent.Number](n *op.Node, rule descent.Rule) op.Kernel {
	grad, sparse := gradientInput(n), isSparse(n)
	count := slices.IndexFunc(n.InTypes, func(d dense.DType) bool { return d != dense.Resource })
	return func(c *op.Call) (err error) {
		var s settings
		for i, arg := range n.Sig.Inputs {
			if field := s.field(arg.Name); field != nil {
				*field = scalar(c.In[i])
			}
		}
		u := update[T]{count: count, grad: c.In[grad]}
		if u.step, u.rule, err = stepOf[T](n, rule, &s); err != nil {
			return err
		}
		var room [maxVariables]*op.Variable
		held := room[:count]
		for i := range held {
			held[i] = variables.Of(c, i, u.grad.DType())
			u.apart = u.apart || !sparse && slices.Contains(held[:i], held[i])
		}
		var rows dense.Tensor
		if sparse {
			rows = c.In[grad+1]
		}
		return variables.UpdateAll(c, held, rows, u.values[:count], func() error {
			for i, value := range u.values[1:count] {
				if err := variables.CheckSameShape(held[0], u.values[0], n.InputName(i+1), value); err != nil {
					return err
				}
			}
			if sparse {
				return u.applyRows(rows.Ints())
			}
			if err := variables.CheckSameShape(held[0], u.values[0], "its gradient", u.grad); err != nil {
				return err
			}
			team.Never.Run(u.grad.Len(), team.Grain(count+1), &u)
			return nil
		})
	}
}

func scalar(t dense.Tensor) complex128 {
	if t.DType().IsComplex() {
		return dense.Data[complex128](t.As(dense.Complex128))[0]
	}
	return complex(t.Float(0), 0)
}

// Do implements team.Task for a dense gradient.
func (u *update[T]) Do(lo, hi int) {
	step := u.step
	u.apply(&step, lo, lo, hi-lo)
}

// applyRows takes the rows one after another, so that a repeated index is updated once for each mention.
func (u *update[T]) applyRows(indices []int) error {
	w := u.values[0]
	if w.Rank() == 0 || !slices.Equal(w.Shape()[1:], u.grad.Shape()[1:]) {
		return status.Invalidf("the gradient %s does not hold rows of the variable, which is %s", u.grad.Type(),
			w.Type())
	}
	for i, row := range indices {
		if row < 0 || row >= w.Dim(0) {
			return status.Invalidf("indices[%d] = %d is not in [0, %d)", i, row, w.Dim(0))
		}
	}
	width, step := dense.Count(w.Shape()[1:]), u.step
	for i, row := range indices {
		u.apply(&step, row*width, i*width, width)
	}
	return nil
}

// apply updates n elements of the variables from the offset at, with those of the gradient from gradAt.
func (u *update[T]) apply(s *descent.Step[T], at, gradAt, n int) {
	operands := [...]*[]T{&s.W, &s.A, &s.B, &s.C}
	dtype, wide := u.grad.DType(), dense.DTypeOf[T]()
	if dtype == wide && !u.apart {
		for done := 0; done < n; done += callLength {
			for i, value := range u.values[:u.count] {
				*operands[i] = dense.Data[T](value)[at+done:]
			}
			s.Grad = dense.Data[T](u.grad)[gradAt+done : gradAt+min(done+callLength, n)]
			s.Apply(u.rule)
		}
		return
	}
	room, buffer := scratch.Get[T]((u.count + 1) * blockLength)
	defer buffer.Release()
	element := func(t dense.Tensor, i int) unsafe.Pointer { return unsafe.Add(t.Pointer(), i*dtype.Size()) }
	for done := 0; done < n; done += blockLength {
		length := min(blockLength, n-done)
		s.Grad = room[u.count*blockLength:][:length]
		dense.ConvertAt(unsafe.Pointer(&s.Grad[0]), element(u.grad, gradAt+done), wide, dtype, length)
		for i, value := range u.values[:u.count] {
			*operands[i] = room[i*blockLength:]
			dense.ConvertAt(unsafe.Pointer(&room[i*blockLength]), element(value, at+done), wide, dtype, length)
		}
		s.Apply(u.rule)
		for i, value := range u.values[:u.count] {
			dense.ConvertAt(element(value, at+done), unsafe.Pointer(&room[i*blockLength]), dtype, wide, length)
		}
	}
}
