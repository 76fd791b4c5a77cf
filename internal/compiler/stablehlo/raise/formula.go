package raise

import (
	"fmt"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/bytecode"
)

// maxSpelling is the length of the longest expression that spell writes out.
const maxSpelling = 1 << 11

// spell writes the expression that computes v, as in add($0,$1), so that regions can be recognised.
func spell(v *bytecode.Value, name func(*bytecode.Value) string) string {
	var text strings.Builder
	var write func(v *bytecode.Value)
	write = func(v *bytecode.Value) {
		if text.Len() > maxSpelling {
			panic(unsupported("with so large a region"))
		}
		if v.Op == nil {
			text.WriteString(name(v))
			return
		}
		if direction, ok := v.Op.Attr("comparison_direction").(int); ok {
			text.WriteString(comparisons[direction])
		} else if t, ok := v.Op.Attr("value").(bytecode.Tensor); ok && t.Data.Valid() {
			text.WriteString(t.Data.String())
		} else {
			text.WriteString(strings.TrimPrefix(v.Op.Name, "stablehlo."))
		}
		text.WriteByte('(')
		for i, operand := range v.Op.Operands {
			if i > 0 {
				text.WriteByte(',')
			}
			write(operand)
		}
		text.WriteByte(')')
	}
	write(v)
	return text.String()
}

// returned lists the values that a region returns.
func returned(r *bytecode.Region) []*bytecode.Value { return r.Ops[len(r.Ops)-1].Operands }

// formula spells all the results of a short region, and gives nothing for a longer one.
func formula(r *bytecode.Region) string {
	const maxOps = 10
	if len(r.Ops) > maxOps {
		return ""
	}
	names := map[*bytecode.Value]string{}
	for i, arg := range r.Args {
		names[arg] = fmt.Sprint("$", i)
	}
	return strings.Join(xslices.Map(returned(r), func(v *bytecode.Value) string {
		return spell(v, func(arg *bytecode.Value) string { return names[arg] })
	}), ";")
}
