package fuzz

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

var number = regexp.MustCompile(`\b\d\d?\b`)

// mutate returns a changed copy of a call. If that failed, complaint is its error, which says where to look.
func (g *generator) mutate(c *call, complaint string) *call {
	c, g.hints = c.clone(), nil
	for _, text := range number.FindAllString(complaint, -1) {
		g.hints = append(g.hints, op.Must(strconv.Atoi(text)))
	}
	for _, in := range c.inputs() {
		g.hints = append(append(g.hints, in.shape...), len(in.shape))
	}
	g.hints = slices.DeleteFunc(g.hints, func(n int) bool { return n > 64 || n == 0 && g.tame })
	for more := true; more; more = g.oneIn(2) {
		part := c
		if g.oneIn(3) {
			part = pick(g, c.tree())
		}
		switch choice := g.IntN(10); {
		case choice < 2 && len(g.hints) > 0: // sizes that must agree change together, which keeps most calls valid
			replaceAll(g, c, pick(g, g.hints), pick(g, []int{g.size(), g.size(), g.int()}))
		case choice == 2 && len(c.inputs()) > 0:
			replaceAll(g, c, pick(g, c.inputs()).dtype, g.dtype(nil))
		case choice == 3 && len(c.inputs()) > 0:
			g.reshapeAll(c)
		case choice < 6 && len(part.sig.Attrs) > 0:
			names := xslices.Map(part.sig.Attrs, func(def op.AttrDef) string { return def.Name })
			def := &part.sig.Attrs[g.blame(complaint, names)]
			part.attrs[def.Name] = g.changeAttr(def, def.Kind, part.attr(def.Name))
			g.conform(part)
		case len(part.args) > 0:
			names := xslices.Map(part.sig.Inputs, func(arg op.Arg) string { return arg.Name })
			if arg := part.args[g.blame(complaint, names)]; len(arg) > 0 {
				g.changeInput(pick(g, arg), pick(g, c.inputs()))
			}
		}
	}
	c.trim()
	return c
}

// hollow returns a copy of a call in which one size is zero, which lets another be huge. The call often stays valid.
func (g *generator) hollow(c *call) *call {
	c = c.clone()
	var sizes []int
	for _, part := range c.tree() {
		for _, in := range part.inputs() {
			sizes = append(sizes, in.shape...)
		}
	}
	if len(sizes) > 0 {
		replaceAll(g, c, pick(g, sizes), 0)
		replaceAll(g, c, pick(g, sizes), pick(g, awkwardInts))
	}
	shrunk := g.IntN(2)
	for _, in := range c.inputs() {
		if !slices.Contains(in.shape, 0) && len(in.shape) > 0 && slices.Max(in.shape) > maxElements {
			in.shape[slices.Index(in.shape, slices.Max(in.shape))] = shrunk
		}
	}
	return c
}

// spike returns a copy of a call in which one number, of an input or an attribute, is awkward.
func (g *generator) spike(c *call) *call {
	c = c.clone()
	var changes []func()
	awkward := func(old any) any {
		switch old.(type) {
		case int:
			return pick(g, awkwardInts)
		case float32:
			return float32(pick(g, awkwardFloats))
		}
		return old
	}
	for _, part := range c.tree() {
		for _, in := range part.inputs() {
			if n := min(dense.Count(in.shape), 16); in.from == nil && n > 0 && in.dtype != dense.String {
				changes = append(changes, func() {
					in.spellOut(n)
					if i := g.IntN(n); in.dtype.IsFloat() {
						in.values[i] = pick(g, awkwardFloats)
					} else {
						in.values[i] = pick(g, awkwardInts)
					}
				})
			}
		}
		implied := part.implied()
		for _, def := range part.sig.Attrs {
			items, _ := itemsOf(part.attr(def.Name))
			switch kind := elementKind(def.Kind); {
			case kind == "struct":
				changes = append(changes, func() { part.attrs[def.Name] = g.changeAttr(&def, kind, part.attr(def.Name)) })
			case kind != "int" && kind != "float" || implied[def.Name] != nil:
			case kind == def.Kind:
				changes = append(changes, func() { part.attrs[def.Name] = awkward(part.attr(def.Name)) })
			case len(items) > 0:
				i := g.IntN(len(items))
				changes = append(changes, func() { items[i], part.attrs[def.Name] = awkward(items[i]), items })
			}
		}
	}
	if len(changes) > 0 {
		pick(g, changes)()
	}
	return c
}

// blame picks one of the names, and prefers those that a complaint mentions.
func (g *generator) blame(complaint string, names []string) int {
	order := g.Perm(len(names))
	i := slices.IndexFunc(order, func(i int) bool { return strings.Contains(complaint, names[i]) })
	if i > 0 && !g.oneIn(4) {
		return order[i]
	}
	return order[0]
}

// replaceAll changes one size or dtype to another, everywhere or in most places.
func replaceAll[T comparable](g *generator, c *call, from, to T) {
	everywhere := !g.oneIn(4)
	var replace func(value any) any
	replace = func(value any) any {
		if items, ok := itemsOf(value); ok {
			return xslices.Map(items, replace)
		}
		if shape, ok := value.(op.Shape); ok && shape.Ranked {
			return op.Dims(xslices.Map(shape.Dims, func(d int) int { return max(replace(d).(int), op.Unknown) })...)
		}
		if v, ok := value.(T); ok && v == from && (everywhere || !g.oneIn(3)) {
			return to
		}
		return value
	}
	for _, part := range c.tree() {
		for _, name := range slices.Sorted(maps.Keys(part.attrs)) {
			if part.sig.Attr(name).Kind != "struct" {
				part.attrs[name] = replace(part.attrs[name])
			}
		}
		for _, in := range part.inputs() {
			in.shape = xslices.Map(in.shape, func(d int) int { return max(replace(d).(int), 0) })
			in.values = xslices.Map(in.values, replace)
			if in.from != nil {
				in.dtype = replace(in.dtype).(dense.DType)
			}
		}
		for i, arg := range part.args { // only the dtypes, since a call's parts must stay those that tree listed
			for j, in := range arg {
				if types, _ := itemsOf(part.attrs[part.sig.Inputs[i].TypeListAttr]); j < len(types) {
					in.dtype = types[j].(dense.DType)
				} else if dtype, ok := part.attrs[part.sig.Inputs[i].TypeAttr].(dense.DType); ok {
					in.dtype = dtype
				}
			}
		}
	}
}

// reshapeAll gives a new shape to all inputs that share one. Some are empty, with other sizes that are huge.
func (g *generator) reshapeAll(c *call) {
	old := pick(g, c.inputs()).shape
	shape := edit(g, old, g.size)
	if len(shape) > 1 && g.wild(4) {
		shape[g.IntN(len(shape))], shape[g.IntN(len(shape))] = max(pick(g, awkwardInts), 0), 0
	}
	for _, part := range c.tree() {
		for _, in := range part.inputs() {
			if slices.Equal(in.shape, old) {
				in.shape = slices.Clone(shape)
			}
		}
	}
}

// edit returns a copy of a list with one item changed, added or removed.
func edit[T any](g *generator, list []T, item func() T) []T {
	list = slices.Clone(list)
	switch choice := g.IntN(5); {
	case choice == 0 || len(list) == 0:
		return slices.Insert(list, g.IntN(len(list)+1), item())
	case choice == 1:
		i := g.IntN(len(list))
		return slices.Delete(list, i, i+1)
	}
	list[g.IntN(len(list))] = item()
	return list
}

func (g *generator) changeAttr(def *op.AttrDef, kind string, value any) any {
	if kind == "struct" {
		return g.changeField(reflect.ValueOf(value)).Interface()
	}
	if items, ok := itemsOf(value); ok && !g.oneIn(4) {
		return edit(g, items, func() any { return g.attr(def, elementKind(kind)) })
	}
	if text, ok := value.(string); ok && def.Strings == nil && g.wild(2) {
		return g.changeText(text)
	}
	return g.attr(def, kind)
}

// changeField returns a copy of a struct, or of a part of one, with one change somewhere inside.
func (g *generator) changeField(old reflect.Value) reflect.Value {
	v := reflect.New(old.Type()).Elem()
	switch v.Kind() {
	case reflect.Struct:
		v.Set(old)
		field := v.Field(g.IntN(v.NumField()))
		field.Set(g.changeField(field))
	case reflect.Slice:
		items, _ := itemsOf(old.Interface())
		like := reflect.Zero(v.Type().Elem())
		if len(items) > 0 {
			like = reflect.ValueOf(pick(g, items))
		}
		for _, item := range edit(g, items, func() any { return g.changeField(like).Interface() }) {
			v = reflect.Append(v, reflect.ValueOf(item))
		}
	case reflect.Uint8:
		v.SetUint(g.Uint64N(uint64(vec.KindGeluTanh) + 1))
	default:
		v.Set(reflect.ValueOf(g.attr(new(op.AttrDef), strings.TrimSuffix(v.Type().Name(), "32"))))
	}
	return v
}

func (g *generator) changeText(text string) string {
	return string(edit(g, []byte(text), func() byte { return pick(g, []byte(text+"\x00\x01\x7f\x80\xff.,-")) }))
}

// spellOut lists at least n values, so that one element can change alone.
func (in *input) spellOut(n int) {
	if len(in.values) == 0 {
		in.values = []any{1}
	}
	for len(in.values) < n {
		in.values = append(in.values, in.values...)
	}
}

func (g *generator) changeInput(in, other *input) {
	switch choice := g.IntN(8); {
	case choice == 0 || in.from != nil:
		*in = *g.input(in.dtype)
	case choice == 1:
		in.shape = slices.Clone(other.shape[:pick(g, []int{len(other.shape), g.IntN(len(other.shape) + 1)})])
	case choice == 2:
		in.shape = edit(g, in.shape, g.size)
	case choice == 3 && in.dtype.IsInteger() && g.oneIn(2): // the shape of another input
		in.shape, in.values = []int{len(other.shape)}, xslices.Map(other.shape, func(d int) any { return d })
	case choice == 3:
		in.shape = g.shape()
	case choice == 4 || len(in.values) == 0:
		in.values = g.values(in)
	default:
		in.spellOut(min(dense.Count(in.shape), 16))
		value := &in.values[g.IntN(min(len(in.values), max(dense.Count(in.shape), 1)))]
		if text, ok := (*value).(string); ok && g.wild(2) {
			*value = g.changeText(text)
		} else {
			*value = g.element(in.dtype)
		}
	}
}
