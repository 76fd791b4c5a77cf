package restjson

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/format/wire"
)

// column collects the elements and the shape of one tensor.
type column struct {
	dtype  dense.DType // as stored, so never a quantized one
	shape  []int       // -1 for an axis on which no list has ended yet
	ranked bool        // the first element, or empty list, has settled len(shape)
	words  []uint64    // for each element: the bits of a float64, an integer, or the length of a string
	text   []byte      // the strings
	rows   int
}

func (c *column) reset(dtype dense.DType) {
	*c = column{dtype: dtype.Storage(), shape: c.shape[:0], words: budget.Keep(c.words), text: budget.Keep(c.text)}
	if dtype.IsHalf() {
		c.dtype = dtype
	}
}

// read adds a value that is nested in the given number of lists.
func (c *column) read(s *scanner, axis int) {
	list := s.peek() == '['
	if !c.ranked {
		if c.ranked = !list; list {
			c.shape = append(c.shape, -1)
		}
	}
	if list != (axis < len(c.shape)) {
		s.fail("lists are nested unevenly: the first element is in %d of them", len(c.shape))
		return
	}
	if !list {
		if len(c.words) < cap(c.words) || grow(s, &c.words, 1) {
			c.words = append(c.words, c.element(s))
		}
		return
	}
	n := 0
	for ; s.element(n); n++ {
		c.read(s, axis+1)
	}
	if c.ranked = true; c.shape[axis] >= 0 && c.shape[axis] != n {
		s.fail("a list on axis %d has %d elements, but an earlier one has %d", axis, n, c.shape[axis])
	}
	c.shape[axis] = n
}

// readRow adds a value as the next entry of the first axis.
func (c *column) readRow(s *scanner) {
	if c.rows == 0 {
		c.shape = append(c.shape, 0)
	}
	c.read(s, 1)
	c.rows++
	c.shape[0] = c.rows
}

func (c *column) element(s *scanner) uint64 {
	switch c.dtype {
	case dense.Float32, dense.Float16, dense.BFloat16:
		n := s.number()
		return math.Float64bits(s.float(&n, 32))
	case dense.Float64:
		n := s.number()
		return math.Float64bits(s.float(&n, 64))
	case dense.String:
		start := len(c.text)
		c.text = s.appendBytes(c.text)
		return uint64(len(c.text) - start)
	case dense.Bool:
		if s.acceptWord("true") {
			return 1
		}
		if !s.acceptWord("false") {
			s.expected("true or false")
		}
		return 0
	}
	if !printable(c.dtype) {
		s.fail("JSON cannot hold the dtype %s: use gRPC", c.dtype)
		return 0
	}
	n := s.number()
	return s.integer(&n, 8*c.dtype.Size(), !c.dtype.IsUnsigned())
}

func printable(dtype dense.DType) bool {
	return !dtype.IsComplex() && dtype != dense.Resource && dtype != dense.Variant
}

// take returns what was read as a tensor that the account holds, and frees the column's lists.
func (c *column) take(a *budget.Account, dtype dense.DType) (dense.Tensor, error) {
	if _, err := dense.CheckShape(dtype, c.shape); err != nil {
		return dense.Tensor{}, err
	}
	if err := a.Take(len(c.words)*dtype.Size() + len(c.text)); err != nil {
		return dense.Tensor{}, err
	}
	t := c.tensor(dtype)
	c.words, c.text = budget.Free(a, c.words), budget.Free(a, c.text)
	return t, nil
}

func (c *column) tensor(dtype dense.DType) dense.Tensor {
	if dtype == dense.String {
		t, _ := wire.Strings(c.text, c.words, c.shape) // the lengths add up
		return t
	}
	t, words := dense.New(dtype, c.shape...), dense.Of(c.words)
	switch flat := []int{len(c.words)}; {
	case len(c.words) == 0:
	case dtype.IsFloat():
		dense.Convert(t, words.Bitcast(dense.Float64, flat))
	default:
		dense.Convert(t.Bitcast(c.dtype, flat), words)
	}
	return t
}
