package raise

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/bytecode"
	"github.com/runnel-ml/runnel/internal/op"
)

// sort reads the comparator as a list of keys, and sorts stably by each from the least significant on.
func (s *site) sort(r *bytecode.Region, xs []edge, axis int) []edge {
	rank := len(dims(xs[0]))
	axis = op.Must(op.Axis(axis, rank))
	order := append(others(rank, axis), axis)
	xs = xslices.Map(xs, func(x edge) edge { return s.transpose(x, order) })
	for _, test := range slices.Backward(sortKeys(r, returned(r)[0])) {
		// With both elements of each pair the same, the left side of the comparison is the key.
		last := &bytecode.Op{Name: "stablehlo.return", Operands: test.Operands[:1]}
		var pairs []edge
		for _, x := range xs {
			pairs = append(pairs, x, x)
		}
		keyOf := &bytecode.Region{Args: r.Args, Ops: append(slices.Clone(r.Ops[:len(r.Ops)-1]), last)}
		key := s.apply(keyOf, pairs...)[0]
		if key.DType().IsFloat() && test.Attr("compare_type") != totalOrder {
			key = s.choose(s.op("Equal", key, s.like(0, key)), s.like(0, key), key)
		}
		if key = s.ordinal(key); direction(test) == "Less" {
			key = s.op("Invert", key)
		}
		at := s.emit("TopKV2", nil, key, s.cast(s.size(key, rank-1), dense.Int32))[1]
		xs = xslices.Map(xs, func(x edge) edge { return s.takeInRows(x, at) })
	}
	return xslices.Map(xs, func(x edge) edge { return s.transpose(x, ranking(order)) })
}

func (b *builder) takeInRows(x, at edge) edge {
	last := len(dims(x)) - 1
	return b.with("GatherV2", op.Attrs{"batch_dims": last}, x, at, b.int(last))
}

func direction(o *bytecode.Op) string {
	if o == nil || o.Name != "stablehlo.compare" {
		return ""
	}
	i, _ := o.Attr("comparison_direction").(int)
	return comparisons[i]
}

// sortKeys returns the comparisons of a comparator of the form a < a' || (a == a' && the same for further keys).
func sortKeys(r *bytecode.Region, v *bytecode.Value) (tests []*bytecode.Op) {
	// sides spells a comparison, if it compares the same function of the first elements of pairs and of the second.
	sides := func(test *bytecode.Op) string {
		spelled := xslices.Map([]int{0, 1}, func(side int) string {
			return spell(test.Operands[side], func(arg *bytecode.Value) string {
				i := slices.Index(r.Args, arg)
				if i%2 != side {
					panic(errComparator)
				}
				return string(rune('a' + i/2))
			})
		})
		if spelled[0] != spelled[1] {
			panic(errComparator)
		}
		return spelled[0]
	}
	is := func(v *bytecode.Value, name string) bool { return v.Op != nil && v.Op.Name == name }
	for {
		test, more := v.Op, is(v, "stablehlo.or") && is(v.Op.Operands[1], "stablehlo.and")
		if more {
			test = v.Op.Operands[0].Op
		}
		if direction(test) != "Less" && direction(test) != "Greater" {
			panic(errComparator)
		}
		key := sides(test)
		if tests = append(tests, test); !more {
			return tests
		}
		tie := v.Op.Operands[1].Op.Operands
		if direction(tie[0].Op) != "Equal" || sides(tie[0].Op) != key {
			panic(errComparator)
		}
		v = tie[1]
	}
}

const errComparator = unsupported("whose comparator does not compare keys")

// topK returns the k greatest elements of each row in the total order, and their positions.
func (b *builder) topK(x, k edge) []*value {
	at := b.emit("TopKV2", nil, b.ordinal(x), b.cast(k, dense.Int32))[1]
	return []*value{whole(b.takeInRows(x, at)), whole(at)}
}
