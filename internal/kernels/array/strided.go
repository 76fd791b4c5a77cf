package array

import (
	"math/bits"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("StridedSlice", op.Def{
		Shape: stridedSliceShape, Kernel: withSlicer(Slicer.read), SelfChecking: true, Saves: op.SavesIndices,
		Grad: func(g *op.Backward) {
			dtype := g.Type("Index")
			if dtype == dense.Int16 {
				dtype = dense.Int32
			}
			inputs := []op.Value{g.ShapeOf(g.Input(0)), g.Input(1), g.Input(2), g.Input(3)}
			for i, v := range inputs {
				inputs[i] = g.Cast(v, dtype)
			}
			g.Set(0, g.OpWith("StridedSliceGrad", masks(g), append(inputs, g.Upstream(0))...))
		},
	})
	op.Define("StridedSliceGrad", op.Def{
		Shape: emptyShape, Kernel: withSlicer(Slicer.spread), Saves: op.SavesIndices,
		Grad: func(g *op.Backward) { g.Set(4, sameSlice(g, g.Upstream(0))) },
	})
	op.Define("TensorStridedSliceUpdate", op.Def{
		Shape: op.LikeInput(0), Saves: op.SavesIndices,
		Kernel: withSlicer(func(m Slicer, c *op.Call) error { return m.Assign(c.CopyOf(0, 0), c.In[1:4], c.In[4]) }),
		Grad: func(g *op.Backward) {
			dy := g.Upstream(0)
			g.Set(0, g.OpWith(g.Node.Op, masks(g), dy, g.Input(1), g.Input(2), g.Input(3), g.ZerosLike(g.Input(4))))
			g.SetBroadcast(4, sameSlice(g, dy))
		},
	})
}

func masks(g *op.Backward) op.Attrs {
	return g.Only("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
}

func sameSlice(g *op.Backward, x op.Value) op.Value {
	return g.OpWith("StridedSlice", masks(g), x, g.Input(1), g.Input(2), g.Input(3))
}

// Slicer holds the masks of a strided slice. Bit i of each is about entry i of begin, end and strides.
type Slicer struct{ begin, end, ellipsis, newAxis, shrink uint32 }

// NewSlicer reads the masks from the attributes of StridedSlice or one of its relatives.
func NewSlicer(n *op.Node) Slicer {
	mask := func(name string) uint32 { return uint32(n.Int(name)) }
	return Slicer{
		mask("begin_mask"), mask("end_mask"), mask("ellipsis_mask"), mask("new_axis_mask"), mask("shrink_axis_mask"),
	}
}

func withSlicer(kernel func(Slicer, *op.Call) error) func(*op.Node) (op.Kernel, error) {
	return func(n *op.Node) (op.Kernel, error) {
		m := NewSlicer(n)
		return func(c *op.Call) error { return kernel(m, c) }, nil
	}
}

// entry is one entry of begin, end and strides. A shape function may not know them all.
type entry struct {
	begin, end, stride              int
	vagueBegin, vagueEnd, vagueStep bool
}

// window is the elements that a slice selects.
type window struct {
	dims   []int
	axes   []move.Axis // one for each of dims, with Src set
	offset int
}

// maxEntries is how many entries the masks have bits for, with one spare for the ellipsis that is implied at the end.
const maxEntries = 31

// resolve appends to w the slice of a tensor with the given shape. If that has unknown sizes, only w.dims is of use.
func (m Slicer) resolve(w window, shape []int, entries []entry) window {
	if bits.OnesCount32(m.ellipsis) > 1 {
		op.Failf("a slice may have only one ellipsis, but ellipsis_mask is %#b", m.ellipsis)
	}
	used := uint32(1)<<len(entries) - 1
	ellipsis := min(bits.TrailingZeros32(m.ellipsis), len(entries))
	indexed := bits.OnesCount32(used &^ m.ellipsis &^ m.newAxis)
	if indexed > len(shape) {
		op.Failf("cannot index %d axes of the shape %s", indexed, dense.FormatShape(shape))
	}
	var room axesRoom
	input := move.Axes(room[:0], shape)
	for i := range len(entries) + 1 {
		switch bit := uint32(1) << i; {
		case i == ellipsis:
			for _, a := range input[:len(shape)-indexed] {
				w.dims, w.axes = append(w.dims, a.N), append(w.axes, a)
			}
			input = input[len(shape)-indexed:]
		case i == len(entries):
		case m.newAxis&bit != 0:
			w.dims, w.axes = append(w.dims, 1), append(w.axes, move.Axis{N: 1})
		case m.shrink&bit != 0:
			w.offset += entries[i].index(input[0].N) * input[0].Src
			input = input[1:]
		default:
			first, n := entries[i].span(input[0].N, m.begin&bit != 0, m.end&bit != 0)
			w.dims, w.axes = append(w.dims, n), append(w.axes, move.Axis{N: n, Src: input[0].Src * entries[i].stride})
			w.offset += first * input[0].Src
			input = input[1:]
		}
	}
	return w
}

// index returns the one position that the entry picks from an axis.
func (e entry) index(size int) int {
	if e.stride <= 0 && !e.vagueStep {
		op.Failf("an index must have a positive stride, not %d", e.stride)
	}
	if size != op.Unknown && !e.vagueBegin && (e.begin < -size || e.begin >= size) {
		op.Failf("index %d is out of range for an axis of size %d", e.begin, size)
	}
	if e.begin < 0 {
		return e.begin + size
	}
	return e.begin
}

// span returns the first position and the number of positions that the entry picks from an axis.
func (e entry) span(size int, openBegin, openEnd bool) (first, n int) {
	if e.stride == 0 && !e.vagueStep {
		op.Failf("a stride cannot be zero")
	}
	if size == op.Unknown || e.vagueStep || (e.vagueBegin && !openBegin) || (e.vagueEnd && !openEnd) {
		return 0, op.Unknown
	}
	first, end := 0, size
	if e.stride < 0 {
		first, end = size-1, -1
	}
	lo, hi := min(first, end), max(first, end)
	clamp := func(i int) int {
		if i < 0 {
			i += size
		}
		return min(max(i, lo), hi)
	}
	if !openBegin {
		first = clamp(e.begin)
	}
	if !openEnd {
		end = clamp(e.end)
	}
	switch {
	case e.stride > 0 && first < end:
		return first, (end-first-1)/e.stride + 1
	case e.stride < 0 && first > end:
		return first, (end-first+1)/e.stride + 1
	}
	return 0, 0
}

// locate is resolve for the tensors begin, end and strides.
func (m Slicer) locate(w window, shape []int, spec []dense.Tensor) window {
	n := spec[0].Len()
	for _, t := range spec {
		if t.Rank() != 1 || t.Len() != n || n > maxEntries {
			op.Failf("begin, end and strides must be vectors of one length, at most %d, but are %s",
				maxEntries, dense.Types(spec))
		}
	}
	var room [move.MaxAxes]entry
	var rooms [3]dimsRoom
	entries := room[:0]
	end, strides := spec[1].AppendInts(rooms[1][:0]), spec[2].AppendInts(rooms[2][:0])
	for i, begin := range spec[0].AppendInts(rooms[0][:0]) {
		entries = append(entries, entry{begin: begin, end: end[i], stride: strides[i]})
	}
	return m.resolve(w, shape, entries)
}

func stridedSliceShape(s *op.Infer) error {
	n := op.Unknown
	for i := 1; i <= 3; i++ {
		n = s.Same("the lengths of begin, end and strides", n, s.WithRank(i, 1)[0])
	}
	if n > maxEntries {
		return status.Invalidf("a slice may have at most %d entries, not %d", maxEntries, n)
	}
	begin, end, strides := s.PartialInts(1), s.PartialInts(2), s.PartialInts(3)
	vague := func(input, value int) bool { return !s.HasValue(input) && value == op.Unknown }
	entries := make([]entry, n)
	for i := range entries {
		entries[i] = entry{begin[i], end[i], strides[i], vague(1, begin[i]), vague(2, end[i]), vague(3, strides[i])}
	}
	s.Set(0, NewSlicer(s.Node).resolve(window{}, s.Dims(0), entries).dims...)
	return nil
}

func (m Slicer) read(c *op.Call) error {
	var dims dimsRoom
	var axes axesRoom
	w := m.locate(window{dims: dims[:0], axes: axes[:0]}, c.In[0].Shape(), c.In[1:4])
	setStrided(c, 0, w.dims, c.In[0], w.offset, w.axes)
	return nil
}

func (m Slicer) spread(c *op.Call) error {
	var dims dimsRoom
	var axes axesRoom
	w, dy := m.locate(window{dims: dims[:0], axes: axes[:0]}, c.OutputDims(0), c.In[1:4]), c.In[4]
	if !slices.Equal(w.dims, dy.Shape()) {
		return status.Invalidf("dy is %s, but the slice has shape %s", dy.Type(), dense.FormatShape(w.dims))
	}
	move.PackDst(w.axes)
	move.Invert(w.axes)
	move.Copy(c.ZeroOutput(0), w.offset, dy, 0, w.axes)
	return nil
}

// Assign overwrites the slice of dst that spec (begin, end and strides) selects with value, which is broadcast to it.
// After an error, dst is unchanged. Like a kernel, it may unwind with that error.
func (m Slicer) Assign(dst dense.Tensor, spec []dense.Tensor, value dense.Tensor) error {
	var dims dimsRoom
	var axes axesRoom
	w, from := m.locate(window{dims: dims[:0], axes: axes[:0]}, dst.Shape(), spec), value.Shape()
	for len(from) > len(w.dims) && from[0] == 1 {
		from = from[1:]
	}
	move.Invert(w.axes)
	if !broadcastSrc(w.axes, from) && !slices.Contains(w.dims, 0) {
		return status.Invalidf("cannot assign %s to a slice of shape %s", value.Type(), dense.FormatShape(w.dims))
	}
	move.Copy(dst, w.offset, value, 0, w.axes)
	return nil
}
