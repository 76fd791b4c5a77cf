package lower

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
)

// Type is the dtype and shape of a value.
type Type struct {
	DType dense.DType
	Dims  []int
	List  bool // the value is a tensor list, held as the stack of its elements
}

// TypeOf returns the type of a host tensor.
func TypeOf(t dense.Tensor) Type { return Type{DType: t.DType(), Dims: t.Shape()} }

// Equal reports whether two types are the same.
func (t Type) Equal(u Type) bool {
	return t.DType == u.DType && t.List == u.List && slices.Equal(t.Dims, u.Dims)
}

func (t Type) rank() int  { return len(t.Dims) }
func (t Type) count() int { return dense.Count(t.Dims) }

func tensor(dtype dense.DType, dims ...int) Type { return Type{DType: dtype, Dims: dims} }

var elementTypes = map[dense.DType]string{
	dense.Bool: "i1", dense.Int8: "i8", dense.Int16: "i16", dense.Int32: "i32", dense.Int64: "i64",
	dense.Uint8: "ui8", dense.Uint16: "ui16", dense.Uint32: "ui32", dense.Uint64: "ui64",
	dense.Float16: "f16", dense.BFloat16: "bf16", dense.Float32: "f32", dense.Float64: "f64",
	dense.Complex64: "complex<f32>", dense.Complex128: "complex<f64>",
}

func (t Type) text() string {
	if t.DType.IsBoxed() {
		decline("a device cannot hold a tensor of %s", t.DType)
	}
	text := []byte("tensor<")
	for _, n := range t.Dims {
		text = append(strconv.AppendInt(text, int64(n), 10), 'x')
	}
	return string(text) + elementTypes[t.DType.Storage()] + ">"
}

// decline ends the lowering of a node that a device cannot run, though the host may.
func decline(format string, args ...any) {
	panic(status.Errorf(status.Unimplemented, format, args...))
}

// value is a tensor of the module that is being built.
type value struct {
	Type
	b     *builder
	name  string       // given to parameters and constants when they are first used
	slot  *Slot        // set for a parameter
	known dense.Tensor // the contents, if they are known now
	from  *origin      // how the host could compute the contents
	blank []int        // for a list that nothing was written to, its length as a shape
}

// builder writes the text of a module.
type builder struct {
	precision string
	params    []*value
	prologue  []string // constants, which every region can see
	lines     []string // of the region that is being written
	names     int
}

// maxLiteral is the size in bytes of the largest constant that is written out. Larger ones are parameters.
const maxLiteral = 1024

func (b *builder) fresh(t Type) *value {
	v := &value{Type: t, b: b}
	v.baptize()
	return v
}

func (v *value) baptize() {
	v.name = "%v" + strconv.Itoa(v.b.names)
	v.b.names++
}

// ref returns the name by which ops refer to v.
func (v *value) ref() string {
	if v.name != "" {
		return v.name
	}
	text := v.text()
	v.baptize()
	if v.known.Valid() && len(v.known.Bytes()) <= maxLiteral {
		v.b.prologue = append(v.b.prologue,
			fmt.Sprintf("%s = stablehlo.constant dense<%s> : %s", v.name, literal(v.known), text))
		return v.name
	}
	if v.slot == nil {
		v.slot = &Slot{Const: v.known}
	}
	v.b.params = append(v.b.params, v)
	return v.name
}

func literal(t dense.Tensor) string {
	switch {
	case t.Len() == 0:
		return ""
	case t.DType() != dense.Bool:
		return `"0x` + hex.EncodeToString(t.Bytes()) + `"`
	case t.Rank() == 0:
		return strconv.FormatBool(dense.Data[bool](t)[0])
	}
	return "[" + join(span(0, t.Dim(0)), func(i int) string { return literal(t.Row(i)) }) + "]"
}

func (b *builder) constant(t dense.Tensor) *value { return &value{Type: TypeOf(t), b: b, known: t} }

func (b *builder) scalar(dtype dense.DType, x float64) *value {
	return b.constant(dense.Scalar(x).As(dtype.Storage()).Bitcast(dtype, nil))
}

func (b *builder) full(t Type, x float64) *value { return b.scalar(t.DType, x).broadcast(t.Dims) }

func (b *builder) ints(values []int) *value { return b.constant(dense.OfInts(dense.Int32, values)) }

// emitAll appends an op in MLIR's generic form. A name without a dialect is StableHLO's.
func (b *builder) emitAll(name string, results []Type, regions []string, attrs string, in ...*value) []*value {
	if !strings.Contains(name, ".") {
		name = "stablehlo." + name
	}
	line := fmt.Sprintf("%q(%s)", name, join(in, (*value).ref))
	out := xslices.Map(results, b.fresh)
	if len(out) > 0 {
		line = join(out, (*value).ref) + " = " + line
	}
	if len(regions) > 0 {
		line += " (" + strings.Join(regions, ", ") + ")"
	}
	if attrs != "" {
		line += " {" + attrs + "}"
	}
	b.lines = append(b.lines, fmt.Sprintf("%s : (%s) -> (%s)", line, join(in, (*value).text), join(out, (*value).text)))
	return out
}

func (b *builder) emit(name string, result Type, attrs string, in ...*value) *value {
	return b.emitAll(name, []Type{result}, nil, attrs, in...)[0]
}

// region returns the text of a region with the given arguments, whose ops and results body supplies.
func (b *builder) region(params []Type, body func(args []*value) []*value) string {
	outer := b.lines
	defer func() { b.lines = outer }()
	args := xslices.Map(params, b.fresh)
	b.lines = nil
	if len(args) > 0 {
		b.lines = []string{"^bb0(" + join(args, (*value).declaration) + "):"}
	}
	b.emitAll("return", nil, nil, "", body(args)...)
	return "{\n" + strings.Join(b.lines, "\n") + "\n}"
}

func (v *value) declaration() string { return v.ref() + ": " + v.text() }

// combiner is a function of two scalars.
type combiner func(x, y *value) *value

func (b *builder) combining(dtype dense.DType, f combiner) []string {
	pair := []Type{tensor(dtype), tensor(dtype)}
	return []string{b.region(pair, func(args []*value) []*value { return []*value{f(args[0], args[1])} })}
}

func join[T any](items []T, text func(T) string) string {
	return strings.Join(xslices.Map(items, text), ", ")
}

func typesOf(values []*value) []Type {
	return xslices.Map(values, func(v *value) Type { return v.Type })
}

// span returns the integers in [from, to).
func span(from, to int) []int {
	return xslices.Map(xslices.Iota(max(0, to-from)), func(i int) int { return from + i })
}

func repeat(x, n int) []int { return slices.Repeat([]int{x}, n) }

// with returns a copy of ints in which element i is x.
func with(ints []int, i, x int) []int {
	ints = slices.Clone(ints)
	ints[i] = x
	return ints
}

func pick(ints, at []int) []int { return xslices.Map(at, func(i int) int { return ints[i] }) }

// except returns the axes below rank that are not among the given ones.
func except(rank int, axes ...int) []int {
	return slices.DeleteFunc(span(0, rank), func(a int) bool { return slices.Contains(axes, a) })
}

func list(ints []int) string { return "[" + join(ints, strconv.Itoa) + "]" }

func array(ints []int) string {
	if len(ints) == 0 {
		return "array<i64>"
	}
	return "array<i64: " + join(ints, strconv.Itoa) + ">"
}

func padding(low, high []int) string {
	pairs := join(span(0, len(low)), func(i int) string { return list([]int{low[i], high[i]}) })
	return fmt.Sprintf("padding = dense<[%s]> : tensor<%dx2xi64>", pairs, len(low))
}

// Slot names a value that exists before a part runs. One of Edge, Const and Draw is set.
type Slot struct {
	Edge     graph.Edge
	Const    dense.Tensor
	Draw     func() dense.Tensor // gives the state of a random stream for one run, and advances the stream
	Variable bool                // the value is not that handle, but what its variable holds
}

// origin is the node that made a value.
type origin struct {
	node  *graph.Node
	in    []*value
	index int
}

func (v *value) shaped(dims []int) Type { return tensor(v.DType, dims...) }

// spread broadcasts v to dims, where axis i of v becomes axes[i].
func (v *value) spread(dims []int, axes ...int) *value {
	return v.b.emit("broadcast_in_dim", v.shaped(dims), "broadcast_dimensions = "+array(axes), v)
}

// broadcast is spread with the last axes aligned.
func (v *value) broadcast(dims []int) *value {
	if slices.Equal(dims, v.Dims) {
		return v
	}
	return v.spread(dims, span(len(dims)-v.rank(), len(dims))...)
}
