package loop

import (
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

// These count elements of four bytes or more. Smaller ones take as many bytes.
const (
	// blockLength keeps a program's temporaries and expanded operands in the first cache.
	blockLength = 1024
	// directLength is the length of a block when there are neither.
	directLength = 8192
	// minBlock is the shortest run of elements that repays a block's overhead. Shorter ones are joined by expanding
	// the operands that are broadcast across them.
	minBlock = 384
	// minRun is the shortest run that repays a call of its own.
	minRun = 256
)

// access says how an operand provides a block.
type access uint8

const (
	contiguous access = iota // in place
	constant                 // as one element
	scattered                // only by expansion
)

type operand struct {
	data    unsafe.Pointer
	dtype   dense.DType
	size    int // of an element
	access  access
	full    bool  // it has an element for each of the output's
	narrow  bool  // it is an output of a reduction, or computed from those alone
	strides []int // along the sweep's dims, unless full
}

// set describes t as an operand of an output of n elements, on the assumption that it has that many or one.
func (o *operand) set(t dense.Tensor, n int) {
	o.data, o.dtype, o.full, o.narrow, o.strides = t.Pointer(), t.DType(), t.Len() == n, false, nil
	if o.size, o.access = o.dtype.Size(), contiguous; !o.full {
		o.access = constant
	}
}

// A sweep is one run of a program. Its dims are the output's, with neighbours merged where every operand allows. A
// block is up to span consecutive indices along dims[axis], with all the axes after it.
type sweep struct {
	program  *program
	operands []operand // the inputs, then the outputs
	dims     []int
	axis     int
	span     int
	inner    int // elements for each index along axis
	chunks   int // blocks along axis
	fold     folding

	shape, spare, strides []int          // storage kept between runs
	tensors               []dense.Tensor // likewise, for callers
	extents               []extent       // likewise
	own                   worker         // serves a sweep of one tile
}

var (
	sweeps  = sync.Pool{New: func() any { return new(sweep) }}
	workers = sync.Pool{New: func() any { return new(worker) }}
)

func newSweep() *sweep { return sweeps.Get().(*sweep) }

func (s *sweep) release() {
	for i := range s.operands {
		s.operands[i].data = nil
	}
	if len(s.tensors) > 0 {
		clear(s.tensors)
	}
	s.operands, s.tensors, s.fold.count = s.operands[:0], s.tensors[:0], 0
	sweeps.Put(s)
}

// broadcast returns the shape that the inputs broadcast to, which lasts until the next call.
func (s *sweep) broadcast(in []dense.Tensor) ([]int, error) {
	shape := in[0].Shape()
	for i := 1; i < len(in); i++ {
		switch next := in[i].Shape(); {
		case endsWith(shape, next):
		case endsWith(next, shape):
			shape = next
		default:
			merged, err := op.Broadcast(s.spare[:0], shape, next)
			if err != nil {
				return nil, err
			}
			shape, s.shape, s.spare = merged, merged, s.shape
		}
	}
	return shape, nil
}

func endsWith(shape, suffix []int) bool {
	return len(suffix) <= len(shape) && slices.Equal(shape[len(shape)-len(suffix):], suffix)
}

// run fills the outputs. Those that are not narrow have the shape that the inputs broadcast to.
func (s *sweep) run(c *op.Call, p *program, shape []int, in, out []dense.Tensor) {
	n := dense.Count(shape)
	if n == 0 {
		return
	}
	s.program, s.operands = p, slices.Grow(s.operands[:0], len(in)+len(out))[:len(in)+len(out)]
	flat := s.fold.count == 0
	for i := range in {
		s.operands[i].set(in[i], n)
		flat = flat && (s.operands[i].full || in[i].Len() == 1)
	}
	for i := range out {
		o := &s.operands[len(in)+i]
		if o.set(out[i], n); p.steps[p.written[i]].narrow {
			o.narrow, o.full, o.access = true, false, contiguous
		}
	}
	if s.dims, s.axis, s.inner = append(s.dims[:0], n), 0, 1; !flat {
		s.layOut(in, shape)
	}
	limit := blockLength * p.density()
	if flat && n <= limit {
		s.span, s.chunks = n, 1
		s.own.run(s, 0, 1)
		return
	}
	switch {
	case s.fold.count > 0:
		limit = foldLength
	case len(p.steps) == 1 && p.cost <= maxCost && !s.expands():
		limit = directLength * p.density()
	}
	s.span = max(1, limit/s.inner)
	aligned := cacheLine >> bits.TrailingZeros(uint(s.inner*p.widest|cacheLine))
	if s.fold.count == 0 && s.span > aligned {
		s.span -= s.span % aligned // so that every block starts on a cache line
	}
	s.span = min(s.span, s.dims[s.axis])
	s.chunks = team.Tiles(s.dims[s.axis], s.span)
	blocks := dense.Count(s.dims[:s.axis]) * s.chunks
	grain := team.Grain(n / blocks * min(p.cost, maxCost) / p.density())
	if slices.ContainsFunc(s.operands, func(o operand) bool { return o.access == scattered }) {
		grain = max(grain, min(32, blocks/16)) // each tile expands it again
	}
	switch {
	case s.fold.byTiles():
		s.runTiles(c, out, blocks, grain)
	case blocks > grain:
		c.Stop().Run(blocks, grain, s)
	default:
		s.own.run(s, 0, blocks)
	}
}

const cacheLine = 64

// maxCost keeps tiles several blocks long, over which they spread the cost of expanding an operand.
const maxCost = 4

// expands reports whether a program of one step needs an operand expanded.
func (s *sweep) expands() bool {
	l := s.program.steps[0].loop
	for i := range s.operands {
		if how := s.operands[i].access; how == scattered || (how == constant && l.scalars>>i&1 == 0) {
			return true
		}
	}
	return false
}

// layOut merges the axes of shape, chooses the axis of the blocks and finds how each input provides them.
func (s *sweep) layOut(in []dense.Tensor, shape []int) {
	// Blocks are made of whole rows, or lie within one index before the reduced axes.
	lowest, highest, short := 0, len(shape), minBlock*s.program.density()
	if before := s.merge(in, shape); s.fold.byTiles() {
		lowest, short = before, foldLength/2
	} else if s.fold.count > 0 {
		highest = before - 1
	}
	for s.axis = len(s.dims) - 1; s.axis > highest || s.axis > lowest && s.inner*s.dims[s.axis] < short; s.axis-- {
		s.inner *= s.dims[s.axis]
	}
	varying := s.axis // the first axis with more than one index in a block
	if s.dims[s.axis] == 1 || s.fold.count > 0 && s.inner > foldLength/2 {
		varying++
	}
	for i := range in {
		o := &s.operands[i]
		if block := o.strides[varying:]; !slices.Contains(block, 0) {
			o.access = contiguous
		} else if slices.Contains(block, 1) {
			o.access = scattered
		}
		for axis, stride := len(s.dims)-1, 1; axis >= 0; axis-- {
			if o.strides[axis] != 0 {
				o.strides[axis] = stride
				stride *= s.dims[axis]
			}
		}
	}
}

// merge sets the dims, and each input's strides to 1 along those that it spans. It returns how many dims come before
// the reduced axes, which in a sweep that reduces is at least one.
func (s *sweep) merge(in []dense.Tensor, shape []int) (before int) {
	spans := func(t dense.Tensor, axis int) bool {
		axis += t.Rank() - len(shape)
		return axis >= 0 && t.Shape()[axis] != 1
	}
	add := func(d, axis int) {
		s.dims = append(s.dims, d)
		for i := range in {
			s.operands[i].strides = append(s.operands[i].strides, bit(spans(in[i], axis)))
		}
	}
	room := len(shape) + 1
	s.dims, s.strides = s.dims[:0], slices.Grow(s.strides[:0], len(in)*room)
	for i := range in {
		s.operands[i].strides = s.strides[i*room : i*room : (i+1)*room]
	}
	previous := -1
	for axis, d := range shape {
		if f := &s.fold; f.count > 0 && (axis == f.From || axis == f.To) {
			if previous = -1; axis == f.From {
				if len(s.dims) == 0 {
					add(1, -1)
				}
				before = len(s.dims)
			}
		}
		if d == 1 {
			continue
		}
		merges := previous >= 0
		for i := 0; i < len(in) && merges; i++ {
			merges = spans(in[i], axis) == spans(in[i], previous)
		}
		if previous = axis; merges {
			s.dims[len(s.dims)-1] *= d
		} else {
			add(d, axis)
		}
	}
	return before
}

// Do implements team.Task.
func (s *sweep) Do(lo, hi int) {
	w := workers.Get().(*worker)
	if s.fold.byTiles() {
		for tile := lo; tile < hi; tile++ {
			w.runTile(s, tile)
		}
	} else {
		w.run(s, lo, hi)
	}
	workers.Put(w)
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
