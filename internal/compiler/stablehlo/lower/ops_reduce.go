package lower

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

func init() {
	for name, f := range map[string]func(x *value, axes ...int) *value{
		"Sum": (*value).sum, "Max": (*value).greatest, "Min": (*value).least, "Mean": mean,
		"Prod": func(x *value, axes ...int) *value { return x.reduce(applying("multiply"), 1, axes...) },
		"All":  func(x *value, axes ...int) *value { return x.reduce(applying("and"), 1, axes...) },
		"Any":  func(x *value, axes ...int) *value { return x.reduce(applying("or"), 0, axes...) },
	} {
		defineMath(func(c *call) *value {
			return f(c.in[0], slices.Compact(slices.Sorted(slices.Values(c.axes(1))))...)
		}, []int{1}, name)
	}
	defineMath(func(c *call) *value { return position(c, (*value).greatest) }, []int{1}, "ArgMax")
	defineMath(func(c *call) *value { return position(c, (*value).least) }, []int{1}, "ArgMin")
	defineMath(func(c *call) *value { return cumulative(c, "add", 0) }, []int{1}, "Cumsum")
	defineMath(func(c *call) *value { return cumulative(c, "multiply", 1) }, []int{1}, "Cumprod")
	defineMath(func(c *call) *value { return c.in[0].square().flat().sum(0).mul(0.5) }, nil, "L2Loss")
	defineMath(func(c *call) *value { return softmax(c.in[0]) }, nil, "Softmax")
	defineMath(func(c *call) *value { return logSoftmax(c.in[0]) }, nil, "LogSoftmax")
	defineAll(rule{lower: crossEntropy, widened: true}, "SoftmaxCrossEntropyWithLogits")
	defineAll(rule{lower: sparseCrossEntropy, widened: true}, "SparseSoftmaxCrossEntropyWithLogits")
	defineAll(rule{lower: topK, steers: []int{1}, widened: true}, "TopKV2")
	define(inTopK, nil, "InTopKV2")
}

// mean sums integers in 64 bits, so that narrow ones do not wrap.
func mean(x *value, axes ...int) *value {
	if x.DType.IsUnsigned() {
		x = x.as(dense.Uint64)
	} else if x.DType.IsInteger() {
		x = x.as(dense.Int64)
	}
	if x.count() == 0 && x.DType.IsInteger() {
		return x.sum(axes...)
	}
	return x.mean(axes...)
}

// position returns where the best element first occurs along an axis. A NaN is never the best.
func position(c *call, best func(*value, ...int) *value) *value {
	x, axis := c.in[0], c.axis(1)
	if x.DType == dense.Bool {
		x = x.as(dense.Int32)
	} else if x.DType.IsFloat() {
		x = x.where(x.eq(x), best(c.full(tensor(x.DType, 0), 0), 0))
	}
	return c.positions(dense.Int32, x.Dims, axis).where(x.eq(best(x, axis).along(x, axis)), x.Dims[axis]).least(axis)
}

func cumulative(c *call, name string, identity int) *value {
	x, axis := c.in[0], c.axis(1)
	var reversed []int
	if c.n.Bool("reverse") {
		reversed = []int{axis}
	}
	if x = x.reverse(reversed...); c.n.Bool("exclusive") {
		zeros := repeat(0, x.rank())
		x = x.pad(identity, with(zeros, axis, 1), with(zeros, axis, -1), zeros)
	}
	return x.scan(applying(name), identity, axis).reverse(reversed...)
}

// shifted returns x less the greatest element of each row.
func shifted(x *value) (_ *value, last int) {
	last = x.rank() - 1
	return x.sub(x.greatest(last).along(x, last)), last
}

func softmax(logits *value) *value {
	x, last := shifted(logits)
	e := x.exp()
	return e.div(e.sum(last).along(x, last))
}

func logSoftmax(logits *value) *value {
	x, last := shifted(logits)
	return x.sub(x.exp().sum(last).log().along(x, last))
}

func crossEntropy(c *call) []*value {
	in := together(c.in...)
	logits, labels := in[0], in[1]
	return []*value{logSoftmax(logits).neg().mul(labels).sum(1), softmax(logits).sub(labels)}
}

func sparseCrossEntropy(c *call) []*value {
	logits := c.in[0]
	labels := hot(c.inRange(c.in[1], logits.Dims[1]), logits.Dims, 1)
	return []*value{logSoftmax(logits).neg().where(labels, 0).sum(1), softmax(logits).sub(labels.as(logits.DType))}
}

func topK(c *call) []*value {
	values, places := c.in[0].sorted(func(x, y *value) *value { return x.gt(y) })
	last, k := values.rank()-1, c.static(1).Int(0)
	return []*value{values.cut(last, 0, k), places.cut(last, 0, k)}
}

func inTopK(c *call) *value {
	x := c.in[0]
	target := hot(c.in[1], x.Dims, 1)
	better := x.gt(x.where(target, 0).sum(1).along(x, 1)).as(dense.Int64).sum(1)
	valid := target.reduce(applying("or"), 0, 1).and(x.isFinite().reduce(applying("and"), 1, 1))
	return valid.and(better.lt(c.in[2].as(dense.Int64)))
}
