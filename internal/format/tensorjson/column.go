package tensorjson

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/format/wire"
)

// Column collects the elements and the shape of one tensor.
type Column struct {
	dtype  dense.DType
	stored dense.DType // never a quantized one
	shape  []int       // -1 for an axis on which no list has ended yet
	ranked bool        // the first element, or empty list, has settled len(shape)
	words  []uint64    // for each element: the bits of a float64, an integer, or the length of a string
	text   []byte      // the strings
	rows   int
	failed []int // the index of the value that could not be read, innermost first
}

// Reset empties the column for a tensor of the given dtype, and keeps only small buffers.
func (c *Column) Reset(dtype dense.DType) {
	c.dtype, c.stored, c.ranked, c.rows = dtype, dtype.Storage(), false, 0
	c.shape, c.failed, c.words, c.text = c.shape[:0], nil, budget.Keep(c.words), budget.Keep(c.text)
	if dtype.IsHalf() {
		c.stored = dtype
	}
}

// Reserve makes room for all the numbers that are left in s. Counting is quicker than a list that doubles, and smaller.
func (c *Column) Reserve(s *Scanner) {
	if c.dtype != dense.String {
		grow(s, &c.words, bytes.Count(s.data[s.Pos:], []byte(","))+1)
	}
}

// Empty reports whether nothing has been read.
func (c *Column) Empty() bool { return !c.ranked }

// Rows returns the number of calls of ReadRow.
func (c *Column) Rows() int { return c.rows }

// Read reads the whole tensor.
func (c *Column) Read(s *Scanner) {
	if c.read(s, 0); s.Err != nil {
		c.locate(s)
	}
}

// ReadRow adds a value as the next entry of the first axis.
func (c *Column) ReadRow(s *Scanner) {
	if c.rows == 0 {
		c.shape = append(c.shape, 0)
	}
	if c.read(s, 1); s.Err != nil {
		c.failed = append(c.failed, c.rows)
		c.locate(s)
	}
	c.rows++
	c.shape[0] = c.rows
}

// locate adds to the scanner's error which element it is about.
func (c *Column) locate(s *Scanner) {
	if slices.Reverse(c.failed); len(c.failed) > 0 {
		s.Err = fmt.Errorf("element %s: %w", dense.FormatShape(c.failed), s.Err)
	}
}

// read adds a value that is nested in the given number of lists.
func (c *Column) read(s *Scanner, axis int) {
	list := s.Peek() == '['
	if !c.ranked {
		if c.ranked = !list; list {
			c.shape = append(c.shape, -1)
		}
	}
	if list != (axis < len(c.shape)) {
		s.Fail("lists are nested unevenly: the first element is in %d of them", len(c.shape))
		return
	}
	if !list {
		if len(c.words) < cap(c.words) || grow(s, &c.words, 1) {
			c.words = append(c.words, c.element(s))
		}
		return
	}
	n := 0
	for ; s.Element(n); n++ {
		c.read(s, axis+1)
	}
	if s.Err != nil {
		c.failed = append(c.failed, n-1)
		return
	}
	if c.ranked = true; c.shape[axis] >= 0 && c.shape[axis] != n {
		s.Fail("a list on axis %d has %d elements, but an earlier one has %d", axis, n, c.shape[axis])
	}
	c.shape[axis] = n
}

func (c *Column) element(s *Scanner) uint64 {
	switch c.stored {
	case dense.Float32, dense.Float16, dense.BFloat16:
		n := s.number()
		return math.Float64bits(s.float(&n, 32))
	case dense.Float64:
		n := s.number()
		return math.Float64bits(s.float(&n, 64))
	case dense.String:
		start := len(c.text)
		c.text = s.AppendBytes(c.text)
		return uint64(len(c.text) - start)
	case dense.Bool:
		if s.AcceptWord("true") {
			return 1
		}
		if !s.AcceptWord("false") {
			s.Expected("true or false")
		}
		return 0
	}
	if !Holds(c.dtype) {
		s.Fail("JSON cannot hold the dtype %s: use gRPC", c.dtype)
		return 0
	}
	n := s.number()
	return s.integer(&n, 8*c.stored.Size(), !c.stored.IsUnsigned())
}

// Holds reports whether JSON can hold elements of a dtype.
func Holds(dtype dense.DType) bool {
	return !dtype.IsComplex() && dtype != dense.Resource && dtype != dense.Variant
}

// Take returns what was read as a tensor that the account holds, and frees the column's lists.
func (c *Column) Take(a *budget.Account) (dense.Tensor, error) {
	if _, err := dense.CheckShape(c.dtype, c.shape); err != nil {
		return dense.Tensor{}, err
	}
	if err := a.Take(len(c.words)*c.dtype.Size() + len(c.text)); err != nil {
		return dense.Tensor{}, err
	}
	t := c.tensor()
	c.words, c.text = budget.Free(a, c.words), budget.Free(a, c.text)
	return t, nil
}

func (c *Column) tensor() dense.Tensor {
	if c.dtype == dense.String {
		t, _ := wire.Strings(c.text, c.words, c.shape) // the lengths add up
		return t
	}
	t, words := dense.New(c.dtype, c.shape...), dense.Of(c.words)
	switch flat := []int{len(c.words)}; {
	case len(c.words) == 0:
	case c.dtype.IsFloat():
		dense.Convert(t, words.Bitcast(dense.Float64, flat))
	default:
		dense.Convert(t.Bitcast(c.stored, flat), words)
	}
	return t
}
