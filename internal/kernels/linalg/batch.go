// Package linalg defines the ops that solve with matrices and decompose them.
//
// Each op is a solver for one set of matrices, written once for float32, float64 and complex128, to which the other
// dtypes are widened. Most of the arithmetic is in products. The matrices of a batch are solved in parallel.
package linalg

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/factor"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

// problem is one member of a batch. The solver must leave in as it is, and finds out filled with zeros. Neither has gaps
// between its rows, and a vector is a matrix of one row.
type problem[T number] struct {
	*op.Call
	*space[T]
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

	single  func(problem[float32]) error // nil to compute in float64
	real    func(problem[float64]) error // nil to compute in complex numbers
	complex func(problem[complex128]) error
	// group, which may be nil, solves many small real problems at once. It reports false, and has then written nothing, if
	// one of them is out of the ordinary.
	group func(*group) bool

	grad func(algebra)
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

// smallSide is the most rows and columns of the matrices that are solved in float64 whatever their dtype. Their time
// goes into scalar steps, which are no slower for it.
const smallSide = 32

func (v solver) kernel(n *op.Node) (op.Kernel, error) {
	count, dtype := matrices(n), n.Type("T")
	large := func(t dense.Tensor) bool { return max(t.Dim(-2), t.Dim(-1)) > smallSide }
	return func(c *op.Call) error {
		switch inputs := c.In[:count]; {
		case v.real == nil || dtype.IsComplex():
			solveAll(c, inputs, v.complex, nil)
		case v.single != nil && dtype != dense.Float64 && slices.ContainsFunc(inputs, large):
			solveAll(c, inputs, v.single, nil)
		case slices.ContainsFunc(inputs, large):
			solveAll(c, inputs, v.real, nil)
		default:
			solveAll(c, inputs, v.real, v.group)
		}
		return nil
	}, nil
}

func solveAll[T number](c *op.Call, inputs []dense.Tensor, solve func(problem[T]) error, solveGroup func(*group) bool) {
	batch, cost, wanted := []int(nil), 0, 0
	for _, t := range inputs {
		batch = op.Must(op.Broadcast(nil, batch, t.Shape()[:t.Rank()-2]))
		cost += t.Dim(-2) * t.Dim(-1) * min(t.Dim(-2), 64)
	}
	for i := range c.Out {
		wanted += c.Output(i).Len()
	}
	if wanted == 0 {
		return
	}
	w := work[T]{c, slices.Clone(inputs), batch, dense.Count(batch), solve, solveGroup}
	for i, t := range inputs {
		if w.shares(t) {
			w.inputs[i] = c.Convert(t, dense.DTypeOf[T]())
		}
	}
	grain := team.Grain(cost + 64)
	if w.members < factor.Lanes/2 {
		w.solveGroup = nil
	} else if solveGroup != nil {
		grain = ints.RoundUp(4*grain, factor.Lanes)
	}
	c.Stop().Run(w.members, grain, &w)
}

// work is a whole batch. A tile of it converts its own members, but an input that they share is converted once for all.
type work[T number] struct {
	*op.Call
	inputs     []dense.Tensor
	batch      []int
	members    int
	solve      func(problem[T]) error
	solveGroup func(*group) bool
}

func (w *work[T]) shares(t dense.Tensor) bool { return t.Len() != w.members*t.Dim(-2)*t.Dim(-1) }

// A stack is the matrices of an input or an output for the members of a tile.
type stack[T number] struct {
	size
	data    []T
	sources []int // which matrix each member has, if they share some
}

func (s *stack[T]) member(i int) []T {
	if s.sources != nil {
		i = s.sources[i]
	}
	return s.data[i*s.rows*s.cols:][:s.rows*s.cols]
}

// Do solves members [lo, hi).
func (w *work[T]) Do(lo, hi int) {
	var converted space[T]
	defer converted.release()
	stacks := make([]stack[T], len(w.inputs)+len(w.Out))
	in, out := stacks[:len(w.inputs)], stacks[len(w.inputs):]
	for i, t := range w.inputs {
		s := &in[i]
		if s.size = (size{t.Dim(-2), t.Dim(-1)}); !w.shares(t) {
			s.data = load(&converted.numbers, t, lo*s.rows*s.cols, hi*s.rows*s.cols)
			continue
		}
		s.data, s.sources = dense.Data[T](t), converted.indices.take(hi-lo)
		for j := range s.sources {
			s.sources[j] = rows.Source(lo+j, w.batch, t.Shape()[:t.Rank()-2])
		}
	}
	for i, t := range w.Out {
		s := &out[i]
		s.size = outputSize(t, len(w.batch))
		s.data = blank(&converted.numbers, t, lo*s.rows*s.cols, hi*s.rows*s.cols)
	}
	w.solveStacks(stacks, hi-lo)
	for i, t := range w.Out {
		if s := &out[i]; t.DType() != dense.DTypeOf[T]() {
			dense.Convert(t.Slice(lo*s.rows*s.cols, []int{len(s.data)}), dense.Of(s.data))
		}
	}
}

func (w *work[T]) solveStacks(stacks []stack[T], count int) {
	s, inputs := &space[T]{stop: w.Stop(), epsilon: epsilonOf(w.In[0].DType())}, len(w.inputs)
	defer s.release()
	all := make([]matrix[T], len(stacks))
	var g *group
	if reals, ok := any(stacks).([]stack[float64]); ok && w.solveGroup != nil {
		g = &group{Node: w.Node, in: reals[:inputs], out: reals[inputs:], memory: &s.reals, epsilon: s.epsilon}
	}
	for lo := 0; lo < count; lo += factor.Lanes {
		hi := min(lo+factor.Lanes, count)
		if s.reset(); g != nil {
			if g.lo, g.hi = lo, hi; w.solveGroup(g) {
				continue
			}
		}
		for member := lo; member < hi; member++ {
			for i := range stacks {
				m, from := &all[i], &stacks[i]
				m.data, m.rows, m.cols, m.stride, m.space = from.member(member), from.rows, from.cols, from.cols, s
			}
			op.Must(0, w.solve(problem[T]{w.Call, s, all[:inputs], all[inputs:]}))
			s.reset()
		}
	}
}

// load returns elements [lo, hi) of t as Ts.
func load[T number](memory *arena[T], t dense.Tensor, lo, hi int) []T {
	if t.DType() == dense.DTypeOf[T]() {
		return dense.Data[T](t)[lo:hi]
	}
	data := memory.take(hi - lo)
	dense.Convert(dense.Of(data), t.Slice(lo, []int{hi - lo}))
	return data
}

// blank returns zeros for elements [lo, hi) of t, which are those elements if they are Ts.
func blank[T number](memory *arena[T], t dense.Tensor, lo, hi int) (data []T) {
	if t.DType() == dense.DTypeOf[T]() {
		data = dense.Data[T](t)[lo:hi]
	} else {
		data = memory.take(hi - lo)
	}
	clear(data)
	return data
}

// outputSize returns the size of each member of an output whose first axes are the batch.
func outputSize(t dense.Tensor, batchRank int) size {
	switch rank := t.Rank() - batchRank; {
	case t.Len() == 0:
		return size{}
	case rank == 0:
		return size{1, 1}
	case rank == 1:
		return size{1, t.Dim(-1)}
	}
	return size{t.Dim(-2), t.Dim(-1)}
}

// epsilonOf returns the spacing at 1 of a dtype, or of float32 for the halves.
func epsilonOf(dtype dense.DType) float64 {
	if dtype == dense.Float64 || dtype == dense.Complex128 {
		return 0x1p-52
	}
	return 0x1p-23
}

// poisoned fills the outputs with NaN and reports true, if a matrix of that norm holds something that no iteration
// converges on.
func (p problem[T]) poisoned(norm float64) bool {
	if norm <= math.MaxFloat64 {
		return false
	}
	for _, m := range p.out {
		m.fillNaN()
	}
	return true
}
