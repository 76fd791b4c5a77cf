// Package linalg defines the ops that solve with matrices and decompose them.
//
// Each op is a solver for one set of matrices, written once for float64 and complex128, to which the other dtypes are
// widened. The matrices of a batch are solved in parallel.
package linalg

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

// problem is one member of a batch. The solver may overwrite in, and finds out filled with zeros. A vector is a matrix
// of one row.
type problem[T number] struct {
	*op.Call
	in, out []matrix[T]
}

// size is the shape of a matrix, which a shape function may know only in part.
type size struct{ rows, cols int }

// solver describes an op.
type solver struct {
	// shapes checks the sizes of the input matrices, and returns what follows the batch in the shape of each output.
	// The outputs that it leaves out are not computed, and are empty.
	shapes    func(s *op.Infer, in []size) [][]int
	broadcast bool // whether the batches of the inputs broadcast, or must be equal

	real    func(problem[float64]) error // nil to compute in complex numbers
	complex func(problem[complex128]) error
	grad    func(algebra)
}

func (v solver) define(names ...string) {
	def := op.Def{Shape: v.shape, Kernel: v.kernel}
	if v.grad != nil {
		def.Grad = func(g *op.Backward) { v.grad(algebra{g}) }
	}
	for _, name := range names {
		op.Define(name, def)
	}
}

// matrices returns the number of inputs that are batches of matrices. Any after those are scalars.
func matrices(n *op.Node) (count int) {
	for count < len(n.Sig.Inputs) && n.Sig.Inputs[count].TypeAttr == "T" {
		count++
	}
	return count
}

func (v solver) shape(s *op.Infer) error {
	var batch []int
	sizes := make([]size, matrices(s.Node))
	for i := range sizes {
		dims := s.AtLeastRank(i, 2)
		own := dims[:len(dims)-2]
		sizes[i] = size{dims[len(own)], dims[len(own)+1]}
		switch {
		case i == 0 || v.broadcast:
			batch = s.Broadcast(batch, own)
		case !op.Dims(batch...).Compatible(op.Dims(own...)):
			return status.Invalidf("shapes %s and %s have different batches", s.Input(0), s.Input(i))
		}
	}
	for i := len(sizes); i < s.NumInputs(); i++ {
		s.Scalars(i)
	}
	shapes := v.shapes(s, sizes)
	for i := range s.NumOutputs() {
		if s.Set(i, 0); i < len(shapes) {
			s.Set(i, slices.Concat(batch, shapes[i])...)
		}
	}
	return nil
}

// order returns the size of a matrix that must be square.
func order(s *op.Infer, m size) int {
	return s.Same("the numbers of rows and columns of a matrix that must be square", m.rows, m.cols)
}

func squareShapes(s *op.Infer, in []size) [][]int {
	n := order(s, in[0])
	return [][]int{{n, n}}
}

func (v solver) kernel(n *op.Node) (op.Kernel, error) {
	if v.real != nil && !n.Type("T").IsComplex() {
		return func(c *op.Call) error { return solveAll(c, v.real) }, nil
	}
	return func(c *op.Call) error { return solveAll(c, v.complex) }, nil
}

func solveAll[T number](c *op.Call, solve func(problem[T]) error) error {
	inputs, batch, cost, wanted := c.In[:matrices(c.Node)], []int(nil), 0, 0
	for _, t := range inputs {
		batch = op.Must(op.Broadcast(nil, batch, t.Shape()[:t.Rank()-2]))
		cost += t.Dim(-2) * t.Dim(-1) * min(t.Dim(-2), 64)
	}
	for i := range c.Out {
		wanted += c.Output(i).Len()
	}
	if wanted == 0 {
		return nil
	}
	c.For(dense.Count(batch), team.Grain(cost+64), func(lo, hi int) {
		p := problem[T]{Call: c}
		for _, t := range inputs {
			p.in = append(p.in, zeros[T](c.Stop(), t.Dim(-2), t.Dim(-1)))
		}
		for _, t := range c.Out {
			inner := slices.Concat([]int{1, 1}, t.Shape()[min(len(batch), t.Rank()):])
			if t.Len() == 0 {
				inner = []int{0, 0}
			}
			p.out = append(p.out, zeros[T](c.Stop(), inner[len(inner)-2], inner[len(inner)-1]))
		}
		in, out := flatViews(p.in), flatViews(p.out)
		for member := lo; member < hi; member++ {
			c.Check()
			for i, m := range in {
				own := inputs[i].Shape()[:max(inputs[i].Rank()-2, 0)]
				dense.Convert(m, inputs[i].Slice(rows.Source(member, batch, own)*m.Len(), m.Shape()))
			}
			op.Must(0, solve(p))
			for i, m := range out {
				dense.Convert(c.Out[i].Slice(member*m.Len(), m.Shape()), m)
				m.Zero()
			}
		}
	})
	return nil
}

func flatViews[T number](matrices []matrix[T]) []dense.Tensor {
	return xslices.Map(matrices, func(m matrix[T]) dense.Tensor { return dense.Of(m.data) })
}

// epsilon returns the spacing at 1 of the dtype that the matrices came in.
func (p problem[T]) epsilon() float64 {
	if dtype := p.Node.Type("T"); dtype == dense.Float64 || dtype == dense.Complex128 {
		return 0x1p-52
	}
	return 0x1p-23
}

// poisoned fills the outputs with NaN and reports true, if the input holds something that no iteration converges on.
func (p problem[T]) poisoned() bool {
	if p.in[0].finite() {
		return false
	}
	for _, m := range p.out {
		m.fillNaN()
	}
	return true
}

func setReals[T number](dst matrix[T], values []float64) {
	for i := range dst.data {
		dst.data[i] = ofReal[T](values[i])
	}
}
