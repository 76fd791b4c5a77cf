package sparse

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

// The ops that take the last axis of a tensor as a set or a sequence.
func init() {
	for name, sparse := range map[string][2]bool{
		"DenseToDenseSetOperation": {false, false}, "DenseToSparseSetOperation": {false, true},
		"SparseToSparseSetOperation": {true, true},
	} {
		op.Define(name, op.Def{
			Shape: func(s *op.Infer) error { return setOperationShape(s, sparse) },
			Widen: op.Ints,
			Kernel: op.ByType("T", op.Kernels{
				dense.Int64: setOperation[int64](sparse), dense.String: setOperation[string](sparse),
			}),
			Grad: op.NoGradient,
		})
	}
	op.Define("SetSize", op.Def{
		Shape: func(s *op.Infer) error {
			triple(s, 0, 1, 2)
			s.Set(0, leading(s.ShapeValue(2))...)
			return nil
		},
		Widen:  op.Ints,
		Kernel: op.ByType("T", op.Kernels{dense.Int64: setSize[int64], dense.String: setSize[string]}),
		Grad:   op.NoGradient,
	})
	op.Define("EditDistance", op.Def{Shape: editDistanceShape, Kernel: op.Always(editDistance), Grad: op.NoGradient})
}

// leading returns a shape without its last axis, and fails unless that leaves any.
func leading(shape []int) []int {
	if len(shape) < 2 {
		op.Failf("an input must have rank 2 or more, but has shape %s", dense.FormatShape(shape))
	}
	return slices.Clip(shape[:len(shape)-1])
}

// lists returns a copy of the values along the last axis of t, by their flat position in an array of the given shape.
func lists[T any](t tensor, values []T, shape []int) map[int][]T {
	count(shape) // positions must not overflow
	all, strides := map[int][]T{}, dense.Strides(shape)
	for i, v := range values {
		at := offset(t.at(i), strides)
		all[at] = append(all[at], v)
	}
	return all
}

// setsOf returns the sets of the dense or sparse tensor that starts at an input, sorted, and the shape that they form.
func setsOf[T cmp.Ordered](c *op.Call, first int, sparse bool) (sets map[int][]T, shape []int) {
	if sparse {
		t := bounded(c, first, first+1, first+2)
		if c.Node.Bool("validate_indices") {
			t.checkOrder()
		}
		shape = leading(t.shape)
		sets = lists(t, dense.Data[T](t.values), shape)
	} else {
		t := c.In[first]
		sets, shape = map[int][]T{}, leading(t.Shape())
		for i, v := range dense.Data[T](t) {
			sets[i/t.Dim(-1)] = append(sets[i/t.Dim(-1)], v)
		}
	}
	for at, set := range sets {
		slices.Sort(set)
		sets[at] = slices.Compact(set)
	}
	return sets, shape
}

func setSize[T cmp.Ordered](c *op.Call) error {
	sets, _ := setsOf[T](c, 0, true)
	out := dense.Data[int32](c.ZeroOutput(0))
	for at, set := range sets {
		out[at] = int32(len(set))
	}
	return nil
}

func secondOperand(sparse [2]bool) int {
	if sparse[0] {
		return 3
	}
	return 1
}

func setOperationShape(s *op.Infer, sparse [2]bool) error {
	rank := op.Unknown
	for i, first := range [...]int{0, secondOperand(sparse)} {
		r := s.Input(first).Rank()
		if sparse[i] {
			_, r = triple(s, first, first+1, first+2)
		}
		rank = s.Same("the ranks of the operands", rank, r)
	}
	setTriple(s, op.Unknown, rank)
	return nil
}

// membership returns whether the result of an operation has an element, given which operands do.
func membership(operation string) (func(inA, inB bool) bool, error) {
	switch strings.ToLower(operation) {
	case "a-b":
		return func(_, b bool) bool { return !b }, nil
	case "b-a":
		return func(a, _ bool) bool { return !a }, nil
	case "intersection":
		return func(a, b bool) bool { return a && b }, nil
	case "union":
		return func(_, _ bool) bool { return true }, nil
	}
	return nil, status.Invalidf(`set_operation is %q, and must be "a-b", "b-a", "intersection" or "union"`, operation)
}

// merged returns the distinct elements of a and b, sorted.
func merged[T cmp.Ordered](a, b iter.Seq[T]) []T {
	all := slices.AppendSeq(slices.Collect(a), b)
	slices.Sort(all)
	return slices.Compact(all)
}

func setOperation[T int64 | string](sparse [2]bool) op.Kernel {
	return func(c *op.Call) error {
		keeps := op.Must(membership(c.Node.Str("set_operation")))
		a, shape := setsOf[T](c, 0, sparse[0])
		b, other := setsOf[T](c, secondOperand(sparse), sparse[1])
		if !slices.Equal(shape, other) {
			return status.Invalidf("the operands hold sets in the different shapes %v and %v", shape, other)
		}
		var indices []int64
		var values []T
		index, longest := make([]int64, len(shape)), 0
		for _, at := range merged(maps.Keys(a), maps.Keys(b)) {
			unravel(index, shape, at)
			start := len(values)
			for _, v := range merged(slices.Values(a[at]), slices.Values(b[at])) {
				_, inA := slices.BinarySearch(a[at], v)
				if _, inB := slices.BinarySearch(b[at], v); keeps(inA, inB) {
					indices, values = append(append(indices, index...), int64(len(values)-start)), append(values, v)
				}
			}
			longest = max(longest, len(values)-start)
		}
		c.SetOutput(0, dense.Of(indices, len(values), len(shape)+1))
		c.SetOutput(1, dense.Of(values))
		rows.SetInts(c, 2, append(shape, longest))
		return nil
	}
}

func editDistanceShape(s *op.Infer) error {
	_, a := triple(s, 0, 1, 2)
	_, b := triple(s, 3, 4, 5)
	s.Same("the ranks of the hypothesis and the truth", a, b)
	shape := leading(s.ShapeValue(2))
	for axis, size := range leading(s.ShapeValue(5)) {
		if min(shape[axis], size) == op.Unknown {
			shape[axis] = op.Unknown
		} else {
			shape[axis] = max(shape[axis], size)
		}
	}
	s.Set(0, shape...)
	return nil
}

func editDistance(c *op.Call) error {
	if dtype := c.Node.Type("T"); dtype.IsBoxed() && dtype != dense.String {
		return c.Node.NoKernel("T")
	}
	out, shape, symbols := dense.Data[float32](c.ZeroOutput(0)), c.OutputDims(0), map[string]int{}
	var sequences [2]map[int][]int
	for side := range sequences {
		t := input(c, 3*side, 3*side+1, 3*side+2)
		t.checkBounds(append(slices.Clone(shape), math.MaxInt))
		sequences[side] = lists(t, number(t.values, symbols), shape)
	}
	meter := c.Stop().Meter()
	for _, at := range merged(maps.Keys(sequences[0]), maps.Keys(sequences[1])) {
		truth := sequences[1][at]
		if out[at] = float32(levenshtein(&meter, sequences[0][at], truth)); c.Node.Bool("normalize") {
			out[at] /= float32(len(truth))
		}
	}
	return nil
}

// number returns, for each element of t, a number that only equal elements share.
func number(t dense.Tensor, symbols map[string]int) []int {
	numbers := make([]int, t.Len())
	for i := range numbers {
		var key string
		if t.DType() == dense.String {
			key = dense.Data[string](t)[i]
		} else {
			key = string(t.Row(i).Bytes())
		}
		if symbols[key] == 0 {
			symbols[key] = len(symbols) + 1
		}
		numbers[i] = symbols[key]
	}
	return numbers
}

func levenshtein(meter *team.Meter, a, b []int) int {
	costs := xslices.Iota(len(b) + 1) // of turning the part of a seen so far into each start of b
	for i, x := range a {
		meter.Add(len(costs))
		diagonal := i
		costs[0] = i + 1
		for j, y := range b {
			if x != y {
				diagonal = 1 + min(diagonal, costs[j], costs[j+1])
			}
			diagonal, costs[j+1] = costs[j+1], diagonal
		}
	}
	return costs[len(b)]
}
