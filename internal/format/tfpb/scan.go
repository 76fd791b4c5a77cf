package tfpb

import (
	"iter"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Raw is an encoded message. Its methods read single fields without copying or decoding the rest, which lets a loader
// skip the parts of a large file that it does not need. They stop at the first malformed field; Check finds one.
type Raw []byte

// next splits off the first field. Its contents are those of a length-delimited field, or else the encoded value.
// A negative number is a protowire error code.
func (m Raw) next() (number int, kind protowire.Type, contents, rest Raw) {
	num, kind, n := protowire.ConsumeTag(m)
	if n < 0 {
		return n, 0, nil, nil
	}
	m = m[n:]
	if kind == protowire.BytesType {
		contents, n = protowire.ConsumeBytes(m)
	} else if n = protowire.ConsumeFieldValue(num, kind, m); n >= 0 {
		contents = m[:n]
	}
	if n < 0 {
		return n, 0, nil, nil
	}
	return int(num), kind, contents, m[n:]
}

// Check reports whether m is a well-formed sequence of fields. It does not look inside them.
func (m Raw) Check() error {
	for len(m) > 0 {
		var number int
		if number, _, _, m = m.next(); number < 0 {
			return protowire.ParseError(number)
		}
	}
	return nil
}

func (m Raw) fields(number int, kind protowire.Type, yield func(Raw) bool) {
	for len(m) > 0 {
		n, k, contents, rest := m.next()
		if n == number && k == kind && !yield(contents) {
			return
		}
		m = rest
	}
}

// All yields each message, string or map entry with the given field number.
func (m Raw) All(number int) iter.Seq[Raw] {
	return func(yield func(Raw) bool) { m.fields(number, protowire.BytesType, yield) }
}

// Get returns the first message or string with the given field number, or nil if there is none.
func (m Raw) Get(number int) Raw {
	for contents := range m.All(number) {
		return contents
	}
	return nil
}

// Int returns the varint with the given field number, or 0 if there is none.
func (m Raw) Int(number int) int {
	var v uint64
	m.fields(number, protowire.VarintType, func(encoded Raw) bool {
		v, _ = protowire.ConsumeVarint(encoded)
		return false
	})
	return int(v)
}

// Without returns a copy of m that lacks the fields with the given numbers.
func (m Raw) Without(numbers ...int) Raw {
	var kept Raw
	for len(m) > 0 {
		n, _, _, rest := m.next()
		if !slices.Contains(numbers, n) {
			kept = append(kept, m[:len(m)-len(rest)]...)
		}
		m = rest
	}
	return kept
}

// With appends a message or string field to m, as append would.
func (m Raw) With(number int, value []byte) Raw {
	return protowire.AppendBytes(protowire.AppendTag(m, protowire.Number(number), protowire.BytesType), value)
}

// WithInt appends a varint field to m, as append would.
func (m Raw) WithInt(number, value int) Raw {
	return protowire.AppendVarint(protowire.AppendTag(m, protowire.Number(number), protowire.VarintType), uint64(value))
}
