package raise

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
)

// position returns integers as int64s. Those that are too large for that stay large.
func (b *builder) position(x edge) edge {
	if x.DType() == dense.Uint64 {
		x = b.op("Minimum", x, b.like(1<<62, x))
	}
	return b.cast(x, dense.Int64)
}

// indices makes a vector of scalar positions.
func (b *builder) indices(scalars []*value) edge {
	return b.pack(xslices.Map(b.edges(scalars), b.position)...)
}

// start returns the position nearest to at from which a slice of the given sizes fits in x.
func (b *builder) start(x, at, sizes edge) edge {
	return b.clamp(at, b.int(0), b.op("Sub", b.shape(x), sizes))
}

// realDynamicSlice serves JAX for both a static and a dynamic slice of symbolic size, so it too moves to fit.
func (s *site) realDynamicSlice() edge {
	x, from, to, strides := s.arg(0), s.index(1), s.index(2), s.index(3)
	if !always(strides, 1) {
		return s.op("StridedSlice", x, from, to, strides)
	}
	sizes := s.op("Sub", to, from)
	if sum := s.arg(2).Node; sum.Op == "AddV2" && sum.In[0] == s.arg(1) { // these sizes do not depend on the position
		sizes = s.cast(sum.In[1], dense.Int64)
	}
	known := xslices.Map(span(0, len(s.dims())), func(axis int) edge {
		if n := s.dims()[axis]; n >= 0 {
			return s.int(n)
		}
		return s.element(sizes, axis)
	})
	sizes = s.pack(known...)
	return s.op("Slice", x, s.start(x, from, sizes), sizes)
}

func (s *site) updateSlice() edge {
	x, update := s.arg(0), s.arg(1)
	if len(dims(x)) == 0 {
		return update
	}
	sizes := s.shape(update)
	from := s.start(x, s.indices(s.in[2:]), sizes)
	ones := s.Int64s(slices.Repeat([]int{1}, len(dims(x)))...)
	return s.op("TensorStridedSliceUpdate", x, from, s.op("AddV2", from, sizes), ones, update)
}

// pad adds fill before, after and between the elements along each axis. A negative amount at an end cuts instead.
func (b *builder) pad(x, fill, low, high, interior edge) edge {
	for axis := range dims(x) {
		if gap := b.element(interior, axis); !always(gap, 0) {
			x = b.spaceOut(x, fill, axis, gap)
		}
	}
	return b.padEnds(x, fill, low, high)
}

func (b *builder) padEnds(x, fill, low, high edge) edge {
	zero, sizes := b.int(0), b.op("AddV2", b.shape(x), b.op("AddV2", low, high))
	amounts := b.op("Maximum", b.transpose(b.pack(low, high), []int{1, 0}), zero)
	t, constant := fill.Value()
	if !always(amounts, 0) && constant && dense.Equal(t, dense.New(t.DType())) {
		x = b.op("Pad", x, amounts)
	} else if !always(amounts, 0) {
		x = b.op("PadV2", x, amounts, fill)
	}
	if always(b.op("Minimum", b.op("Minimum", low, high), zero), 0) {
		return x
	}
	return b.op("Slice", x, b.op("Maximum", b.op("Neg", low), zero), sizes)
}

// spaceOut puts gap elements between neighbours along an axis.
func (b *builder) spaceOut(x, fill edge, axis int, gap edge) edge {
	sizes := b.sizes(x)
	none := slices.Repeat([]edge{b.int(0)}, len(sizes)+1)
	after := slices.Clone(none)
	after[axis+1] = gap
	x = b.padEnds(b.expand(x, axis+1), fill, b.pack(none...), b.pack(after...))
	sizes[axis] = b.op("Mul", sizes[axis], b.op("AddV2", gap, b.int(1)))
	x = b.reshape(x, b.pack(sizes...))
	sizes[axis] = b.op("Maximum", b.op("Sub", sizes[axis], gap), b.int(0))
	return b.op("Slice", x, b.pack(none[1:]...), b.pack(sizes...))
}
