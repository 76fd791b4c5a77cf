package loop

import (
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// A worker is one thread's state while it runs blocks of a sweep.
type worker struct {
	slots []slot
	spare [3]slot // memory for the steps that fold
	tile  int     // in a sweep that reduces by tiles
}

type slot struct {
	at       unsafe.Pointer // the current block's first element
	indirect bool           // the block is not contiguous there
	expanded unsafe.Pointer // the value of at that buffer was last expanded from
	count    int            // and how many indices along the axis it holds
	buffer   []byte         // kept between runs
	boxed    dense.Tensor   // replaces buffer for elements that hold pointers
}

// room returns memory of the given size, and the slack that spread needs.
func (s *slot) room(size int) unsafe.Pointer {
	if size += vec.SpreadSlack; len(s.buffer) < size {
		s.buffer = scratch.Aligned[byte](max(size, 2*len(s.buffer), 4*blockLength))
	}
	return unsafe.Pointer(unsafe.SliceData(s.buffer))
}

// run computes blocks lo to hi.
func (w *worker) run(s *sweep, lo, hi int) {
	p, operands := s.program, s.operands
	for len(w.slots) < len(operands)+p.temps {
		w.slots = append(w.slots, slot{})
	}
	for i := range operands {
		w.slots[i].indirect, w.slots[i].count = operands[i].access != contiguous, 0
	}
	for i := range p.temps {
		temp := &w.slots[len(operands)+i]
		temp.at, temp.indirect = temp.room(p.widest*s.span*s.inner), false
	}
	outer, chunk := 0, 0
	if lo > 0 {
		outer, chunk = lo/s.chunks, lo%s.chunks
	}
	for range hi - lo {
		first := chunk * s.span
		w.seek(s, outer, first)
		w.block(s, min(s.span, s.dims[s.axis]-first))
		if chunk++; chunk == s.chunks {
			outer, chunk = outer+1, 0
		}
	}
	for i := range operands {
		slot := &w.slots[i]
		if slot.at = nil; slot.count > 0 {
			slot.expanded, slot.boxed = nil, dense.Tensor{}
		}
	}
}

// seek points the operands' slots at the index first along the axis, and the flat index outer along those before it.
func (w *worker) seek(s *sweep, outer, first int) {
	start := (outer*s.dims[s.axis] + first) * s.inner
	for i := range s.operands {
		o, offset := &s.operands[i], 0
		if o.full {
			offset = start
		} else if o.narrow {
			offset = w.narrowOffset(&s.fold, start)
		} else if o.strides != nil {
			rest := outer
			for axis := s.axis - 1; axis > 0; axis-- {
				offset += rest % s.dims[axis] * o.strides[axis]
				rest /= s.dims[axis]
			}
			offset += rest*o.strides[0] + first*o.strides[s.axis]
		}
		w.slots[i].at = unsafe.Add(o.data, offset*o.size)
	}
}

// block runs the program on count indices along the axis.
func (w *worker) block(s *sweep, count int) {
	for i := range s.program.steps {
		if step := &s.program.steps[i]; step.folds {
			w.fold(s, step, count)
		} else {
			w.apply(s, step, count, count*s.inner)
		}
	}
}

// apply runs a step's loop on the first n elements of such a block.
func (w *worker) apply(s *sweep, step *step, count, n int) {
	var at [3]unsafe.Pointer
	var scalars vec.Scalars
	for j, i := range step.args[:step.arity] {
		switch slot := &w.slots[i]; {
		case !slot.indirect:
			at[j] = slot.at
		case step.loop.scalars>>j&1 != 0 && s.operands[i].access == constant:
			at[j], scalars = slot.at, scalars|1<<j
		default:
			at[j] = w.expand(s, i, count)
		}
	}
	step.loop.call(w.slots[step.dst].at, at[0], at[1], at[2], n, scalars)
}

// vector returns the block in slot i, which it first makes contiguous if need be.
func (w *worker) vector(s *sweep, i, count int) unsafe.Pointer {
	if slot := &w.slots[i]; !slot.indirect {
		return slot.at
	}
	return w.expand(s, i, count)
}

// expand returns a contiguous copy of operand i's block. An operand that repeats from block to block is copied once.
func (w *worker) expand(s *sweep, i, count int) unsafe.Pointer {
	slot, o := &w.slots[i], &s.operands[i]
	var dst unsafe.Pointer
	if o.dtype.IsBoxed() {
		if !slot.boxed.Valid() {
			slot.boxed = dense.New(o.dtype, s.span*s.inner)
		}
		dst = slot.boxed.Pointer()
	} else {
		dst = slot.room(o.size * s.span * s.inner)
	}
	if slot.expanded == slot.at && slot.count >= count {
		return dst
	}
	slot.expanded, slot.count = slot.at, count
	dims, strides := s.dims[s.axis:], o.strides
	switch {
	case o.access == constant:
		spread(dst, slot.at, o.dtype, 1, count*s.inner)
	case len(dims) == 2 && strides[s.axis] == 1 && strides[s.axis+1] == 0:
		spread(dst, slot.at, o.dtype, count, s.inner)
	case strides[s.axis] == 0 && !o.dtype.IsBoxed():
		all, done := slice[byte](dst, count*s.inner*o.size), s.inner*o.size
		if slices.Contains(strides[s.axis+1:], 0) {
			gather(dst, slot.at, o.dtype, 1, dims, strides[s.axis:])
		} else {
			copy(all, slice[byte](slot.at, done))
		}
		for ; done < len(all); done *= 2 {
			copy(all[done:], all[:done])
		}
	default:
		gather(dst, slot.at, o.dtype, count, dims, strides[s.axis:])
	}
	return dst
}

// gather copies strided elements together. It takes count indices along the first of the dims.
func gather(dst, src unsafe.Pointer, dtype dense.DType, count int, dims, strides []int) {
	var room [move.MaxAxes]move.Axis
	axes, reach := move.Axes(room[:0], dims), 1
	axes[0].N = count
	for i := range axes {
		axes[i].Src = strides[i]
		reach += (axes[i].N - 1) * strides[i]
	}
	move.Copy(dense.At(dtype, dst, nil, count*axes[0].Dst), 0, dense.At(dtype, src, nil, reach), 0, axes)
}

// spread is vec.Spread for any dtype.
func spread(dst, src unsafe.Pointer, dtype dense.DType, count, times int) {
	if dtype.Size() <= 8 {
		vec.Spread(dst, src, dtype.Size(), count, times)
		return
	}
	axes := [...]move.Axis{{N: count, Dst: times, Src: 1}, {N: times, Dst: 1}}
	move.Copy(dense.At(dtype, dst, nil, count*times), 0, dense.At(dtype, src, nil, count), 0, axes[:])
}
