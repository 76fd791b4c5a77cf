package linalg

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// An arena hands out scratch memory with arbitrary values, and takes all of it back at once.
type arena[T scratch.Element] struct {
	chunk   []T
	used    int
	buffer  *scratch.Buffer // of chunk
	earlier []*scratch.Buffer
}

func (a *arena[T]) take(n int) []T {
	const leastChunk, alignment = 2048, 16
	if a.used+n > len(a.chunk) {
		chunk, buffer := scratch.Get[T](max(ints.RoundUp(n, alignment), leastChunk))
		if a.buffer != nil {
			a.earlier = append(a.earlier, a.buffer)
		}
		a.chunk, a.buffer, a.used = chunk, buffer, 0
	}
	s := a.chunk[a.used:][:n:n]
	a.used += (n + alignment - 1) &^ (alignment - 1)
	return s
}

// reset keeps the last chunk, so that a batch of small matrices borrows once.
func (a *arena[T]) reset() {
	for _, buffer := range a.earlier {
		buffer.Release()
	}
	a.earlier, a.used = a.earlier[:0], 0
}

func (a *arena[T]) release() {
	a.reset()
	a.buffer.Release()
}

// A space holds the temporaries of one thread while it solves one member of a batch, and the kernel's Stop.
type space[T number] struct {
	stop    team.Stop
	epsilon float64 // the spacing at 1 of the dtype that the matrices came in
	numbers arena[T]
	reals   arena[float64]
	indices arena[int]
}

func (s *space[T]) reset() {
	s.numbers.reset()
	s.reals.reset()
	s.indices.reset()
}

func (s *space[T]) release() {
	s.numbers.release()
	s.reals.release()
	s.indices.release()
}

// empty returns a matrix of arbitrary values. Long rows lie an odd number of cache lines apart, so that they are
// aligned, and a column spreads over the sets of the cache.
func (s *space[T]) empty(rows, cols int) matrix[T] {
	stride := cols
	if line := 64 / dense.SizeOf[T](); cols > 4*line {
		stride = ints.RoundUp(cols, line) | line
	}
	return matrix[T]{s.numbers.take(rows * stride), rows, cols, stride, s}
}

func (s *space[T]) zeros(rows, cols int) matrix[T] {
	m := s.empty(rows, cols)
	clear(m.data)
	return m
}

func (s *space[T]) copyOf(v view[T]) matrix[T] {
	m := s.empty(v.Rows, v.Cols)
	m.assign(v)
	return m
}

// wrap views data as a matrix without gaps.
func (s *space[T]) wrap(data []T, rows, cols int) matrix[T] {
	return matrix[T]{data, rows, cols, cols, s}
}

// iota returns the numbers below n.
func (s *space[T]) iota(n int) []int {
	order := s.indices.take(n)
	for i := range order {
		order[i] = i
	}
	return order
}
