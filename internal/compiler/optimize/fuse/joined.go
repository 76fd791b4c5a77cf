package fuse

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
)

// A convolution puts its image together a band at a time, from what the ops before it would have copied: joins and splits
// of channels, upsampling, and arithmetic by channel. Each step is rounded as its op rounds it.

// partChannels divides the channels of every part, so that all instruction sets move them in whole vectors.
const partChannels = 8

// A joiner collects the parts of one image.
type joiner struct {
	r       *rewriter
	image   edge
	parts   []fused.Part
	sources []edge
	saves   bool // some op is spared
}

// joinInput lets a _Conv read what its image is made from.
func joinInput(r *rewriter, n *node) []edge {
	if !takesParts(n) {
		return nil
	}
	j := joiner{r: r, image: n.In[0]}
	if j.add(n.In[0], wholePart(n.In[0]), true); !j.saves {
		return nil
	}
	if slices.ContainsFunc(j.parts, func(p fused.Part) bool { return p.Channels%partChannels != 0 }) {
		return r.Decline("the channels of a part are no multiple of %d", partChannels)
	}
	if slices.ContainsFunc(j.parts, func(p fused.Part) bool { return max(p.Down, p.Across) > fused.MaxBlock }) {
		return nil
	}
	attrs := maps.Clone(n.Attrs)
	attrs["parts"], attrs["M"] = j.parts, len(j.sources)-1
	return r.Emit("_JoinedConv", attrs, slices.Concat(j.sources[:1], n.In[1:2], j.sources[1:], n.In[2:])...)
}

// takesParts reports whether the _Conv n can become a _JoinedConv.
func takesParts(n *node) bool {
	x, y := n.In[0].Shape(), n.Out(0).Shape()
	return isWeights(n.In[1]) && x.Known() && y.Known() && dense.Count(x.Dims) > 0 && dense.Count(y.Dims) > 0 &&
		n.In[1].Shape().Dims[2] == x.Dims[3] && y.Dims[3] > 1
}

func wholePart(image edge) fused.Part {
	return fused.Part{Channels: rewrite.LastDim(image), Down: 1, Across: 1}
}

// input returns the number that e has among the inputs, of which the second is the filter.
func (j *joiner) input(e edge) int {
	if !slices.Contains(j.sources, e) {
		j.sources = append(j.sources, e)
	}
	i := slices.Index(j.sources, e)
	return i + min(i, 1)
}

// add adds the parts that give p from the image e. If sole is set, nothing else needs the ops between e and the layer.
func (j *joiner) add(e edge, p fused.Part, sole bool) {
	n := e.Node
	sole = sole && j.r.Uses(e) <= 1
	switch {
	case !j.r.Rewritable(n) || slices.ContainsFunc(n.In, func(e edge) bool { return !e.Shape().Known() }):
	case n.Op == "ConcatV2" && isChannelAxis(n.In[len(n.In)-1]):
		j.saves = j.saves || sole
		j.addJoin(n.In[:len(n.In)-1], p, sole)
		return
	case n.Op == "Split" && isChannelAxis(n.In[0]):
		j.addPiece(e, n.In[1], p)
		return
	case n.Op == "SplitV" && isChannelAxis(n.In[2]):
		j.addPiece(e, n.In[0], p)
		return
	case n.Op == "DepthToSpace" && channelsLast(n) && p.Down*p.Across == 1:
		j.saves = j.saves || sole
		p.Down, p.Across, p.Spread = n.Int("block_size"), n.Int("block_size"), rewrite.LastDim(e)
		e = n.In[0]
	case sole && j.addArithmetic(n, p):
		j.saves = true
		return
	default:
		if x, down, across := upsampled(j.r, e); down*across > 1 {
			j.saves, p.Down, p.Across = j.saves || sole, p.Down*down, p.Across*across
			j.add(x, p, false)
			return
		}
	}
	p.Input = j.input(e)
	j.parts = append(j.parts, p)
}

func isChannelAxis(axis edge) bool {
	v, ok := rewrite.NumberOf(axis)
	return ok && (v == 3 || v == -1)
}

// addJoin adds what p covers of each of some images that lie side by side.
func (j *joiner) addJoin(images []edge, p fused.Part, sole bool) {
	start := 0
	for _, e := range images {
		end := start + rewrite.LastDim(e)
		if lo, hi := max(start, p.From)-p.From, min(end, p.From+p.Channels)-p.From; lo < hi {
			q := p
			q.From, q.First, q.Channels = p.From+lo-start, p.First+lo, hi-lo
			for _, v := range []*[]float32{&q.Mean, &q.Scale, &q.Shift} {
				if *v != nil {
					*v = (*v)[lo:hi]
				}
			}
			j.add(e, q, sole)
		}
		start = end
	}
}

// addPiece adds one result of a split of whole.
func (j *joiner) addPiece(piece, whole edge, p fused.Part) {
	for i := range piece.Index {
		p.From += rewrite.LastDim(piece.Node.Out(i))
	}
	j.saves = true
	j.add(whole, p, false)
}

// addArithmetic adds the result of n if that is a step which p has yet to take, and reports whether it is. The steps are
// met from the last to the first.
func (j *joiner) addArithmetic(n *node, p fused.Part) bool {
	beforeScale := p.Mean == nil && p.Scale == nil
	beforeShift := beforeScale && p.Shift == nil
	plain, shape := beforeShift && p.Activation.Kind == vec.KindNone, n.Out(0).Shape()
	if a := activationOf(n); a.Kind != vec.KindNone {
		if !plain || p.Add && a.Kind != vec.KindClamp {
			return false
		}
		p.Activation = a
		j.add(n.In[0], p, true)
		return true
	}
	if !n.Is("Add", "AddV2", "Sub", "Mul") {
		return false
	}
	x, other := n.In[0], n.In[1]
	if n.Op != "Sub" && (rewrite.IsConstant(x) || !x.Shape().Equal(shape)) {
		x, other = other, x
	}
	isSum, values := n.Is("Add", "AddV2"), byChannel(other, shape.Dims[3])
	if values != nil {
		values = values[p.From:][:p.Channels]
	}
	switch {
	case !x.Shape().Equal(shape):
		return false
	case isSum && values != nil && beforeShift:
		p.Shift = values
	case n.Op == "Mul" && values != nil && beforeScale:
		p.Scale = values
	case n.Op == "Sub" && values != nil && p.Mean == nil:
		p.Mean = values
	case n.Op == "Mul" && n == j.image.Node && dense.Count(other.Shape().Dims) < dense.Count(shape.Dims) &&
		slices.Equal(other.Shape().Dims, []int{shape.Dims[0], 1, 1, shape.Dims[3]}):
		j.add(x, p, false)
		j.sources = append(j.sources, other) // even if a part reads it, since the first input cannot be a gate
		for i := range j.parts {
			j.parts[i].Gate = len(j.sources)
		}
		return true
	case isSum && plain && !p.Add && other.Shape().Equal(shape):
		j.add(x, p, true)
		x, p.Add = other, true
	default:
		return false
	}
	j.add(x, p, true)
	return true
}

// byChannel returns a constant that is the same for every pixel as one number for each channel, or else nil.
func byChannel(e edge, channels int) []float32 {
	t, ok := e.Value()
	switch {
	case ok && t.Len() == 1:
		return slices.Repeat(dense.Data[float32](t), channels)
	case ok && t.Len() == channels && rewrite.LastDim(e) == channels:
		return dense.Data[float32](t)
	}
	return nil
}

// upsampled returns the image of whose pixels e repeats each so many times down and across, which may be once.
func upsampled(r *rewriter, e edge) (x edge, down, across int) {
	to := e.Shape().Dims
	if n := r.Producer(e, "ResizeNearestNeighbor"); n != nil && !n.Bool("align_corners") {
		from := n.In[0].Shape().Dims
		exact := func(axis int) bool { // the op's scale is not rounded
			return from[axis] > 0 && to[axis]%from[axis] == 0 && bits.OnesCount(uint(to[axis]/from[axis])) == 1
		}
		if exact(1) && exact(2) {
			return n.In[0], to[1] / from[1], to[2] / from[2]
		}
	}
	// A Tile of one axis of size 1 repeats what lies after that axis, whatever views are around it.
	x, down, across = e, 1, 1
	for rows, columns := 1, 1; ; {
		n := r.Producer(e, append([]string{"Tile"}, rewrite.Views...)...)
		if n == nil || !n.In[0].Shape().Known() {
			return x, down, across
		}
		if n.Op == "Tile" {
			run, times := repetition(n)
			switch {
			case run == to[3] && to[2]/columns%times == 0:
				columns *= times
			case run == to[2]/columns*to[3] && to[1]/rows%times == 0:
				rows *= times
			default:
				return x, down, across
			}
		}
		if e = n.In[0]; slices.Equal(e.Shape().Dims, []int{to[0], to[1] / rows, to[2] / columns, to[3]}) {
			x, down, across = e, rows, columns
		}
	}
}

// repetition returns the length of the runs of elements that a Tile repeats where they are, and how many times, or zeros
// if it does something else.
func repetition(tile *node) (run, times int) {
	multiples, _ := rewrite.IntsOf(tile.In[1])
	axis := slices.IndexFunc(multiples, func(m int) bool { return m != 1 })
	if axis < 0 || multiples[axis] < 2 || slices.ContainsFunc(multiples[axis+1:], func(m int) bool { return m != 1 }) {
		return 0, 0
	}
	return dense.Count(tile.In[0].Shape().Dims[axis:]), multiples[axis]
}

// poolFirst averages the pixels before a pointwise layer rather than after it, which leaves the layer fewer of them.
func poolFirst(r *rewriter, n *node) []edge {
	layer, window := r.Sole(n.In[0], "_Conv", "_JoinedConv"), n.Ints("ksize")
	if layer == nil || !channelsLast(n) || n.Str("padding") != "VALID" || !slices.Equal(window, n.Ints("strides")) ||
		!slices.Equal(window, []int{1, 2, 2, 1}) || !n.Out(0).Shape().Known() || dense.Count(n.Out(0).Shape().Dims) == 0 {
		return nil
	}
	attrs, e := maps.Clone(layer.Attrs), fused.EpilogueOf(layer.Node)
	parts := fused.PartsOf(layer.Node)
	if layer.Op == "_Conv" && takesParts(layer) {
		parts, attrs["M"] = []fused.Part{wholePart(layer.In[0])}, 0
	}
	unfit := func(p fused.Part) bool {
		return p.Down*p.Across > 1 || p.Activation.Kind > vec.KindClamp || p.Channels%partChannels != 0
	}
	if parts == nil || slices.ContainsFunc(parts, unfit) || layer.Int("pool") > 1 || e.Residual || isActivated(layer) ||
		!readsOnePixel(layer) || slices.Max(layer.Ints("strides")) > 1 || !(magnitude(layer.In[1]) <= maxWeight) {
		return nil
	}
	attrs["parts"], attrs["pool"] = parts, window[1]
	return r.Emit("_JoinedConv", attrs, layer.In...)
}

// flattenJoins replaces a join of joins by one, which copies each element once.
func flattenJoins(r *rewriter, n *node) []edge {
	axis := n.In[len(n.In)-1]
	var in []edge
	for _, e := range n.In[:len(n.In)-1] {
		inner := r.Sole(e, "ConcatV2")
		if inner != nil && e.Shape().Known() && e.Shape().Rank() == 4 && isChannelAxis(axis) &&
			isChannelAxis(inner.In[len(inner.In)-1]) &&
			!slices.ContainsFunc(inner.In, func(e edge) bool { return !e.Shape().Known() }) {
			in = append(in, inner.In[:len(inner.In)-1]...)
		} else {
			in = append(in, e)
		}
	}
	if len(in) == len(n.In)-1 {
		return nil
	}
	return r.Emit("ConcatV2", nil, append(in, axis)...)
}
