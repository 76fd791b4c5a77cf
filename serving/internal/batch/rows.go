package batch

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// commonRows returns the size of the first axis if all the tensors agree on one, or else -1.
func commonRows(tensors []dense.Tensor) int {
	rows := -1
	for _, t := range tensors {
		if !t.Valid() || t.Rank() == 0 || rows >= 0 && t.Dim(0) != rows {
			return -1
		}
		rows = t.Dim(0)
	}
	return rows
}

// alike reports whether two lists can be joined. An empty tensor has no element to be padded with.
func alike(a, b []dense.Tensor, pad bool) bool {
	return slices.EqualFunc(a, b, func(x, y dense.Tensor) bool {
		if x.DType() != y.DType() || x.Rank() != y.Rank() {
			return false
		}
		return pad && x.Len() > 0 && y.Len() > 0 || slices.Equal(x.Shape()[1:], y.Shape()[1:])
	})
}

// cut returns views of n rows of each tensor.
func cut(tensors []dense.Tensor, start, n int) []dense.Tensor {
	parts := make([]dense.Tensor, len(tensors))
	for i, t := range tensors {
		rest := t.Shape()[1:]
		parts[i] = t.Slice(start*dense.Count(rest), append([]int{n}, rest...))
	}
	return parts
}

// join concatenates the lists, tensor by tensor, and repeats the first row until there are that many rows. A tensor
// that is smaller than others is padded with its own first element, as in TensorFlow Serving.
func join(lists [][]dense.Tensor, rows int) []dense.Tensor {
	joined := make([]dense.Tensor, len(lists[0]))
	for i, first := range lists[0] {
		shape := slices.Clone(first.Shape())
		for _, list := range lists {
			for axis, size := range list[i].Shape() {
				shape[axis] = max(shape[axis], size)
			}
		}
		shape[0] = rows
		t, width, row := (*dense.Pool)(nil).Claim(first.DType(), shape), dense.Count(shape[1:]), 0
		for _, list := range lists {
			part := list[i]
			if end := (row + part.Dim(0)) * width; part.Len() < part.Dim(0)*width {
				for at := row * width; at < end; at++ {
					dense.Copy(t, at, part, 0, 1)
				}
			}
			place(t, row*width, shape[1:], part, 0, part.Shape())
			row += part.Dim(0)
		}
		for ; row < rows; row++ {
			dense.Copy(t, row*width, t, 0, width)
		}
		joined[i] = t
	}
	return joined
}

// place copies a block of the given shape into the corner of rows that have the shape room.
func place(dst dense.Tensor, to int, room []int, src dense.Tensor, from int, shape []int) {
	if slices.Equal(room, shape[1:]) {
		dense.Copy(dst, to, src, from, dense.Count(shape))
		return
	}
	for i := range shape[0] {
		place(dst, to+i*dense.Count(room), room[1:], src, from+i*dense.Count(shape[1:]), shape[1:])
	}
}
