package contract

import (
	"cmp"
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// The operands of a contraction.
const (
	left = iota
	right
	out
)

// An axis is one loop of a contraction, with its stride in each operand: 0 where the operand lacks it, and the sum of
// several strides along a diagonal.
type axis struct {
	size    int
	strides [3]int
}

// A role is the set of the operands that have an axis.
type role uint8

const (
	batchRole = role(1<<left | 1<<right | 1<<out)
	rowRole   = role(1<<left | 1<<out)
	colRole   = role(1<<right | 1<<out)
	sumRole   = role(1<<left | 1<<right)
)

func (a axis) role() role {
	var r role
	for operand, stride := range a.strides {
		if stride != 0 {
			r |= 1 << operand
		}
	}
	return r
}

func volume(axes []axis) int {
	n := 1
	for _, a := range axes {
		n *= a.size
	}
	return n
}

// A schedule computes a contraction as a batch of strided matrix products. It copies an operand only if strides cannot
// describe it as matrices.
type schedule struct {
	shapes [][]int
	output []int
	empty  bool // there is nothing to sum
	sparse bool // the output must begin as zeros

	plain []axis // if set, there are no matrices to speak of, and these loops do all the work

	swapped bool // the second input is the left operand
	batch   []axis
	m, k, n axis
	copies  [3]relayout
}

// A relayout is a temporary of size elements, and the loops that copy from left to out: to the temporary for an
// input, and from it for the output.
type relayout struct {
	size int
	axes []axis
}

func newSchedule(b *binding, shapes [][]int) *schedule {
	s := &schedule{shapes: shapes, output: b.outputDims()}
	byLabel := map[int]axis{}
	describe := func(operand int, labels, dims []int) {
		for i, stride := range dense.Strides(dims) {
			if s.empty = s.empty || dims[i] == 0; dims[i] > 1 {
				a := byLabel[labels[i]]
				s.sparse = s.sparse || a.strides[out] != 0
				a.size = dims[i]
				a.strides[operand] += stride
				byLabel[labels[i]] = a
			}
		}
	}
	for i, dims := range shapes {
		describe(i, b.inputs[i], dims)
	}
	describe(out, b.output, s.output)
	axes := slices.Collect(maps.Values(byLabel))
	if s.empty {
		return s
	}

	if len(shapes) == 1 || !slices.ContainsFunc(axes, func(a axis) bool { return a.role() != batchRole }) {
		s.plain, s.sparse = loops(axes), true
		return s
	}
	if s.swapped = slices.ContainsFunc(axes, func(a axis) bool { return a.role() == rowRole && a.strides[out] == 1 }) &&
		slices.ContainsFunc(axes, func(a axis) bool { return a.role() == colRole }); s.swapped {
		for i := range axes {
			axes[i].strides[left], axes[i].strides[right] = axes[i].strides[right], axes[i].strides[left]
		}
	}
	axes = loops(axes)
	for _, operand := range []int{left, right} {
		if len(with(axes, 1<<operand)) > 0 || len(with(axes, sumRole)) > 1 {
			axes = s.relayout(axes, operand)
		}
	}
	if cols := with(axes, colRole); len(cols) > 0 && cols[len(cols)-1].strides[out] != 1 {
		axes, s.sparse = s.relayout(axes, out), true
	}
	s.n, axes = take(axes, colRole, func(a axis) int { return -a.strides[out] })
	s.m, axes = take(axes, rowRole, func(a axis) int { return a.size })
	s.k, s.batch = take(axes, sumRole, func(a axis) int { return a.size })
	return s
}

// share returns the number of products, and whether threads share out those, in tiles of grain, or else each product.
func (s *schedule) share() (count, grain int, whole bool) {
	count, work := volume(s.batch), s.m.size*s.k.size*s.n.size
	return count, team.Grain(work/8 + 64), count > 1 && (work < 1<<20 || count >= 4*team.Size())
}

// offsets returns where each operand of product i begins.
func (s *schedule) offsets(i int) (at struct{ left, right, out int }) {
	for j := len(s.batch) - 1; i > 0; j-- {
		a, index := &s.batch[j], i
		if i = 0; index >= a.size {
			i, index = index/a.size, index%a.size
		}
		at.left, at.right, at.out = at.left+index*a.strides[left], at.right+index*a.strides[right], at.out+index*a.strides[out]
	}
	return at
}

func with(axes []axis, r role) []axis {
	return slices.DeleteFunc(slices.Clone(axes), func(a axis) bool { return a.role() != r })
}

// take removes the best axis of a role, or makes one of size 1.
func take(axes []axis, r role, merit func(axis) int) (axis, []axis) {
	candidates := with(axes, r)
	if len(candidates) == 0 {
		return axis{size: 1}, axes
	}
	best := slices.MaxFunc(candidates, func(a, b axis) int { return cmp.Compare(merit(a), merit(b)) })
	return best, slices.DeleteFunc(axes, func(a axis) bool { return a == best })
}

// loops orders axes from the outermost to the innermost, joins those that continue each other in every operand, and
// returns at least one.
func loops(axes []axis) []axis {
	slices.SortFunc(axes, func(a, b axis) int {
		return cmp.Or(b.strides[out]-a.strides[out], b.strides[left]-a.strides[left], b.strides[right]-a.strides[right])
	})
	joined := []axis{{size: 1}}
	for _, a := range axes {
		last := &joined[len(joined)-1]
		span := [3]int{a.size * a.strides[left], a.size * a.strides[right], a.size * a.strides[out]}
		if last.size == 1 || last.strides == span {
			*last = axis{last.size * a.size, a.strides}
		} else {
			joined = append(joined, a)
		}
	}
	return joined
}

// relayout moves an operand to a temporary with the layout of a batch of row-major matrices, summing over the axes
// that no other operand has, and returns the axes that remain.
func (s *schedule) relayout(axes []axis, operand int) []axis {
	via, from, to := relayout{size: 1}, left, out
	if operand == out {
		from, to = to, from
	}
	var rest []axis
	for _, r := range []role{colRole, sumRole, rowRole, batchRole, 1 << left, 1 << right} {
		for _, a := range slices.Backward(with(axes, r)) {
			if r&(1<<operand) != 0 {
				move := axis{size: a.size}
				move.strides[from], a.strides[operand] = a.strides[operand], 0
				if a.role() != 0 {
					move.strides[to], a.strides[operand] = via.size, via.size
					via.size *= a.size
				}
				via.axes = append(via.axes, move)
			}
			if a.role() != 0 {
				rest = append(rest, a)
			}
		}
	}
	via.axes = loops(via.axes)
	s.copies[operand] = via
	return loops(rest)
}
