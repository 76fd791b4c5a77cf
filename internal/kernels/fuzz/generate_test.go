package fuzz

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// generator makes the parts of calls at random.
type generator struct {
	*rand.Rand
	tame      bool                     // no awkward values, while looking for a first valid call
	hints     []int                    // numbers that the call at hand, or its error, mentions
	producers map[dense.DType][]*input // results of successful calls that no literal can spell
}

var (
	awkwardInts = []int{
		-1, -1, -2, -3, 0, 0, 127, -128, 255, 256, 1000, 1 << 15, 1 << 16, 1 << 20, 1 << 30, math.MaxInt32,
		math.MinInt32, 1 << 31, 1 << 32, 1 << 40, -1 << 40, 1 << 61, 1 << 62, math.MaxInt64, math.MinInt64,
		math.MaxInt32 - 1, math.MaxInt64 - 1,
	}
	awkwardFloats = []float64{
		0, math.Copysign(0, -1), -1, 1, 0.5, math.NaN(), math.Inf(1), math.Inf(-1), 1e-45, 1e-20, 1e4, 1 << 31,
		-3e9, 1e19, math.MaxFloat32, -math.MaxFloat32, 1e300,
	}
	// vectorSizes lie around the widths of vectors and tiles.
	vectorSizes = []int{5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 100, 129, 257}
	words       = []string{
		"", " ", "a", "b", "a b,c", "1", "-2.5e3", "héllo 世界", "\xff\xc0\x00", "(a*)|b", `\1`, "{}", "%",
		",", "1,2", "YQ==", "UTF-8", "UTF-16-BE", "UTF-32-BE", "NHWC", "NCHW", "NDHWC", "NCDHW", "SAME", "VALID", "file",
		"dir/file", "../file", "ab,bc->ac", "...a,a->...", "aa->a", "ab->ba", "bilinear", "nearest", "lanczos3",
		"BILINEAR", "NEAREST", "REFLECT", "WRAP", "CONSTANT", "sum", "mean", "union", "a-b", "ROW_SPLITS",
		"VALUE_ROWIDS", "FIRST_DIM_SIZE", "rgb", "grayscale", "swish", "Tanh", "AddV2", "Mul", "ZLIB", "GZIP", "4 0,2",
		"2 2 -:0,1", strings.Repeat("ab ", 100),
	}
	commonTypes = []dense.DType{dense.Float32, dense.Float32, dense.Int32, dense.Int64, dense.Float64, dense.String}
)

func pick[T any](g *generator, items []T) T { return items[g.IntN(len(items))] }

func several[T any](n int, item func() T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = item()
	}
	return items
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) wild(oneIn int) bool { return !g.tame && g.oneIn(oneIn) }

func (g *generator) small() int {
	if len(g.hints) > 0 && g.oneIn(2) {
		return pick(g, g.hints)
	}
	return 1 + g.IntN(4)
}

func (g *generator) size() int {
	switch {
	case g.wild(8):
		return 0
	case g.wild(3):
		return pick(g, vectorSizes)
	}
	return g.small()
}

func (g *generator) int() int {
	switch {
	case g.wild(3):
		return pick(g, awkwardInts)
	case g.oneIn(2):
		return g.IntN(3)
	}
	return g.size()
}

func (g *generator) float() float64 {
	if g.wild(2) {
		return pick(g, awkwardFloats)
	}
	return float64(g.IntN(12)-2) / 4
}

func (g *generator) rank() int {
	if g.wild(12) {
		return 6 + g.IntN(7)
	}
	return pick(g, []int{0, 0, 1, 1, 1, 2, 2, 3, 4, 4, 5})
}

func (g *generator) shape() []int { return several(g.rank(), g.small) }

func (g *generator) dtype(allowed []dense.DType) dense.DType {
	if common := pick(g, commonTypes); !g.wild(2) && (allowed == nil || slices.Contains(allowed, common)) {
		return common
	}
	if allowed != nil {
		return pick(g, allowed)
	}
	return dense.DType(1 + g.IntN(int(dense.Uint64)))
}

func (g *generator) element(dtype dense.DType) any {
	switch {
	case dtype == dense.String:
		return pick(g, words)
	case dtype.IsFloat() || dtype.IsComplex():
		return g.float()
	}
	return g.int()
}

func (g *generator) values(in *input) []any {
	n := min(max(dense.Count(in.shape), 1), 8)
	switch g.IntN(4) {
	case 0:
		return nil
	case 1:
		n = 1
	case 2:
		if next := -1; in.dtype.IsInteger() {
			return several(n, func() any { next++; return next })
		}
	}
	return several(n, func() any { return g.element(in.dtype) })
}

func (g *generator) input(dtype dense.DType) *input {
	if made := g.producers[dtype]; len(made) > 0 && !g.wild(16) && (dtype != dense.String || g.oneIn(4)) {
		return pick(g, made).clone()
	}
	in := &input{dtype: dtype, shape: g.shape()}
	in.values = g.values(in)
	return in
}

func (g *generator) attr(def *op.AttrDef, kind string) any {
	switch kind {
	case "int":
		return g.int()
	case "float":
		return float32(g.float())
	case "bool":
		return g.oneIn(2)
	case "type":
		return g.dtype(def.Types)
	case "func":
		return op.Func{Name: "f"}
	case "string":
		if def.Strings != nil {
			return pick(g, def.Strings)
		}
		return pick(g, words)
	case "tensor":
		t, _ := (&input{dtype: g.dtype(nil), shape: g.shape()}).tensor()
		return t
	case "shape":
		if g.oneIn(4) {
			return op.Shape{}
		}
		size := func() int { return max(pick(g, []int{g.small(), g.small(), g.int()}), op.Unknown) }
		return op.Dims(several(g.rank(), size)...)
	}
	if kind == "list(int)" && g.oneIn(2) {
		return slices.Repeat([]any{1}, g.small()%16)
	}
	return several(g.rank(), func() any { return g.attr(def, elementKind(kind)) })
}

// call returns a call of which only the number and dtypes of the inputs are sure to be right.
func (g *generator) call(sig *op.Signature) *call {
	c := &call{sig, op.Attrs{}, make([][]*input, len(sig.Inputs))}
	for i := range sig.Attrs {
		if def := &sig.Attrs[i]; def.Default == nil {
			c.attrs[def.Name] = g.attr(def, def.Kind)
		}
	}
	g.conform(c)
	if like := g.shape(); g.oneIn(2) {
		for _, in := range c.inputs() {
			in.shape = slices.Clone(like)
		}
	}
	return c
}

// conform gives a call the number and dtypes of inputs that its attributes ask for.
func (g *generator) conform(c *call) {
	for i, arg := range c.sig.Inputs {
		types := []any{arg.Type}
		if arg.TypeAttr != "" {
			types[0] = c.attr(arg.TypeAttr)
		}
		if arg.NumberAttr != "" {
			c.attrs[arg.NumberAttr] = c.attr(arg.NumberAttr).(int) & 7
			types = slices.Repeat(types, c.attrs.Int(arg.NumberAttr))
		} else if arg.TypeListAttr != "" {
			types, _ = itemsOf(c.attr(arg.TypeListAttr))
		}
		old := c.args[i]
		c.args[i] = make([]*input, len(types))
		for j, dtype := range types {
			var in *input
			if len(old) > 0 {
				in = old[j%len(old)].clone()
			}
			if in == nil || in.dtype != dtype && (in.from != nil || dtype.(dense.DType).IsBoxed()) {
				in = g.input(dtype.(dense.DType))
			}
			in.dtype, c.args[i][j] = dtype.(dense.DType), in
		}
	}
}

func (c *call) attr(name string) any {
	if value, ok := c.attrs[name]; ok {
		return value
	}
	return c.sig.Attr(name).Default
}
