package bytecode

import "github.com/runnel-ml/runnel/internal/base/limit"

// maxName is the length of the longest name of an op or a dialect.
const maxName = 128

type opName struct {
	plain      string
	properties []string
}

type parser struct {
	version      uint64
	strings      []string
	dialects     []string
	names        []opName
	attrs, types []*entry
	properties   []reader
	values       []*Value // those in scope, by number; nil until defined
	depth        int
}

func (p *parser) descend(r *reader) {
	if p.depth++; !limit.Nesting.Allows(p.depth) {
		r.fail("%v", limit.Nesting.Exceeded("its depth"))
	}
}

// entry is an attribute or a type. Most are source locations, so each is decoded when it is first needed.
type entry struct {
	reader
	dialect string // empty if the entry is written as text
	value   any
}
