package state

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/kernels/internal/variables"
	"github.com/runnel-ml/runnel/internal/op"
)

// optimizer is one update rule, which serves the dense op and the sparse one. Where there is no tuned form, every
// dtype is widened a block at a time, so the formula is written once.
type optimizer struct {
	real    func(*step[float64])
	complex func(*step[complex128]) // nil if the rule needs ordered numbers
	tuned   func(*settings[float64], operands[float32]) bool
	check   func(*settings[float64]) error
	sparse  bool // whether there is a ResourceSparseApply op
}

const (
	maxVariables = 4   // the weights and their slots
	blockLength  = 512 // elements that stay in the nearest cache through every pass of a rule
)

// operands are equally long stretches of the weights, their slots in the op's order, and the gradient.
type operands[T any] struct{ w, a, b, c, grad []T }

// settings are an op's scalar inputs and attributes.
type settings[T any] struct {
	lr, alpha, epsilon, rho, momentum, beta1, beta2, beta1Power, beta2Power T
	l1, l2, shrinkage, lrPower, signDecay, globalStep                       T
	nesterov, updateSlots, multiplyLinear                                   bool
}

func (s *settings[T]) field(input string) *T {
	switch input {
	case "lr":
		return &s.lr
	case "alpha", "logbase":
		return &s.alpha
	case "epsilon":
		return &s.epsilon
	case "rho":
		return &s.rho
	case "momentum":
		return &s.momentum
	case "beta", "beta1":
		return &s.beta1
	case "beta2":
		return &s.beta2
	case "beta1_power":
		return &s.beta1Power
	case "beta2_power":
		return &s.beta2Power
	case "l1":
		return &s.l1
	case "l2":
		return &s.l2
	case "l2_shrinkage":
		return &s.shrinkage
	case "lr_power":
		return &s.lrPower
	case "sign_decay":
		return &s.signDecay
	case "global_step":
		return &s.globalStep
	}
	return nil
}

// step is what a rule works on.
type step[T any] struct {
	*settings[T]
	operands[T]
}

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
	switch dtype := n.Type("T"); {
	case dtype.IsFloat():
		return optimizerKernel(n, o.real, o.tuned, o.check), nil
	case dtype.IsComplex() && o.complex != nil:
		return optimizerKernel(n, o.complex, nil, nil), nil
	}
	return nil, n.NoKernel("T")
}

// update is one call of an optimizer.
type update[T number] struct {
	settings[T]
	rule   func(*step[T])
	tuned  func(*settings[T], operands[float32]) bool
	values [maxVariables]dense.Tensor
	count  int // of values
	grad   dense.Tensor
}

func optimizerKernel[T number](n *op.Node, rule func(*step[T]), tuned func(*settings[T], operands[float32]) bool,
	check func(*settings[T]) error,
) op.Kernel {
	template := update[T]{rule: rule, settings: settings[T]{nesterov: n.Bool("use_nesterov"),
		updateSlots: n.Bool("update_slots"), multiplyLinear: n.Bool("multiply_linear_by_lr")}}
	if n.Type("T") == dense.Float32 {
		template.tuned = tuned
	}
	grad, sparse := gradientInput(n), isSparse(n)
	count := slices.IndexFunc(n.InTypes, func(d dense.DType) bool { return d != dense.Resource })
	template.count = count
	return func(c *op.Call) error {
		u := template
		u.grad = c.In[grad]
		for i, arg := range n.Sig.Inputs {
			if field := u.field(arg.Name); field != nil {
				*field = scalar[T](c.In[i])
			}
		}
		if check != nil {
			if err := check(&u.settings); err != nil {
				return err
			}
		}
		var room [maxVariables]*op.Variable
		held := room[:count]
		for i := range held {
			held[i] = variables.Of(c, i, u.grad.DType())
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

func scalar[T number](t dense.Tensor) T {
	if t.DType() == dense.Float32 {
		return ofReal[T](t.Float(0))
	}
	return dense.Data[T](t.As(dense.DTypeOf[T]()))[0]
}

// Do implements team.Task for a dense gradient.
func (u *update[T]) Do(lo, hi int) { u.apply(lo, lo, hi-lo) }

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
	width := dense.Count(w.Shape()[1:])
	for i, row := range indices {
		u.apply(row*width, i*width, width)
	}
	return nil
}

// apply updates n elements of the variables from the offset at, with those of the gradient from gradAt.
func (u *update[T]) apply(at, gradAt, n int) {
	for ; n > 0 && u.tuned != nil; at, gradAt, n = at+tunedLength, gradAt+tunedLength, n-tunedLength {
		if !u.tuned(&u.settings, u.float32s(at, gradAt, min(n, tunedLength))) {
			break
		}
	}
	if n > 0 {
		u.applyWide(at, gradAt, n)
	}
}

func (u *update[T]) applyWide(at, gradAt, n int) {
	var pool *dense.Pool // the shared one, since tiles run in parallel
	room := pool.Flat(dense.DTypeOf[T](), (maxVariables+1)*blockLength)
	defer pool.Release(room)
	s, shape := &step[T]{settings: &u.settings}, []int{0}
	for ; n > 0; at, gradAt, n = at+blockLength, gradAt+blockLength, n-blockLength {
		shape[0] = min(n, blockLength)
		block := func(i int) dense.Tensor { return room.Slice(i*blockLength, shape) }
		for i, operand := range [...]*[]T{&s.w, &s.a, &s.b, &s.c, &s.grad} {
			*operand = dense.Data[T](block(i))
		}
		dense.Convert(block(maxVariables), u.grad.Slice(gradAt, shape))
		for i, value := range u.values[:u.count] {
			dense.Convert(block(i), value.Slice(at, shape))
		}
		u.rule(s)
		for i, value := range u.values[:u.count] {
			dense.Convert(value.Slice(at, shape), block(i))
		}
	}
}

func (u *update[T]) float32s(at, gradAt, n int) operands[float32] {
	var parts [maxVariables][]float32
	for i, value := range u.values[:u.count] {
		parts[i] = dense.Data[float32](value)[at : at+n]
	}
	return operands[float32]{parts[0], parts[1], parts[2], parts[3], dense.Data[float32](u.grad)[gradAt : gradAt+n]}
}
