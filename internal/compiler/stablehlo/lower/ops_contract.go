package lower

import (
	"fmt"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define(matMul, nil, "MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
	define(einsum, nil, "Einsum")
}

// FLOPs returns twice the number of multiplications in a product or a convolution, and zero for any other op.
func FLOPs(n *op.Node, in, out []Type) int64 {
	count := 0
	switch {
	case n.Op == "MatMul" || strings.HasPrefix(n.Op, "BatchMatMul"):
		inner := in[0].rank() - 1
		if n.Bool("transpose_a") || n.Bool("adj_x") {
			inner--
		}
		count = out[0].count() * in[0].Dims[inner]
	case n.Op == "Einsum":
		inputs, _ := subscripts(n.Str("equation"), in, out[0].rank())
		count = 1
		for _, size := range labelSizes(inputs, in) {
			count *= size
		}
	case slices.Contains(convolutions, n.Op):
		filter, y := in[1], out[0]
		if strings.Contains(n.Op, "Backprop") {
			y = in[2]
		}
		if strings.Contains(n.Op, "BackpropFilter") {
			filter = out[0]
		}
		taps := filter.Dims[:filter.rank()-1]
		if strings.HasPrefix(n.Op, "Depthwise") {
			taps = taps[:len(taps)-1]
		}
		count = y.count() * dense.Count(taps)
	}
	return 2 * int64(count)
}

// Axes are labelled by numbers: a letter by its code, and a batch axis by its distance from the last one, negated.
func batchLabels(n int) []int { return span(-n, 0) }

func matMul(c *call) *value {
	operand := func(i int, rows, columns int, transposed, adjoint string) labelled {
		x := c.in[i].as(c.n.OutTypes[0])
		if c.n.Bool(transposed) || c.n.Bool(adjoint) {
			rows, columns = columns, rows
		}
		if c.n.Bool(adjoint) {
			x = x.conj()
		}
		return labelled{x, append(batchLabels(x.rank()-2), rows, columns)}
	}
	return contract(append(batchLabels(len(c.dims())-2), 'i', 'j'),
		operand(0, 'i', 'k', "transpose_a", "adj_x"), operand(1, 'k', 'j', "transpose_b", "adj_y"))
}

// subscripts returns the labels of an equation that the shape function has accepted.
func subscripts(equation string, in []Type, rank int) (inputs [][]int, output []int) {
	parse := func(text string, rank int) []int {
		code := func(b byte) int { return int(b) }
		before, after, _ := strings.Cut(text, "...")
		return slices.Concat(xslices.Map([]byte(before), code), batchLabels(rank-len(before)-len(after)),
			xslices.Map([]byte(after), code))
	}
	left, right, _ := strings.Cut(equation, "->")
	for i, text := range strings.Split(left, ",") {
		inputs = append(inputs, parse(text, in[i].rank()))
	}
	return inputs, parse(right, rank)
}

func labelSizes(labels [][]int, in []Type) map[int]int {
	sizes := map[int]int{}
	for i, t := range in {
		for axis, label := range labels[i] {
			if size, seen := sizes[label]; !seen || size == 1 {
				sizes[label] = t.Dims[axis]
			}
		}
	}
	return sizes
}

func einsum(c *call) *value {
	inputs, output := subscripts(c.n.Str("equation"), typesOf(c.in), len(c.dims()))
	operands := xslices.Map(span(0, len(c.in)), func(i int) labelled {
		x, firsts := diagonal(c.in[i], inputs[i])
		return labelled{x.sum(except(x.rank(), firsts...)...), pick(inputs[i], firsts)}
	})
	firsts := firstPlaces(output)
	y, _ := diagonal(contract(pick(output, firsts), operands...).spread(c.dims(), firsts...), output)
	return y
}

func firstPlaces(labels []int) []int {
	return slices.DeleteFunc(span(0, len(labels)), func(i int) bool { return slices.Index(labels, labels[i]) < i })
}

// diagonal zeroes x wherever two axes with one label disagree, and returns the first axis of each label.
func diagonal(x *value, labels []int) (*value, []int) {
	for axis, label := range labels {
		if first := slices.Index(labels, label); first < axis {
			x = x.where(x.b.positions(dense.Int32, x.Dims, first).eq(x.b.positions(dense.Int32, x.Dims, axis)), 0)
		}
	}
	return x, firstPlaces(labels)
}

// labelled is a tensor with a different label on each axis.
type labelled struct {
	*value
	labels []int
}

func (x labelled) places(labels []int) []int {
	return xslices.Map(labels, func(label int) int { return slices.Index(x.labels, label) })
}

// keeping sums x over the axes whose labels keep rejects.
func (x labelled) keeping(keep func(label, size int) bool) labelled {
	kept := slices.DeleteFunc(span(0, x.rank()), func(i int) bool { return !keep(x.labels[i], x.Dims[i]) })
	if dims := pick(x.Dims, kept); dense.Count(dims) == x.count() && x.count() > 0 {
		return labelled{x.reshape(dims...), pick(x.labels, kept)}
	}
	return labelled{x.sum(except(x.rank(), kept...)...), pick(x.labels, kept)}
}

// contract multiplies one or two operands, and sums over the labels that output lacks.
func contract(output []int, operands ...labelled) *value {
	y := operands[0]
	if len(operands) == 2 {
		// An axis that broadcasts is dropped, and then belongs to the other operand alone.
		trimmed := func(x, other labelled) labelled {
			return x.keeping(func(label, size int) bool {
				at := slices.Index(other.labels, label)
				return at < 0 && slices.Contains(output, label) || at >= 0 && (size != 1 || other.Dims[at] == 1)
			})
		}
		y = dot(trimmed(y, operands[1]), trimmed(operands[1], y), output)
	}
	y = y.keeping(func(label, _ int) bool { return slices.Contains(output, label) })
	return y.transpose(y.places(output)...)
}

func dot(x, y labelled, output []int) labelled {
	var batch, inner []int
	for _, label := range x.labels {
		if shared := slices.Contains(y.labels, label); shared && slices.Contains(output, label) {
			batch = append(batch, label)
		} else if shared {
			inner = append(inner, label)
		}
	}
	labels, dims := batch, pick(x.Dims, x.places(batch))
	for _, side := range []labelled{x, y} {
		free := except(side.rank(), side.places(slices.Concat(batch, inner))...)
		labels, dims = slices.Concat(labels, pick(side.labels, free)), append(dims, pick(side.Dims, free)...)
	}
	return labelled{x.b.emit("dot_general", x.shaped(dims), fmt.Sprintf("dot_dimension_numbers = #stablehlo.dot<"+
		"lhs_batching_dimensions = %s, rhs_batching_dimensions = %s, lhs_contracting_dimensions = %s, "+
		"rhs_contracting_dimensions = %s>, %s", list(x.places(batch)), list(y.places(batch)), list(x.places(inner)),
		list(y.places(inner)), x.b.precisionConfig()), x.value, y.value), labels}
}
