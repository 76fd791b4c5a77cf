// Package rows holds what the families with irregular data share: moving rows of any dtype, and checking row splits.
package rows

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

// Take copies row from[i] of src to row i of dst, where a row has width elements. Where from[i] is negative it leaves
// row i as it is, holding a default, whereas move.GatherRows clears it.
func Take(dst, src dense.Tensor, from []int, width int) {
	switch dtype := dst.DType(); {
	case width != 1 || (dtype.IsBoxed() && dtype != dense.String):
	case dtype == dense.String:
		take[string](dst, src, from)
		return
	case dtype.Size() == 4:
		take[uint32](dst, src, from)
		return
	case dtype.Size() == 8:
		take[uint64](dst, src, from)
		return
	}
	for i, row := range from {
		if row >= 0 {
			dense.Copy(dst, i*width, src, row*width, width)
		}
	}
}

func take[T any](dst, src dense.Tensor, from []int) {
	d, s := dense.Data[T](dst), dense.Data[T](src)
	for i, row := range from {
		if row >= 0 {
			d[i] = s[row]
		}
	}
}

// Fill repeats the elements of pattern over dst, whose length is a multiple of pattern's.
func Fill(dst, pattern dense.Tensor) {
	if n := pattern.Len(); dst.Len() > 0 {
		move.Copy(dst, 0, pattern, 0, []move.Axis{{N: dst.Len() / n, Dst: n}, {N: n, Dst: 1, Src: 1}})
	}
}

// SetInts makes output i an integer vector with the given values.
func SetInts(c *op.Call, i int, values []int) { c.NewOutput(i, len(values)).SetInts(values) }

// Splits returns the elements of t, after checking that they cut a list of the given length into rows: they start at
// 0, never decrease, and end at length. A length of op.Unknown allows any end.
func Splits(t dense.Tensor, length int) ([]int, error) {
	if t.Rank() != 1 || t.Len() == 0 {
		return nil, status.Invalidf("row splits must be a vector that is not empty, but are %s", t.Type())
	}
	splits := t.Ints()
	if splits[0] != 0 {
		return nil, status.Invalidf("row splits must start with 0, but start with %d", splits[0])
	}
	for i, split := range splits[1:] {
		if split < splits[i] {
			return nil, status.Invalidf("row splits must not decrease, but split %d is %d < %d", i+1, split, splits[i])
		}
	}
	if last := splits[len(splits)-1]; !op.CompatibleDims(last, length) {
		return nil, status.Invalidf("row splits must end with the number of values, %d, but end with %d", length, last)
	}
	return splits, nil
}

// Plus returns a size changed by delta, which stays op.Unknown if it was.
func Plus(size, delta int) int {
	if size == op.Unknown {
		return op.Unknown
	}
	return max(size+delta, 0)
}

// Longest returns the length of the longest row that splits cuts.
func Longest(splits []int) int {
	longest := 0
	for i := 1; i < len(splits); i++ {
		longest = max(longest, splits[i]-splits[i-1])
	}
	return longest
}

// Coordinates fills indices, a matrix of int64, with the place of every value of a ragged tensor whose splits have been
// checked. If the matrix has one column too few for that, the outermost coordinate is left out.
func Coordinates(indices dense.Tensor, nested ...[]int) {
	out, rank := dense.Data[int64](indices), indices.Dim(1)
	if len(nested) == 1 && rank == 2 {
		splits := nested[0]
		for i := 1; i < len(splits); i++ {
			for j, row := int64(0), out[2*splits[i-1]:2*splits[i]]; len(row) >= 2; j, row = j+1, row[2:] {
				row[0], row[1] = int64(i-1), j
			}
		}
		return
	}
	row := make([]int, len(nested)) // the row of each level that holds the value
	for value := range indices.Dim(0) {
		at, child := out[value*rank:][:rank], value
		for level := len(nested) - 1; level >= 0; level-- {
			for nested[level][row[level]+1] <= child {
				row[level]++
			}
			at[rank-len(nested)+level] = int64(child - nested[level][row[level]])
			child = row[level]
		}
		if rank > len(nested) {
			at[0] = int64(child)
		}
	}
}

// Source returns the flat index in an array of shape from that broadcasting to shape to puts at flat index i.
func Source(i int, to, from []int) (at int) {
	for back, stride := 1, 1; back <= len(from); back++ {
		size := from[len(from)-back]
		at += i % size * stride
		i, stride = i/to[len(to)-back], stride*size
	}
	return at
}

// Uniform returns the splits of n rows of one length.
func Uniform(n, length int) []int {
	op.Must(dense.CheckShape(dense.Int64, []int{n})) // a tensor with no elements may have any number of rows
	splits := make([]int, n+1)
	for i := range splits {
		splits[i] = i * length
	}
	return splits
}
