package fuzztest

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// field is a file, or a field of a protocol buffer in one. No schema is needed: whatever parses as a message and is not
// text is taken for one, which also finds the messages that are stored as bytes.
type field struct {
	number   protowire.Number // 0 for a file
	kind     protowire.Type
	contents []byte // without the tag and the length
	parent   *field
	children []*field

	all   []*field          // of a file: itself and every field in it, once it has been parsed
	alike map[role][]*field // of a file
}

// role is the last three field numbers on the way to a field. Fields with one role mostly mean the same.
type role [3]protowire.Number

func (f *field) role() (r role) {
	for i := 0; i < len(r) && f != nil; i, f = i+1, f.parent {
		r[i] = f.number
	}
	return r
}

func isText(data []byte) bool {
	return !slices.ContainsFunc(data, func(b byte) bool { return b < ' ' || b > '~' })
}

// split returns the fields of f, or nil if it is not a message.
func (f *field) split() (children []*field) {
	if f.number != 0 && f.kind != protowire.BytesType || isText(f.contents) {
		return nil
	}
	for rest := f.contents; len(rest) > 0; {
		number, kind, n := protowire.ConsumeField(rest)
		if n < 0 || kind == protowire.StartGroupType || number > 200 {
			return nil
		}
		_, _, tag := protowire.ConsumeTag(rest)
		child := &field{number: number, kind: kind, contents: rest[tag:n], parent: f}
		if kind == protowire.BytesType {
			child.contents, _ = protowire.ConsumeBytes(child.contents)
		}
		children, rest = append(children, child), rest[n:]
	}
	return children
}

// index adds f and all that is in it to a file's lists.
func (f *field) index(file *field) {
	file.all, file.alike[f.role()] = append(file.all, f), append(file.alike[f.role()], f)
	f.children = f.split()
	for _, child := range f.children {
		child.index(file)
	}
}

// with returns the encoding of f with other contents.
func (f *field) with(contents []byte) []byte {
	if f.number == 0 {
		return contents
	}
	tag := protowire.AppendTag(nil, f.number, f.kind)
	if f.kind == protowire.BytesType {
		return protowire.AppendBytes(tag, contents)
	}
	return append(tag, contents...)
}

// changes holds the new encodings of some fields. A field that is only around a changed one has a nil entry.
type changes map[*field]*[]byte

func (c changes) set(f *field, encoded []byte) {
	for c[f] = &encoded; f.parent != nil; f = f.parent {
		if _, ok := c[f.parent]; !ok {
			c[f.parent] = nil
		}
	}
}

// contents returns what is in f, with the changes so far.
func (c changes) contents(f *field) (contents []byte) {
	encoded, changed := c[f]
	switch {
	case encoded != nil && f.number == 0:
		return *encoded
	case !changed || f.children == nil:
		return f.contents
	}
	for _, child := range f.children {
		if encoded := c[child]; encoded != nil {
			contents = append(contents, *encoded...)
		} else {
			contents = append(contents, child.with(c.contents(child))...)
		}
	}
	return contents
}

// edit returns a file after one random edit for each seed in script.
func edit(file *field, script []byte) []byte {
	if file.all == nil {
		file.alike = map[role][]*field{}
		file.index(file)
	}
	c := changes{}
	for i := 0; i < maxEdits && len(script) >= editSize; i, script = i+1, script[editSize:] {
		r := rand.New(rand.NewPCG(uint64(binary.LittleEndian.Uint32(script)), uint64(len(file.contents))))
		f := pick(r, file.all)
		if f.children != nil { // a changed value gets further than a changed structure, so it has a second chance
			f = pick(r, file.all)
		}
		encoded := f.changed(r, file, c.contents(f))
		if c.set(f, encoded); f.children == nil && r.IntN(3) == 0 { // a size or a dtype changes everywhere at once
			for _, twin := range file.all {
				if twin.number == f.number && twin.kind == f.kind && twin.role()[1] == f.role()[1] &&
					bytes.Equal(twin.contents, f.contents) {
					c.set(twin, encoded)
				}
			}
		}
	}
	return c.contents(file)
}

func pick[T any](r *rand.Rand, list []T) T { return list[r.IntN(len(list))] }

// changed returns what is to stand in the place of f.
func (f *field) changed(r *rand.Rand, file *field, contents []byte) []byte {
	if f.number == 0 {
		return damage(r, contents)
	}
	other := pick(r, file.alike[f.role()])
	switch n := r.IntN(24); {
	case n < 2:
		return nil
	case n < 3:
		return slices.Repeat(f.with(contents), 2)
	case n < 4:
		return append(other.with(other.contents), f.with(contents)...)
	case n < 5: // something that a message like the one around f has
		other = pick(r, append([]*field{f}, pick(r, file.alike[f.parent.role()]).children...))
		return append(f.with(contents), other.with(other.contents)...)
	case n < 6:
		return (&field{number: protowire.Number(1 + r.IntN(12)), kind: f.kind}).with(contents)
	case n < 13, n < 22 && f.children != nil:
		return other.with(other.contents)
	case f.kind == protowire.VarintType:
		value, _ := protowire.ConsumeVarint(contents)
		return f.with(protowire.AppendVarint(nil, uint64(awkward(r, int64(value)))))
	case f.kind != protowire.BytesType:
		return f.with(binary.LittleEndian.AppendUint64(nil, uint64(awkward(r, 0)))[:len(contents)])
	}
	return f.with(damage(r, contents))
}
