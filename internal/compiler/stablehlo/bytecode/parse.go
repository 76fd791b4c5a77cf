package bytecode

import (
	"bytes"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
)

const magic = "ML\xefR"

// The versions of the bytecode, named by what each added.
const (
	withDialectVersions = 1 + iota
	withRegionSections
	withUseOrders
	withOptionalLocations
	withProperties
	newestVersion
)

// The sections.
const (
	stringSection, dialectSection, entrySection, offsetSection, codeSection = 0, 1, 2, 3, 4
	propertySection                                                         = 8
)

// The bits that say which parts an op has.
const (
	hasAttrs = 1 << iota
	hasResults
	hasOperands
	hasSuccessors
	hasRegions
	hasUseOrders
	hasProperties
)

// Parse reads a portable artifact. The result does not refer to data.
func Parse(data []byte) (m Module, err error) {
	if !bytes.HasPrefix(data, []byte(magic)) {
		return nil, status.Invalidf("the StableHLO module is not MLIR bytecode: it starts with %q",
			data[:min(len(data), 16)])
	}
	defer func() {
		switch p := recover().(type) {
		case nil:
		case damage:
			err = p.error
		default:
			err = status.Recovered(p)
		}
	}()
	r := &reader{data, len(magic), len(data)}
	p := parser{version: r.uint()}
	if producer := r.text(); p.version > newestVersion {
		return nil, status.Errorf(status.Unimplemented,
			"%.40q wrote MLIR bytecode of version %d, but the newest known is %d",
			producer, p.version, newestVersion)
	}
	sections := map[byte]*reader{}
	for r.left() > 0 {
		id, contents := r.section()
		sections[id] = &contents
	}
	for id := range byte(codeSection + 1) {
		if sections[id] == nil {
			r.fail("section %d is missing", id)
		}
	}
	p.readStrings(sections[stringSection])
	p.readDialects(sections[dialectSection])
	p.readEntries(sections[offsetSection], sections[entrySection])
	if table := sections[propertySection]; table != nil {
		for range table.count() {
			p.properties = append(p.properties, table.split(table.uint()))
		}
	}
	return functions(r, p.block(sections[codeSection], 0)), nil
}

func functions(r *reader, top *Region) Module {
	if len(top.Ops) != 1 || len(top.Ops[0].Regions) != 1 {
		r.fail("it does not hold one module")
	}
	m := Module{}
	for _, o := range top.Ops[0].Regions[0].Ops {
		if name, ok := o.Attr("sym_name").(string); ok && o.Name == "stablehlo.func" && len(o.Regions) == 1 {
			m[name] = o.Regions[0]
		}
	}
	return m
}

// readStrings reads the table of strings, whose sizes are listed from the last to the first.
func (p *parser) readStrings(r *reader) {
	p.strings = make([]string, r.count())
	for i := len(p.strings) - 1; i >= 0; i-- {
		size := r.count()
		if size == 0 {
			r.fail("a string has no end")
		}
		p.strings[i] = string(r.file[r.end-size : r.end-1])
		r.end -= size
	}
}

// name reads a reference to a name, which has a flag from the given version on.
func (p *parser) name(r *reader, flaggedSince uint64) (name string, flag bool) {
	i := r.uint()
	if p.version >= flaggedSince {
		i, flag = i>>1, i&1 != 0
	}
	if name = item(r, p.strings, i, "string"); len(name) > maxName {
		r.fail("a name has %d bytes", len(name))
	}
	return name, flag
}

func (p *parser) readDialects(r *reader) {
	for range r.count() {
		name, versioned := p.name(r, withDialectVersions)
		if p.dialects = append(p.dialects, name); versioned {
			r.section()
		}
	}
	if p.version >= withOptionalLocations {
		r.uint() // the number of op names
	}
	for r.left() > 0 {
		dialect := item(r, p.dialects, r.uint(), "dialect")
		for range r.count() {
			name, _ := p.name(r, withProperties)
			known := opName{plain: dialect + "." + name}
			if version := strings.LastIndex(name, "_v"); dialect == "vhlo" && version > 0 {
				known = opName{"stablehlo." + name[:version], strings.Fields(propertiesOf(name))}
			}
			p.names = append(p.names, known)
		}
	}
}

func (p *parser) region(r *reader) *Region {
	switch blocks := r.uint(); {
	case blocks == 0:
		return &Region{}
	case blocks > 1:
		r.fail("a region has %d blocks", blocks)
	}
	p.descend(r)
	first, declared := len(p.values), r.count()
	if first+declared > len(r.file) {
		r.fail("there are more values than bytes")
	}
	p.values = append(p.values, make([]*Value, declared)...)
	region := p.block(r, first)
	if declared > 0 && p.values[len(p.values)-1] == nil {
		r.fail("a region has fewer than the %d values that it declares", declared)
	}
	p.values = p.values[:first]
	p.depth--
	return region
}

// block reads the only block of a region, whose values are numbered from next.
func (p *parser) block(r *reader, next int) *Region {
	define := func(t Type, by *Op) *Value {
		item(r, p.values, uint64(next), "value")
		p.values[next] = &Value{Type: t, Op: by}
		next++
		return p.values[next-1]
	}
	region := &Region{}
	ops, hasArgs := r.flagged()
	if hasArgs {
		for range r.count() {
			t, located := r.uint(), true
			if p.version >= withOptionalLocations {
				t, located = t>>1, t&1 != 0
			}
			if located {
				r.uint()
			}
			region.Args = append(region.Args, define(p.typeAt(r, t), nil))
		}
		if p.version >= withUseOrders && r.byte() != 0 {
			skipUseOrders(r, len(region.Args))
		}
	}
	for range r.bounded(ops) {
		o, results := p.op(r)
		for _, t := range results {
			o.Results = append(o.Results, define(t, o))
		}
		region.Ops = append(region.Ops, o)
	}
	return region
}

// op reads an op and the types of its results. Those are defined afterwards, so that nothing can depend on itself.
func (p *parser) op(r *reader) (o *Op, results []Type) {
	name, parts := item(r, p.names, r.uint(), "op name"), r.byte()
	o = &Op{Name: name.plain}
	r.uint() // the location
	if parts&hasAttrs != 0 {
		o.attrs, _ = p.attr(r).(Dict)
	}
	if parts&hasProperties != 0 {
		values := item(r, p.properties, r.uint(), "set of properties")
		o.properties = make(Dict, len(name.properties))
		for _, property := range name.properties {
			o.properties[property] = p.attr(&values)
		}
	}
	if parts&hasResults != 0 {
		for range r.count() {
			results = append(results, p.typeAt(r, r.uint()))
		}
	}
	if parts&hasOperands != 0 {
		for range r.count() {
			v := item(r, p.values, r.uint(), "value")
			if v == nil {
				r.fail("%s uses a value before it is defined", o.Name)
			}
			o.Operands = append(o.Operands, v)
		}
	}
	if parts&hasSuccessors != 0 {
		r.fail("%s jumps to another block", o.Name)
	}
	if parts&hasUseOrders != 0 {
		skipUseOrders(r, len(results))
	}
	if parts&hasRegions != 0 {
		o.Regions = p.regions(r)
	}
	return o, results
}

func (p *parser) regions(r *reader) (regions []*Region) {
	n, isolated := r.flagged()
	if isolated {
		outer := p.values
		defer func() { p.values = outer }()
		if p.values = nil; p.version >= withRegionSections {
			_, contents := r.section()
			r = &contents
		}
	}
	for range r.bounded(n) {
		regions = append(regions, p.region(r))
	}
	return regions
}

// skipUseOrders passes over the order in which the users of some values were listed.
func skipUseOrders(r *reader, values int) {
	lists := 1
	if values > 1 {
		lists = r.count()
	}
	for range lists {
		if values > 1 {
			r.uint()
		}
		n, _ := r.flagged()
		for range r.bounded(n) {
			r.uint()
		}
	}
}
