package tfpb

import (
	"iter"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Raw is an encoded message. Its methods read single fields without copying or decoding the rest, which lets a loader
// skip the parts of a large file that it does not need. They stop at the first malformed field; Check finds one.
// Package fieldnum has the numbers. Where speed does not matter, decode the message instead.
type Raw []byte

// Field is one field of a message. At four words it stays in registers; a fifth would halve the speed of scanning.
type Field struct {
	Number protowire.Number // negative if the field is malformed
	Kind   protowire.Type
	Data   Raw // the contents if it is length-delimited, and else the encoded value
}

// Holds reports whether f is a message, string or map entry with the given number.
func (f Field) Holds(number int) bool {
	return int(f.Number) == number && f.Kind == protowire.BytesType
}

// Cut splits off the first field. Nothing is left after a malformed one.
func (m Raw) Cut() (f Field, rest Raw) {
	// Most fields have a tag and a length of one byte each.
	if len(m) >= 2 && m[0]&0x87 == byte(protowire.BytesType) && m[0] >= 8 && m[1] < 0x80 {
		if end := 2 + int(m[1]); end <= len(m) {
			return Field{protowire.Number(m[0] >> 3), protowire.BytesType, m[2:end]}, m[end:]
		}
	}
	number, kind, n := protowire.ConsumeTag(m)
	if n < 0 {
		return Field{Number: protowire.Number(n)}, nil
	}
	f, rest = Field{Number: number, Kind: kind}, m[n:]
	if kind == protowire.BytesType {
		f.Data, n = protowire.ConsumeBytes(rest)
	} else if n = protowire.ConsumeFieldValue(number, kind, rest); n >= 0 {
		f.Data = rest[:n]
	}
	if n < 0 {
		return Field{Number: protowire.Number(n)}, nil
	}
	return f, rest[n:]
}

// Check reports whether m is a well-formed sequence of fields. It does not look inside them.
func (m Raw) Check() error {
	for len(m) > 0 {
		var f Field
		if f, m = m.Cut(); f.Number < 0 {
			return protowire.ParseError(int(f.Number))
		}
	}
	return nil
}

func (m Raw) fields(number int, kind protowire.Type, yield func(Raw) bool) {
	for len(m) > 0 {
		f, rest := m.Cut()
		if int(f.Number) == number && f.Kind == kind && !yield(f.Data) {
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
		f, rest := m.Cut()
		if !slices.Contains(numbers, int(f.Number)) {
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
