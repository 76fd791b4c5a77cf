package lower

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// rule lowers one op. Its results are converted and reshaped to what the op declares, so it may leave that undone.
type rule struct {
	lower   func(*call) []*value // nil for shape arithmetic, which the host computes
	steers  []int                // the inputs whose contents shapes depend on; negative ones count from the end
	widened bool                 // halves are computed as float32
}

var rules = map[string]rule{}

// steersAll stands for every input in rule.steers.
var steersAll = []int{1 << 30}

// define adds the rule of ops with one output.
func define(lower func(*call) *value, steers []int, names ...string) {
	defineAll(rule{lower: single(lower), steers: steers}, names...)
}

// defineMath is define for ops that compute halves as float32.
func defineMath(lower func(*call) *value, steers []int, names ...string) {
	defineAll(rule{lower: single(lower), steers: steers, widened: true}, names...)
}

func defineAll(r rule, names ...string) {
	for _, name := range names {
		rules[name] = r
	}
}

func single(lower func(*call) *value) func(*call) []*value {
	return func(c *call) []*value { return []*value{lower(c)} }
}

// call is what a rule works with.
type call struct {
	*lowering
	n   *graph.Node
	in  []*value
	out []op.Shape // what the op's shape function says
}

// dims returns the dimensions of the first output.
func (c *call) dims() []int {
	if !c.out[0].Known() {
		decline("the shape of its result depends on data")
	}
	return c.out[0].Dims
}

func (c *call) result() Type { return tensor(c.n.OutTypes[0], c.dims()...) }

// static returns the contents of an input that steers.
func (c *call) static(i int) dense.Tensor {
	if !c.resolve(c.in[i]) {
		decline("%s is not known until it runs", c.n.InputName(i))
	}
	return c.in[i].known
}

// axis returns the axis of the first input that input i names.
func (c *call) axis(i int) int { return op.Must(op.Axis(c.static(i).Int(0), c.in[0].rank())) }

// named returns the input of the given name, or nil.
func (c *call) named(name string) *value {
	if i, _ := c.n.InputRange(name); i >= 0 {
		return c.in[i]
	}
	return nil
}

// infer runs the shape function, which is also the op's check of its inputs.
func (c *call) infer(steers []int) {
	facts := make([]op.Fact, len(c.in))
	for i, v := range c.in {
		if slices.Equal(steers, steersAll) || slices.Contains(steers, i) || slices.Contains(steers, i-len(c.in)) {
			c.resolve(v)
		}
		if facts[i] = (op.Fact{Shape: op.Dims(v.Dims...), Value: v.known}); v.List {
			facts[i].Shape = op.Dims()
		}
		if (v.List || v.DType == dense.Variant) && !takesLists(c.n.Op) {
			decline("it takes a variant")
		}
	}
	var err error
	c.out, _, err = c.n.InferShapes(facts)
	op.Must(0, err)
}

func (c *call) pure() bool {
	boxed := dense.DType.IsBoxed
	return !c.n.IsEffect() && len(c.out) > 0 && !slices.ContainsFunc(c.n.InTypes, boxed) &&
		!slices.ContainsFunc(c.n.OutTypes, boxed)
}

// fold returns the outputs as constants if they are small and the inputs are known, or if there is no other way.
func (c *call) fold(must bool) []*value {
	large := func(s op.Shape) bool { return !s.Known() || dense.Count(s.Dims) > maxFolded }
	if !must && (!c.pure() || slices.ContainsFunc(c.in, isUnknown) || slices.ContainsFunc(c.out, large)) {
		return nil
	}
	return xslices.Map(evaluate(c.n, xslices.Map(span(0, len(c.in)), c.static)), c.constant)
}

func (c *call) apply(r rule) []*value {
	from := &origin{node: c.n, in: c.in}
	if c.pure() && !slices.ContainsFunc(c.out, func(s op.Shape) bool {
		return dense.Count(s.Dims) != 0 || !s.Known()
	}) {
		return xslices.Map(span(0, len(c.out)), func(i int) *value {
			return c.constant(dense.New(c.n.OutTypes[i], c.out[i].Dims...))
		})
	}
	if r.widened {
		c.in = xslices.Map(c.in, (*value).wide)
	}
	out := r.lower(c)
	for i, v := range out {
		if dtype := c.n.OutTypes[i]; dtype != dense.Variant {
			if v = v.as(dtype); c.out[i].Known() {
				v = v.reshape(c.out[i].Dims...)
			}
			op.Must(dense.CheckShape(dtype, v.Dims))
		}
		if out[i] = v; c.pure() && v.slot == nil && v.from == nil && !slices.Contains(from.in, v) {
			v.from = &origin{from.node, from.in, i}
		}
	}
	return out
}

// inRange returns indices in a dtype that can count to size, and requires that they lie in [0, size).
func (c *call) inRange(indices *value, size int) *value {
	if t := indices.known; t.Valid() {
		for _, i := range t.Ints() {
			if i < 0 || i >= size {
				panic(status.Invalidf("index %d is not in [0, %d)", i, size))
			}
		}
		return indices.as(dense.Int64)
	}
	indices = indices.as(dense.Int64)
	c.require(indices.ge(0).and(indices.lt(size)))
	return indices
}

func takesLists(name string) bool { return strings.HasPrefix(name, "TensorList") }

// Supports reports whether an op can be lowered, for some shapes at least.
func Supports(n *op.Node) bool {
	if n.Op == "Assert" || forwards(n) {
		return true
	}
	_, ok := rules[n.Op]
	return ok && !slices.Contains(n.InTypes, dense.String) && !slices.Contains(n.OutTypes, dense.String)
}

// forwards reports whether an op's outputs are its inputs.
func forwards(n *op.Node) bool {
	switch n.Op {
	case "Identity", "IdentityN", "StopGradient", "PreventGradient", "Snapshot", "PlaceholderWithDefault", "NoOp":
		return true
	}
	return false
}

// OnHost reports whether a node asks for a CPU. Variables are reached wherever they are.
func OnHost(n *graph.Node) bool {
	return strings.Contains(strings.ToUpper(n.Device), "CPU:") && !slices.Contains(n.InTypes, dense.Resource)
}
