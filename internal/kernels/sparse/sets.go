package sparse

import (
	"cmp"
	"hash/maphash"
	"iter"
	"math"
	"math/bits"
	"slices"
	"strings"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compute/order"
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
		Kernel: op.ByType("T", op.Kernels{dense.Int64: setSize(distinct[int64]), dense.String: setSize(unrepeated)}),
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

// A list is the values along the last axis of a tensor, at a flat position in an array of the other axes.
type list[T any] struct {
	at     int
	values []T
}

// lists copies the lists of t that are not empty into room, and returns them in order of their position in a shape.
func lists[T any](c *op.Call, t tensor, room, values []T, shape []int) (all []list[T]) {
	count(shape) // positions must not overflow
	places, strides := points{op.Scratch[int64](c, t.n), t.n, 1}, dense.Strides(shape)
	clear(places.flat)
	for axis, stride := range strides {
		for i := range places.flat {
			places.flat[i] += t.flat[i*t.rank+axis] * int64(stride)
		}
	}
	if slices.IsSorted(places.flat) {
		dense.CopySlice(room, values)
		for start, end := 0, 0; start < t.n; start = end {
			for end < t.n && places.flat[end] == places.flat[start] {
				end++
			}
			all = append(all, list[T]{int(places.flat[start]), room[start:end]})
		}
		return all
	}
	for group := range places.groups {
		for i, from := range group {
			room[i] = values[from]
		}
		all, room = append(all, list[T]{int(places.flat[group[0]]), room[:len(group)]}), room[len(group):]
	}
	return all
}

// sideBySide yields each position at which a or b has a list, in order, with the values of both.
func sideBySide[T any](a, b []list[T]) iter.Seq2[int, [2][]T] {
	return func(yield func(int, [2][]T) bool) {
		for more := true; more && len(a)+len(b) > 0; {
			var both [2][]T
			at := math.MaxInt
			if len(b) > 0 {
				at = b[0].at
			}
			if len(a) > 0 && a[0].at <= at {
				at, both[0], a = a[0].at, a[0].values, a[1:]
			}
			if len(b) > 0 && b[0].at == at {
				both[1], b = b[0].values, b[1:]
			}
			more = yield(at, both)
		}
	}
}

// setsOf returns the sets of the dense or sparse tensor that starts at an input, as reduce leaves them, and the shape
// that they form.
func setsOf[T int64 | string](c *op.Call, first int, sparse bool, reduce func([]T) []T) (sets []list[T], shape []int) {
	if sparse {
		t := bounded(c, first, first+1, first+2)
		if c.Node.Bool("validate_indices") {
			t.checkOrder()
		}
		shape = leading(t.shape)
		sets = lists(c, t, op.Scratch[T](c, t.n), dense.Data[T](t.values), shape)
	} else {
		t := c.In[first]
		shape = leading(t.Shape())
		for row := range slices.Chunk(slices.Clone(dense.Data[T](t)), max(t.Dim(-1), 1)) {
			sets = append(sets, list[T]{len(sets), row})
		}
	}
	c.For(len(sets), team.Grain(64*c.In[first].Len()/max(len(sets), 1)), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			sets[i].values = reduce(sets[i].values)
		}
	})
	return sets, shape
}

// distinct sorts values, and drops those that repeat.
func distinct[T cmp.Ordered](values []T) []T {
	if numbers, ok := any(values).([]int64); ok {
		room, buffer := scratch.Get[uint64](4 * len(numbers))
		defer buffer.Release()
		entries := order.Entries(room)
		for i, v := range numbers {
			entries[i].Key = uint64(v) + 1<<63
		}
		for i, e := range order.Sort(team.Never, entries[:len(numbers)], entries[len(numbers):]) {
			numbers[i] = int64(e.Key - 1<<63)
		}
	} else {
		slices.Sort(values)
	}
	return slices.Compact(values)
}

// unrepeated drops the strings that repeat, and leaves the others in their order.
func unrepeated(values []string) []string {
	slots, buffer := scratch.Get[int](4 << bits.Len(uint(len(values)))) // each is 0, or one more than a place in values
	defer buffer.Release()
	clear(slots)
	seed, mask, n := maphash.MakeSeed(), uint64(len(slots)-1), 0
	for _, v := range values {
		at := maphash.String(seed, v) & mask
		for slots[at] != 0 && values[slots[at]-1] != v {
			at = (at + 1) & mask
		}
		if slots[at] == 0 {
			values[n], slots[at], n = v, n+1, n+1
		}
	}
	return values[:n]
}

func setSize[T int64 | string](reduce func([]T) []T) op.Kernel {
	return func(c *op.Call) error {
		sets, _ := setsOf(c, 0, true, reduce)
		out := dense.Data[int32](c.ZeroOutput(0))
		for _, set := range sets {
			out[set.at] = int32(len(set.values))
		}
		return nil
	}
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

// appendKept appends the elements of two sorted sets that an operation keeps, in order.
func appendKept[T cmp.Ordered](dst, a, b []T, keeps func(inA, inB bool) bool) []T {
	onlyA, onlyB, both := keeps(true, false), keeps(false, true), keeps(true, true)
	for len(a) > 0 && len(b) > 0 {
		v, keep := a[0], both
		switch cmp.Compare(a[0], b[0]) {
		case -1:
			keep, a = onlyA, a[1:]
		case 1:
			v, keep, b = b[0], onlyB, b[1:]
		default:
			a, b = a[1:], b[1:]
		}
		if keep {
			dst = append(dst, v)
		}
	}
	if onlyA {
		dst = append(dst, a...)
	}
	if onlyB {
		dst = append(dst, b...)
	}
	return dst
}

func setOperation[T int64 | string](sparse [2]bool) op.Kernel {
	return func(c *op.Call) error {
		keeps := op.Must(membership(c.Node.Str("set_operation")))
		a, shape := setsOf(c, 0, sparse[0], distinct[T])
		b, other := setsOf(c, secondOperand(sparse), sparse[1], distinct[T])
		if !slices.Equal(shape, other) {
			return status.Invalidf("the operands hold sets in the different shapes %v and %v", shape, other)
		}
		most := 0
		for _, both := range sideBySide(a, b) {
			most += len(both[0]) + len(both[1])
		}
		var results []list[T]
		values, longest := op.Scratch[T](c, most)[:0], 0
		for at, both := range sideBySide(a, b) {
			start := len(values)
			values = appendKept(values, both[0], both[1], keeps)
			results, longest = append(results, list[T]{at, values[start:]}), max(longest, len(values)-start)
		}
		copy(dense.Data[T](c.NewOutput(1, len(values))), values)
		out, index := dense.Data[int64](c.NewOutput(0, len(values), len(shape)+1)), make([]int64, len(shape)+1)
		for _, result := range results {
			unravel(index, shape, result.at)
			for i := range result.values {
				index[len(shape)] = int64(i)
				out = out[copy(out, index):]
			}
		}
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
	out, shape, symbols := dense.Data[float32](c.ZeroOutput(0)), c.OutputDims(0), symbolsOf(c, c.In[1], c.In[4])
	var sequences [2][]list[int64]
	for side := range sequences {
		t := input(c, 3*side, 3*side+1, 3*side+2)
		t.checkBounds(append(slices.Clone(shape), math.MaxInt))
		sequences[side] = lists(c, t, op.Scratch[int64](c, t.n), symbols[side], shape)
	}
	meter := c.Stop().Meter()
	for at, both := range sideBySide(sequences[0], sequences[1]) {
		if out[at] = float32(levenshtein(&meter, both[0], both[1])); c.Node.Bool("normalize") {
			out[at] /= float32(len(both[1]))
		}
	}
	return nil
}

// symbolsOf returns, for each element of a and of b, a number that only elements with the same bytes share.
func symbolsOf(c *op.Call, a, b dense.Tensor) (symbols [2][]int64) {
	size, known := a.DType().Size(), map[string]int64(nil)
	if size > 8 {
		known = make(map[string]int64, min(a.Len()+b.Len(), 1<<16))
	}
	for side, t := range [...]dense.Tensor{a, b} {
		if size <= 8 {
			word := [...]dense.DType{1: dense.Int8, 2: dense.Int16, 4: dense.Int32, 8: dense.Int64}[size]
			symbols[side] = dense.Data[int64](c.Convert(dense.At(word, t.Pointer(), t.Shape(), t.Len()), dense.Int64))
			continue
		}
		symbols[side] = op.Scratch[int64](c, t.Len())
		for i := range symbols[side] {
			var key string
			if t.DType() == dense.String {
				key = dense.Data[string](t)[i]
			} else {
				key = unsafe.String(&t.Bytes()[i*size], size)
			}
			symbol, ok := known[key]
			if !ok {
				symbol = int64(len(known))
				known[key] = symbol
			}
			symbols[side][i] = symbol
		}
	}
	return symbols
}

func levenshtein(meter *team.Meter, a, b []int64) int {
	costs := xslices.Iota(len(b) + 1)[1:] // of turning the part of a seen so far into each start of b
	distance := len(b)
	for i, x := range a {
		meter.Add(len(b) + 1)
		distance = advance(costs, b, x, i)
	}
	return distance
}

// advance updates the costs for one more symbol x, after so many others, and returns the cost of the whole of b.
func advance(costs []int, b []int64, x int64, seen int) int {
	diagonal, left := seen, seen+1
	for j, above := range costs[:len(b)] {
		left = min(min(diagonal+holds(x != b[j]), above+1), left+1)
		diagonal, costs[j] = above, left
	}
	return left
}
