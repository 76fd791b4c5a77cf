package raise

import (
	"fmt"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/bytecode"
	"github.com/runnel-ml/runnel/internal/op"
)

type edge = graph.Edge

// builder is a graph.Builder that counts its work and declines ops without a kernel. Sizes and positions are int64, and
// the rank of every edge is known.
type builder struct {
	*module
	*graph.Builder
	onElements bool // see apply
}

func (m *module) newBuilder() *builder {
	b := graph.NewBuilder(fmt.Sprintf("%s_%d", m.name, m.graphs))
	b.MaxFolded, m.graphs = maxFolded, m.graphs+1
	return &builder{module: m, Builder: b}
}

// spend counts ops read and nodes made, weighted by their operands, so that calls cannot fan out without end.
func (m *module) spend(steps int) {
	if m.steps += steps; !limit.GraphNodes.Allows(m.steps) {
		panic(limit.GraphNodes.Exceeded("the size of the module, with its calls inlined,"))
	}
}

// maxFolded is the number of elements in the largest tensor that is computed as it is emitted.
const maxFolded = 64

// emit appends an op, or its results if they are small constants.
func (b *builder) emit(name string, attrs op.Attrs, in ...edge) []edge {
	b.spend(4 + len(in))
	label := "stablehlo"
	if b.current != nil {
		label = strings.TrimPrefix(b.current.Name, "stablehlo.")
	}
	n, err := graph.NewNode(label, name, attrs, in...)
	if err != nil {
		panic(unsupported(fmt.Sprintf("on %v", graph.Types(in[:min(len(in), 2)]))))
	}
	if err := n.Infer(); err != nil {
		panic(err)
	}
	if n.Def == nil || n.Def.Kernel != nil {
		if _, err := n.Kernel(); err != nil {
			panic(unsupported(fmt.Sprintf("as %s (%v)", name, err)))
		}
	}
	return b.AddOrFold(n)
}

func (b *builder) with(name string, attrs op.Attrs, in ...edge) edge {
	return b.emit(name, attrs, in...)[0]
}

func (b *builder) op(name string, in ...edge) edge { return b.with(name, nil, in...) }

func (b *builder) int(v int) edge { return b.Const(dense.Scalar(int64(v))) }

func (b *builder) like(v float64, x edge) edge { return b.Number(v, x.DType()) }

// staticInts returns the elements of an integer tensor, if it is a constant.
func staticInts(e edge) ([]int, bool) {
	t, ok := e.Value()
	if !ok || !t.DType().IsInteger() {
		return nil, false
	}
	return t.Ints(), true
}

// always reports whether e is a small real constant that holds only v.
func always(e edge, v float64) bool {
	t, ok := e.Value()
	if !ok || t.Len() > maxFolded || t.DType().IsComplex() {
		return false
	}
	return !slices.ContainsFunc(dense.Data[float64](t.As(dense.Float64)), func(x float64) bool { return x != v })
}

func dims(e edge) []int {
	if !e.Shape().Ranked {
		panic(unsupported("where a rank cannot be inferred"))
	}
	return e.Shape().Dims
}

func (b *builder) cast(x edge, dtype dense.DType) edge {
	if x.DType() == dtype {
		return x
	}
	return b.with("Cast", op.Attrs{"DstT": dtype}, x)
}

// choose is SelectV2, except that a condition which is always the same picks a side, without broadcasting it.
func (b *builder) choose(condition, yes, no edge) edge {
	switch {
	case always(condition, 1):
		return yes
	case always(condition, 0):
		return no
	}
	return b.op("SelectV2", condition, yes, no)
}

func (b *builder) clamp(x, low, high edge) edge {
	return b.op("Minimum", b.op("Maximum", x, low), high)
}

func (b *builder) shape(x edge) edge { return b.with("Shape", op.Attrs{"out_type": dense.Int64}, x) }

func (b *builder) size(x edge, axis int) edge {
	if n := dims(x)[axis]; n >= 0 {
		return b.int(n)
	}
	return b.element(b.shape(x), axis)
}

// element returns x[i].
func (b *builder) element(x edge, i int) edge {
	return b.with("StridedSlice", op.Attrs{"shrink_axis_mask": 1}, x, b.Int64s(i), b.Int64s(i+1), b.Int64s(1))
}

// sizes returns the size of each axis of x.
func (b *builder) sizes(x edge) []edge {
	return xslices.Map(span(0, len(dims(x))), func(axis int) edge { return b.size(x, axis) })
}

// pack makes a vector of scalars.
func (b *builder) pack(scalars ...edge) edge {
	if len(scalars) == 0 {
		return b.Int64s()
	}
	return b.op("Pack", scalars...)
}

// count returns 0, 1, ... n-1.
func (b *builder) count(n edge) edge { return b.op("Range", b.int(0), n, b.int(1)) }

func (b *builder) reshape(x, shape edge) edge {
	if to, ok := staticInts(shape); ok && slices.Equal(to, dims(x)) {
		return x
	}
	return b.op("Reshape", x, shape)
}

func (b *builder) flatten(x edge) edge { return b.op("Reshape", x, b.Int64s(-1)) }

// expand inserts axes of size one, which become the given axes of the result. They ascend.
func (b *builder) expand(x edge, axes ...int) edge {
	for _, axis := range axes {
		x = b.op("ExpandDims", x, b.int(axis))
	}
	return x
}

func (b *builder) squeeze(x edge, axes ...int) edge {
	if len(axes) == 0 {
		return x
	}
	return b.with("Squeeze", op.Attrs{"squeeze_dims": axes}, x)
}

func (b *builder) transpose(x edge, order []int) edge {
	if slices.Equal(order, span(0, len(dims(x)))) {
		return x
	}
	return b.op("Transpose", x, b.Int64s(order...))
}

func (b *builder) reverse(x edge, axes []int) edge {
	if len(axes) == 0 {
		return x
	}
	return b.op("ReverseV2", x, b.Int64s(axes...))
}

func (b *builder) concat(axis int, parts ...edge) edge {
	if len(parts) == 1 {
		return parts[0]
	}
	return b.op("ConcatV2", append(slices.Clone(parts), b.int(axis))...)
}

// span returns from, from+1, ... to-1.
func span(from, to int) []int {
	return xslices.Map(xslices.Iota(max(0, to-from)), func(i int) int { return from + i })
}

// others returns the axes below rank that are not listed.
func others(rank int, listed ...int) []int {
	return slices.DeleteFunc(span(0, rank), func(axis int) bool { return slices.Contains(listed, axis) })
}

// ranking returns the positions of keys from the least to the greatest. For a permutation, that is its inverse.
func ranking(keys []int) []int {
	order := span(0, len(keys))
	slices.SortStableFunc(order, func(i, j int) int { return keys[i] - keys[j] })
	return order
}

func pick[T any](items []T, positions []int) []T {
	return xslices.Map(positions, func(i int) T { return items[i] })
}

// module is the state of one conversion.
type module struct {
	functions    bytecode.Module
	name         string
	assertions   bool
	missing      map[string]bool
	current      *bytecode.Op
	graphs       int // made so far
	steps, depth int
}

func invalid(format string, args ...any) { panic(status.Invalidf(format, args...)) }

func (m *module) function(name string) *bytecode.Region {
	if m.functions[name] == nil {
		invalid("the module has no function named %q", name)
	}
	return m.functions[name]
}

// dtypeOf returns the dtype that holds values of a type. A token is a bool that nothing reads.
func dtypeOf(t bytecode.Type) dense.DType {
	if !t.DType.Valid() {
		return dense.Bool
	}
	return t.DType
}

// unsupported unwinds from an op that cannot be run. It says in what form, or is empty if in none.
type unsupported string
