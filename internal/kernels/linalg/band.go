package linalg

import "github.com/runnel-ml/runnel/internal/compute/factor"

// A band is a triangular matrix of which only the width diagonals nearest the main one are not zero. Element (i, j) is
// data[origin + i*down + j*across].
type band[T number] struct {
	data                 []T
	origin, down, across int
	width                int
	lower, conjugated    bool
}

// bandOf finds the diagonals in the rows of m, the highest first, with each element in the column of its own row's number.
func bandOf[T number](m matrix[T], lower bool) band[T] {
	b := band[T]{data: m.data, down: m.stride + 1, across: -m.stride, width: m.rows, lower: lower}
	if !lower {
		b.origin = (m.rows - 1) * m.stride
	}
	return b
}

func (b band[T]) adjoint() band[T] {
	b.down, b.across, b.lower, b.conjugated = b.across, b.down, !b.lower, !b.conjugated
	return b
}

func (b *band[T]) at(i, j int) T {
	x := b.data[b.origin+i*b.down+j*b.across]
	if isComplex(x) && b.conjugated {
		return conj(x)
	}
	return x
}

// reach returns the columns in which rows [lo, hi) of n are not zero.
func (b *band[T]) reach(lo, hi, n int) (from, to int) {
	if b.lower {
		return max(lo-b.width+1, 0), hi
	}
	return lo, min(hi+b.width-1, n)
}

// solve overwrites the right side x with the solution. It writes out a few rows of the band at a time, zeros and all,
// unless x is small or its rows do not depend on each other, which an infinity in one of them would show.
func (b band[T]) solve(x matrix[T]) {
	const block = factor.MaxOrder
	if x.cols < 4 || b.width == 1 || x.rows <= block {
		b.solveRows(x)
		return
	}
	room := x.empty(block, block+b.width)
	for done := 0; done < x.rows; done += block {
		lo, hi := done, min(done+block, x.rows)
		if !b.lower {
			lo, hi = x.rows-hi, x.rows-lo
		}
		from, to := b.reach(lo, hi, x.rows)
		clear(room.data)
		for i := lo; i < hi; i++ {
			row := room.row(i - lo)
			for j, end := b.reach(i, i+1, x.rows); j < end; j++ {
				row[j-from] = b.at(i, j)
			}
		}
		rows, first, end := x.part(lo, hi, 0, x.cols), from, lo // the solved rows that matter
		if !b.lower {
			first, end = hi, to
		}
		rows.subtractProduct(room.part(0, hi-lo, first-from, end-from).view(), x.part(first, end, 0, x.cols).view())
		factor.Substitute(rows.view().Matrix, room.part(0, hi-lo, lo-from, hi-from).view().Matrix, factor.Triangle{Lower: b.lower})
	}
}

func (b *band[T]) solveRows(x matrix[T]) {
	meter := x.stop.Meter()
	for step := range x.rows {
		i := step
		if !b.lower {
			i = x.rows - 1 - step
		}
		from, to := b.reach(i, i+1, x.rows)
		meter.Add((to - from) * x.cols)
		row := x.row(i)
		if len(row) >= 4 {
			for j := from; j < to; j++ {
				if j != i {
					axpy(row, -b.at(i, j), x.row(j))
				}
			}
			divide(row, b.at(i, i))
			continue
		}
		for k, y := range row {
			for j := from; j < to; j++ {
				if j != i {
					y -= T(b.at(i, j) * x.at(j, k)) // not fused
				}
			}
			row[k] = y / b.at(i, i)
		}
	}
}
