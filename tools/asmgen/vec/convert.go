package main

import (
	"fmt"
	"math"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

func init() { families["conversion"] = gen.conversions }

// conversions emits a kernel for each pair of types whose bits differ.
func (g gen) conversions() {
	arguments()
	names, rows := map[[2]isa.Type]string{}, ""
	for to := range isa.Bool + 1 {
		entries := ""
		for from := range isa.Bool + 1 {
			pair := simplestPair(to, from)
			if pair[0] == pair[1] {
				continue
			}
			if names[pair] == "" {
				names[pair] = g.conversion(pair[0], pair[1])
			}
			entries += fmt.Sprintf("of%s: %s,\n", from, names[pair])
		}
		rows += fmt.Sprintf("of%s: {\n%s},\n", to, entries)
	}
	g.table.fields = append(g.table.fields, "table: conversionTable{\n"+rows+"}")
}

// simplestPair returns the types, result first, of the one conversion that stands for all those with the same effect.
func simplestPair(to, from isa.Type) [2]isa.Type {
	switch {
	case to == from:
	case from == isa.Bool:
		return simplestPair(to, isa.Uint8)
	case to == isa.Bool && !from.IsFloat():
		from = from.Signed()
	case to == isa.Bool || to.IsFloat():
	case !from.IsFloat() && to.Size() <= from.Size():
		to, from = to.Signed(), from.Signed()
	case !from.IsFloat() || to.Size() < 4:
		to = to.Signed()
	}
	return [2]isa.Type{to, from}
}

// conversion emits a kernel and returns its name.
func (g gen) conversion(to, from isa.Type) string {
	truncates, lane := from.IsFloat() && !to.IsFloat() && to != isa.Bool, from
	if to.Size() > lane.Size() {
		lane = to
	}
	if truncates && to == isa.Uint32 {
		lane = isa.Float64
	} else if (from.IsFloat() || to.IsFloat()) && to != isa.Bool && lane.Size() < 4 {
		lane = isa.Float32
	}
	g, name := g.as(lane), fmt.Sprintf("convert%sTo%s", from, to)
	g.ISA.Begin(name, "(dst, x pointer, n int)")
	g.streams(g.integer("n"), g.stream("dst", 0, to), []stream{g.stream("x", 1, from)}, func(x []value) value {
		if truncates {
			return g.as(from).truncate(to, x[0])
		}
		return g.as(from).convert(to, x[0])
	})
	g.Return()
	return name + g.Suffix
}

// truncate converts floats to integers as dense.Truncate does.
func (g gen) truncate(to isa.Type, x value) value {
	float, whole := isa.Float64, isa.Int64
	if to.Size() < 4 || to == isa.Int32 {
		if whole = isa.Int32; g.Type != isa.Float64 {
			float = isa.Float32
		}
	}
	x, g = g.convert(float, x), g.as(float)
	limit := math.Ldexp(1, whole.Width()-1)
	var large value
	if to == isa.Uint64 {
		large = g.compare(x, isa.IsNotLess, g.number(limit))
		x = g.sub(x, g.and(large, g.number(limit)))
	}
	if g.Arch != "amd64" || whole == isa.Int64 { // x86's conversion to int32 does this itself
		x = g.choose(g.compare(g.abs(x), isa.IsLess, g.number(limit)), x, g.number(-limit))
	}
	if x = g.convert(whole, x); large != nil {
		return g.or(x, g.shift(large, 63))
	}
	return g.as(whole).convert(to, x)
}
