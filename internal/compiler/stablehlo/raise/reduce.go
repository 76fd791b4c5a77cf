package raise

import (
	"fmt"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/bytecode"
	"github.com/runnel-ml/runnel/internal/op"
)

// monoid returns the name of the commutative op that a region applies to its two arguments, if that is all it does.
func monoid(r *bytecode.Region) string {
	name, operands, _ := strings.Cut(formula(r), "(")
	if (operands != "$0,$1)" && operands != "$1,$0)") || twins[name][1] == "" {
		return ""
	}
	return name
}

// neutral reports whether init is a constant that the monoid leaves its other operand unchanged by.
func neutral(monoid string, init edge) bool {
	t, ok := init.Value()
	if !ok || t.DType().IsComplex() {
		return false
	}
	least, most := bounds(t.DType())
	switch {
	case t.DType() == dense.Bool:
		return always(init, 1) == (twins[monoid][1] == "LogicalAnd")
	case monoid == "maximum":
		return dense.Equal(t, least)
	case monoid == "minimum":
		return dense.Equal(t, most)
	}
	return (monoid == "add" && always(init, 0)) || (monoid == "multiply" && always(init, 1))
}

// argFormula is how JAX finds the first extreme, or the first NaN, with its position.
const argFormula = "select(or(%[1]s($0,$2),NotEqual($0,$0)),$0,$2);" +
	"select(or(or(%[1]s($0,$2),NotEqual($0,$0)),and(Equal($0,$2),Less($1,$3))),$1,$3)"

func (s *site) reduction() []edge {
	n, axes, r := len(s.Results), slices.Sorted(slices.Values(s.list("dimensions"))), s.Regions[0]
	inits := s.edges(s.in[n:])
	if n == 2 && len(axes) == 1 && s.countsAlong(1, axes[0]) && always(inits[1], 0) && s.in[0].dims[axes[0]] != 0 &&
		inits[0].DType() != dense.Bool {
		switch spelled := formula(r); {
		case spelled == fmt.Sprintf(argFormula, "Greater") && neutral("maximum", inits[0]):
			return s.extreme("Max", s.arg(0), axes[0], inits[1].DType())
		case spelled == fmt.Sprintf(argFormula, "Less") && neutral("minimum", inits[0]):
			return s.extreme("Min", s.arg(0), axes[0], inits[1].DType())
		}
	}
	return s.reduce(r, s.edges(s.in[:n]), inits, axes)
}

// countsAlong reports whether operand i holds each element's position along an axis.
func (s *site) countsAlong(i, axis int) bool {
	o := s.Operands[i].Op
	return o != nil && strings.HasSuffix(o.Name, "iota") && o.Attr("iota_dimension") == axis
}

// extreme returns the Max or Min along an axis, and where it first is.
func (b *builder) extreme(name string, x edge, axis int, dtype dense.DType) []edge {
	at := b.op("Arg"+name, x, b.int(axis))
	if x.DType().IsFloat() {
		nan := b.op("IsNan", x)
		at = b.op("SelectV2", b.op("Any", nan, b.int(axis)), b.op("ArgMax", nan, b.int(axis)), at)
	}
	return []edge{b.op(name, x, b.Int64s(axis)), b.cast(at, dtype)}
}

// reduce combines the elements of xs along axes, and inits, with a region.
func (b *builder) reduce(r *bytecode.Region, xs, inits []edge, axes []int) []edge {
	for i := range xs { // the region may work in a wider type
		xs[i], inits[i] = b.cast(xs[i], r.Args[i].Type.DType), b.cast(inits[i], r.Args[i].Type.DType)
	}
	how := monoid(r)
	name := map[string]string{"add": "Sum", "multiply": "Prod", "maximum": "Max", "minimum": "Min"}[how]
	if xs[0].DType() == dense.Bool {
		name = map[string]string{"LogicalOr": "Any", "LogicalAnd": "All"}[twins[how][1]]
	}
	if name == "" {
		return b.reduceInPairs(r, xs, inits, axes)
	}
	y := b.op(name, xs[0], b.Int64s(axes...))
	if neutral(how, inits[0]) {
		return []edge{y}
	}
	return b.apply(r, y, inits[0])
}

// reduceInPairs serves any region. It lays the reduced axes out as one, and combines neighbours until one is left.
func (b *builder) reduceInPairs(r *bytecode.Region, xs, inits []edge, axes []int) []edge {
	sizes, rest := b.sizes(xs[0]), others(len(dims(xs[0])), axes...)
	rows := b.op("Prod", b.pack(pick(sizes, axes)...), b.int(0))
	state := make([]edge, len(xs))
	for i, x := range xs {
		x = b.reshape(b.transpose(x, slices.Concat(axes, rest)), b.pack(append([]edge{rows}, pick(sizes, rest)...)...))
		first := b.op("BroadcastTo", inits[i], b.pack(append([]edge{b.int(1)}, pick(sizes, rest)...)...))
		state[i] = b.concat(0, first, x)
	}
	shapes := xslices.Map(state, func(e edge) []int { return append([]int{op.Unknown}, dims(e)[1:]...) })
	state = b.loop(state, shapes, func(b *builder, xs []edge) []edge {
		return []edge{b.op("Greater", b.size(xs[0], 0), b.int(1))}
	}, func(b *builder, xs []edge) []edge {
		n := b.size(xs[0], 0)
		paired := b.op("BitwiseAnd", n, b.int(-2))
		rows := func(from, to edge, step int) []edge {
			return xslices.Map(xs, func(x edge) edge {
				return b.op("StridedSlice", x, b.pack(from), b.pack(to), b.Int64s(step))
			})
		}
		next := b.apply(r, slices.Concat(rows(b.int(0), paired, 2), rows(b.int(1), paired, 2))...)
		for i, odd := range rows(paired, n, 1) {
			next[i] = b.concat(0, next[i], odd)
		}
		return next
	})
	return xslices.Map(state, func(x edge) edge { return b.squeeze(x, 0) })
}
