package table

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

// keyList is a batch of keys. Single integers are in ints, and everything else is in strs.
type keyList struct {
	source dense.Tensor
	ints   []uint64
	strs   []string
}

// listKeys takes each width elements of keys as one key.
func listKeys(c *op.Call, keys dense.Tensor, width int) keyList {
	list := keyList{source: keys}
	switch {
	case width > 1:
		list.strs = make([]string, keys.Len()/width)
		for i := range list.strs {
			list.strs[i] = string(op.Attrs{"": keys.Slice(i*width, []int{width})}.AppendKey(nil))
		}
	case keys.DType() == dense.String:
		list.strs = dense.Data[string](keys)
	default:
		list.ints = dense.Data[uint64](c.Convert(keys, dense.Int64))
	}
	return list
}

func (k *keyList) len() int { return len(k.ints) + len(k.strs) }

// contents holds entries in the first rows of two flat tensors.
type contents struct {
	keys, values         dense.Tensor
	keyWidth, valueWidth int
	size                 int
	index                index
}

func (l *layout) empty() contents {
	s := contents{
		keys: dense.New(l.keyType, 0), keyWidth: dense.Count(l.keyShape),
		values: dense.New(l.valueType, 0), valueWidth: dense.Count(l.valueShape),
	}
	s.index.reserve(0)
	return s
}

// reserve makes room for n more entries.
func (s *contents) reserve(n int) {
	if (s.size+n)*s.keyWidth <= s.keys.Len() {
		return
	}
	n = max(s.size+n, 2*s.size)
	keys, values := dense.New(s.keys.DType(), n*s.keyWidth), dense.New(s.values.DType(), n*s.valueWidth)
	dense.Copy(keys, 0, s.keys, 0, s.size*s.keyWidth)
	dense.Copy(values, 0, s.values, 0, s.size*s.valueWidth)
	s.index.reserve(n)
	s.keys, s.values = keys, values
}

// putAll sets the value of each key to its row of values. Of equal keys, the last counts.
func (s *contents) putAll(keys *keyList, values dense.Tensor) {
	var room [batch]int
	for start := 0; start < keys.len(); start += batch {
		to := room[:min(batch, keys.len()-start)]
		s.index.find(to, keys, start)
		s.add(to, keys, start)
		scatter(s.values, to, values, start, s.valueWidth)
	}
}

// add gives rows to those keys of a batch that have none, and notes them in to.
func (s *contents) add(to []int, keys *keyList, start int) {
	missing := 0
	for _, row := range to {
		missing -= min(row, 0)
	}
	if missing == 0 {
		return
	}
	if s.reserve(missing); keys.strs != nil {
		s.index.names = slices.Grow(s.index.names, s.keys.Len()/s.keyWidth-s.size)
	}
	var room [batch]uint64
	var added [batch]int
	x, before := &s.index, s.size
	for i, code := range keys.codes(room[:len(to)], start) {
		if to[i] >= 0 {
			continue
		}
		at := &x.slots[x.place(keys, start+i, code)]
		if at.row == 0 {
			added[s.size-before] = start + i
			s.size++
			if *at = (slot{code, s.size}); keys.strs != nil {
				x.names = append(x.names, keys.strs[start+i])
			}
		}
		to[i] = at.row - 1
	}
	from := added[:s.size-before]
	rows.Take(s.keys.Slice(before*s.keyWidth, []int{len(from) * s.keyWidth}), keys.source, from, s.keyWidth)
}

// scatter copies row start+i of src to row to[i] of dst.
func scatter(dst dense.Tensor, to []int, src dense.Tensor, start, width int) {
	switch dtype := dst.DType(); {
	case width == 1 && !dtype.IsBoxed() && dtype.Size() == 4:
		scatterElements[uint32](dst, to, src, start)
	case width == 1 && !dtype.IsBoxed() && dtype.Size() == 8:
		scatterElements[uint64](dst, to, src, start)
	default:
		for i, row := range to {
			dense.Copy(dst, row*width, src, (start+i)*width, width)
		}
	}
}

func scatterElements[T any](dst dense.Tensor, to []int, src dense.Tensor, start int) {
	d := dense.Data[T](dst)
	for i, v := range dense.Data[T](src)[start:][:len(to)] {
		d[to[i]] = v
	}
}

// detach gives the keys of the rows from first on memory of their own. A string often shares that of a far longer
// text, which a table that grows a few keys at a time must not keep alive.
func (s *contents) detach(first int) {
	if s.keys.DType() != dense.String {
		return
	}
	keys := dense.Data[string](s.keys)[first*s.keyWidth : s.size*s.keyWidth]
	if detach(keys); s.keyWidth == 1 {
		copy(s.index.names[first:], keys)
	}
}

func detach(list []string) {
	for i, s := range list {
		list[i] = strings.Clone(s)
	}
}

// removeAll drops those of the keys that are there.
func (s *contents) removeAll(keys *keyList) {
	var room [batch]uint64
	for start := 0; start < keys.len() && s.size > 0; start += batch {
		for i, code := range keys.codes(room[:min(batch, keys.len()-start)], start) {
			if at := s.index.place(keys, start+i, code); s.index.slots[at].row != 0 {
				s.remove(at)
			}
		}
	}
}

// remove drops the entry in a slot, and moves the last entry into its row.
func (s *contents) remove(at int) {
	x := &s.index
	row, last := x.slots[at].row-1, s.size-1
	var room [1]uint64
	if x.names == nil {
		room[0] = uint64(s.keys.Int(last))
	} else {
		codesOf(room[:], x.names[last:])
		x.names[row], x.names[last] = x.names[last], ""
		x.names = x.names[:last]
	}
	code := room[0]
	moved := x.probe(x.home(code), code)
	for x.slots[moved].row != last+1 {
		moved = x.probe(moved+1, code)
	}
	x.slots[moved].row, s.size = row+1, last
	x.free(at)
	moveRow(s.keys, row, last, s.keyWidth)
	moveRow(s.values, row, last, s.valueWidth)
}

func moveRow(t dense.Tensor, to, from, width int) {
	if dense.Copy(t, to*width, t, from*width, width); t.DType().IsBoxed() {
		t.Slice(from*width, []int{width}).Zero()
	}
}
