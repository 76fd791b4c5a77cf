package elementwise

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/team"
)

const (
	// blockLength keeps a program's temporaries and expanded operands in the first cache.
	blockLength = 1024
	// directLength is the length of a block when there are neither.
	directLength = 8192
	// minRun is the shortest run of elements that repays a block's overhead. Shorter ones are joined by expanding
	// the operands that are broadcast across them.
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
	strides []int // along the sweep's dims, unless full
}

// set describes t as an operand of an output of n elements, on the assumption that it has that many or one.
func (o *operand) set(t dense.Tensor, n int) {
	data, length, dtype := t.Pointer(), t.Len(), t.DType()
	o.data, o.dtype, o.full, o.strides = data, dtype, length == n, nil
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

	shape, spare, strides []int          // storage kept between runs
	tensors               []dense.Tensor // likewise, for callers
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
	s.operands, s.tensors = s.operands[:0], s.tensors[:0]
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

// run fills the outputs, which have the shape that the inputs broadcast to.
func (s *sweep) run(p *program, in, out []dense.Tensor) {
	shape, n := out[0].Shape(), out[0].Len()
	if n == 0 {
		return
	}
	s.program, s.operands = p, slices.Grow(s.operands[:0], len(in)+len(out))[:len(in)+len(out)]
	flat := true
	for i := range in {
		s.operands[i].set(in[i], n)
		flat = flat && (s.operands[i].full || in[i].Len() == 1)
	}
	for i := range out {
		s.operands[len(in)+i].set(out[i], n)
	}
	if s.dims, s.axis, s.inner = append(s.dims[:0], n), 0, 1; !flat {
		s.layOut(in, shape)
	}
	if flat && n <= blockLength {
		s.span, s.chunks = n, 1
		s.own.run(s, 0, 1)
		return
	}
	limit := blockLength
	if len(p.steps) == 1 && p.cost <= maxCost && !s.expands() {
		limit = directLength
	}
	s.span = min(limit/s.inner, s.dims[s.axis])
	s.chunks = team.Tiles(s.dims[s.axis], s.span)
	blocks := dense.Count(s.dims[:s.axis]) * s.chunks
	if grain := team.Grain(n / blocks * min(p.cost, maxCost)); blocks > grain {
		team.Run(blocks, grain, s)
	} else {
		s.own.run(s, 0, blocks)
	}
}

// maxCost keeps tiles several blocks long, over which they spread the cost of expanding an operand.
const maxCost = 4

// expands reports whether a program of one step needs an operand expanded.
func (s *sweep) expands() bool {
	l := s.program.steps[0].loop
	return slices.ContainsFunc(s.operands, func(o operand) bool {
		return o.access == scattered || (o.access == constant && (l.right == nil || l.left == nil))
	})
}

// layOut merges the axes of shape, chooses the axis of the blocks and finds how each input provides them.
func (s *sweep) layOut(in []dense.Tensor, shape []int) {
	spans := func(t dense.Tensor, axis int) bool {
		dims := t.Shape()
		axis += len(dims) - len(shape)
		return axis >= 0 && dims[axis] != 1
	}
	s.dims = s.dims[:0]
	s.strides = slices.Grow(s.strides[:0], len(in)*len(shape))
	for i := range in {
		s.operands[i].strides = s.strides[i*len(shape) : i*len(shape) : (i+1)*len(shape)]
	}
	previous := -1
	for axis, d := range shape {
		if d == 1 {
			continue
		}
		merges := previous >= 0
		for i := 0; i < len(in) && merges; i++ {
			merges = spans(in[i], axis) == spans(in[i], previous)
		}
		if previous = axis; merges {
			s.dims[len(s.dims)-1] *= d
			continue
		}
		s.dims = append(s.dims, d)
		for i := range in {
			s.operands[i].strides = append(s.operands[i].strides, int(bit(spans(in[i], axis))))
		}
	}
	for s.axis = len(s.dims) - 1; s.axis > 0 && s.inner*s.dims[s.axis] < minRun; s.axis-- {
		s.inner *= s.dims[s.axis]
	}
	for i := range in {
		o := &s.operands[i]
		if block := o.strides[s.axis:]; !slices.Contains(block, 0) {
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

func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

// Do implements team.Task.
func (s *sweep) Do(lo, hi int) {
	w := workers.Get().(*worker)
	w.run(s, lo, hi)
	workers.Put(w)
}
