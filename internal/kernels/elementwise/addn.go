package elementwise

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("AddN", op.Def{
		Shape: addNShape, Kernel: addNKernel, Widen: op.Halves, SelfWidening: true, Saves: op.SavesNothing,
		Grad: func(g *op.Backward) {
			for i := range g.Inputs {
				g.Set(i, g.Upstream(0))
			}
		},
	})
}

func addNKernel(n *op.Node) (op.Kernel, error) {
	switch dtype := n.Type("T"); {
	case len(n.InTypes) == 1:
		return identity, nil
	case dtype == dense.Variant:
		return addVariants, nil
	case dtype.IsFloat() || dtype.IsInteger() || dtype.IsComplex():
		return addNumbers, nil
	}
	return nil, n.NoKernel("T")
}

func addNumbers(c *op.Call) error {
	s, forwarded := summation{terms: c.In}, false
	for i := 0; i < len(c.In) && !forwarded; i++ {
		s.total, forwarded = c.Forward(i, 0)
	}
	if !forwarded {
		s.total = c.OutputLike(0, c.In[0])
	}
	const line = 64 // elements that fill whole cache lines
	if n, grain := s.total.Len(), max(team.Grain(len(c.In)/4)&^(line-1), line); n > grain {
		summing.Run(c.Stop(), n, grain, s)
	} else {
		s.run(0, n)
	}
	return nil
}

type summation struct {
	total dense.Tensor
	terms []dense.Tensor
}

var summing = team.Loop[summation]{Body: (*summation).run}

func (s *summation) run(lo, hi int) {
	var room [16]unsafe.Pointer
	dtype, n, terms := s.total.DType(), hi-lo, room[:0]
	offset := lo * dtype.Size()
	for _, t := range s.terms {
		terms = append(terms, unsafe.Add(t.Pointer(), offset))
	}
	if dtype.IsComplex() {
		dtype, n = counterpart(dtype), 2*n
	}
	vec.Total(dtype, unsafe.Add(s.total.Pointer(), offset), terms, n)
}

func addNShape(s *op.Infer) error {
	shape := s.Input(0)
	for i := 1; i < s.NumInputs(); i++ {
		if !shape.Compatible(s.Input(i)) {
			return status.Invalidf("all inputs must have one shape, but input %d has %s, not %s", i, s.Input(i), shape)
		}
		shape = shape.Merge(s.Input(i))
	}
	s.SetShape(0, shape)
	return nil
}

func identity(c *op.Call) error {
	c.SetOutput(0, c.In[0])
	return nil
}

// Addend is the content of a variant that AddN can sum, such as a list of tensors.
type Addend interface {
	// AddVariant returns the sum of the receiver and other, and changes neither.
	AddVariant(env *op.Env, other any) (any, error)
}

func addVariants(c *op.Call) error {
	sums := dense.Data[any](c.Output(0))
	copy(sums, dense.Data[any](c.In[0]))
	for _, t := range c.In[1:] {
		for i, other := range dense.Data[any](t) {
			addend, ok := sums[i].(Addend)
			if !ok {
				return status.Invalidf("a variant that holds %T cannot be added", sums[i])
			}
			sums[i] = op.Must(addend.AddVariant(c.Env.Inner(), other))
		}
	}
	return nil
}
