package table

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// keyList is a batch of keys. Single integers are in ints, and everything else is in strs.
type keyList struct {
	source dense.Tensor
	ints   []int64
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
		list.ints = dense.Data[int64](c.Convert(keys, dense.Int64))
	}
	return list
}

func (k keyList) len() int { return len(k.ints) + len(k.strs) }

// contents holds entries in the first rows of two flat tensors, and finds a key's row through a map.
type contents struct {
	keys, values         dense.Tensor
	keyWidth, valueWidth int
	size                 int
	ints                 map[int64]int
	strs                 map[string]int
}

func (l *layout) empty() contents {
	return contents{
		keys: dense.New(l.keyType, 0), keyWidth: dense.Count(l.keyShape),
		values: dense.New(l.valueType, 0), valueWidth: dense.Count(l.valueShape),
		ints: map[int64]int{}, strs: map[string]int{},
	}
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
	s.keys, s.values = keys, values
}

// row returns the row of key i, or -1.
func (s *contents) row(keys keyList, i int) int {
	if len(keys.ints) > 0 {
		return s.ints[keys.ints[i]] - 1
	}
	return s.strs[keys.strs[i]] - 1
}

// index records the row of key i. The maps count from 1, so that a missing key needs no branch.
func (s *contents) index(keys keyList, i, row int) {
	if len(keys.ints) > 0 {
		s.ints[keys.ints[i]] = row + 1
	} else {
		s.strs[keys.strs[i]] = row + 1
	}
}

// put sets the value of key i to row i of values.
func (s *contents) put(keys keyList, i int, values dense.Tensor) {
	row := s.row(keys, i)
	if row < 0 {
		s.reserve(1)
		row, s.size = s.size, s.size+1
		s.index(keys, i, row)
		dense.Copy(s.keys, row*s.keyWidth, keys.source, i*s.keyWidth, s.keyWidth)
	}
	dense.Copy(s.values, row*s.valueWidth, values, i*s.valueWidth, s.valueWidth)
}

func (s *contents) putAll(keys keyList, values dense.Tensor) {
	for i := range keys.len() {
		s.put(keys, i, values)
	}
}

// remove drops key i, if it is there, and moves the last entry into its row.
func (s *contents) remove(c *op.Call, keys keyList, i int) {
	row := s.row(keys, i)
	if row < 0 {
		return
	}
	s.size--
	lastKey := s.keys.Slice(s.size*s.keyWidth, []int{s.keyWidth})
	lastValue := s.values.Slice(s.size*s.valueWidth, []int{s.valueWidth})
	s.index(listKeys(c, lastKey, s.keyWidth), 0, row)
	if len(keys.ints) > 0 {
		delete(s.ints, keys.ints[i])
	} else {
		delete(s.strs, keys.strs[i])
	}
	dense.Copy(s.keys, row*s.keyWidth, lastKey, 0, s.keyWidth)
	dense.Copy(s.values, row*s.valueWidth, lastValue, 0, s.valueWidth)
	lastKey.Zero()
	lastValue.Zero()
}
