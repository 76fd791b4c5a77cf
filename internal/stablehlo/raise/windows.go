package raise

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/stablehlo/bytecode"
)

// windows describes a reduce_window. Each field is a vector with an element for each axis.
type windows struct{ sizes, strides, spacing, dilations, low, high edge }

// listOr returns an attribute with n numbers, which are all the same if it is absent.
func (s *site) listOr(name string, n, otherwise int) []int {
	list := s.list(name)
	if len(list) == 0 {
		return slices.Repeat([]int{otherwise}, n)
	} else if len(list) != n {
		invalid("its attribute %s has %d numbers rather than %d", name, len(list), n)
	}
	return list
}

// ends splits a matrix of paddings into the amounts before and after.
func (b *builder) ends(padding edge) (low, high edge) {
	both := b.emit("Unpack", op.Attrs{"num": 2, "axis": 1}, padding)
	return both[0], both[1]
}

func (s *site) padding(axes int) edge {
	return s.constant(dense.OfInts(dense.Int64, s.listOr("padding", 2*axes, 0)).Reshape([]int{axes, 2}))
}

func (s *site) staticWindows() []edge {
	rank := len(s.dims())
	vector := func(name string) edge { return s.ints(s.listOr(name, rank, 1)...) }
	w := windows{
		sizes: vector("window_dimensions"), strides: vector("window_strides"),
		spacing: vector("base_dilations"), dilations: vector("window_dilations"),
	}
	w.low, w.high = s.ends(s.padding(rank))
	return s.reduceWindows(s.Regions[0], w)
}

func (s *site) dynamicWindows() []edge {
	n := 2 * len(s.Results)
	w := windows{sizes: s.index(n), strides: s.index(n + 1), spacing: s.index(n + 2), dilations: s.index(n + 3)}
	w.low, w.high = s.ends(s.index(n + 4))
	name, _ := attr[[]any](s, "called_computations")[0].(string)
	return s.reduceWindows(s.function(name), w)
}

func (s *site) reduceWindows(r *bytecode.Region, w windows) []edge {
	n := len(s.Results)
	xs, inits := s.edges(s.in[:n]), s.edges(s.in[n:2*n])
	var active []int // the axes along which anything happens
	for axis := range dims(xs[0]) {
		is := func(vector edge, v float64) bool { return always(s.element(vector, axis), v) }
		if !is(w.sizes, 1) || !is(w.strides, 1) || !is(w.low, 0) || !is(w.high, 0) {
			active = append(active, axis)
		}
	}
	if how := monoid(r); how != "" && neutral(how, inits[0]) && xs[0].DType() == s.dtype() &&
		always(w.spacing, 1) && always(w.dilations, 1) {
		if y, ok := s.runningTotal(how, xs[0], w, active); ok {
			return []edge{y}
		}
		if y, ok := s.pool(how, xs[0], inits[0], w, active); ok {
			return []edge{y}
		}
	}
	// In general, each active axis becomes two: which window, and where in it.
	var inside []int
	for i := range xs {
		xs[i] = s.pad(xs[i], inits[i], w.low, w.high, s.op("Sub", w.spacing, s.int(1)))
	}
	for added, axis := range active {
		size, stride, dilation := s.element(w.sizes, axis), s.element(w.strides, axis), s.element(w.dilations, axis)
		room := s.op("Sub", s.size(xs[0], axis+added), s.op("Mul", s.op("Sub", size, s.int(1)), dilation))
		starts := s.op("Range", s.int(0), s.op("Maximum", room, s.int(0)), stride)
		at := s.op("AddV2", s.expand(starts, 1), s.op("Mul", s.count(size), dilation))
		xs = each(xs, func(x edge) edge { return s.op("GatherV2", x, at, s.int(axis+added)) })
		inside = append(inside, axis+added+1)
	}
	return s.reduce(r, xs, inits, inside)
}

// runningTotal recognises windows that reach from one end of an axis to each element.
func (b *builder) runningTotal(how string, x edge, w windows, active []int) (edge, bool) {
	name := map[string]string{"add": "Cumsum", "multiply": "Cumprod"}[how]
	if name == "" || len(active) != 1 || x.DType() == dense.Bool || !always(w.strides, 1) {
		return x, false
	}
	axis := active[0]
	n, low, high := float64(dims(x)[axis]), b.element(w.low, axis), b.element(w.high, axis)
	reverse := always(low, 0)
	if reverse {
		low, high = high, low
	}
	if !always(b.element(w.sizes, axis), n) || !always(low, n-1) || !always(high, 0) {
		return x, false
	}
	return b.with(name, op.Attrs{"reverse": reverse}, x, b.int(axis)), true
}

// pool recognises the maxima and sums of floats over one or two axes.
func (s *site) pool(how string, x, init edge, w windows, active []int) (edge, bool) {
	sizes, staticSizes := staticInts(w.sizes)
	strides, staticStrides := staticInts(w.strides)
	rank := len(dims(x))
	if (how != "maximum" && how != "add") || !x.DType().IsFloat() || !staticSizes || !staticStrides ||
		len(active) == 0 || len(active) > 2 || rank > 4 || slices.Contains(s.dims(), 0) {
		return x, false
	}
	// Axes of size one are added at the end, and all four are then ordered as batch, height, width and channels.
	added, rest := span(rank, 4), others(4, active...)
	order := slices.Concat(rest[:1], active, rest[1:])
	if len(active) == 1 {
		order[2], order[3] = order[3], order[2]
	}
	ones, zeros := slices.Repeat([]int{1}, len(added)), s.ints(make([]int, len(added))...)
	sizes, strides = pick(append(sizes, ones...), order), pick(append(strides, ones...), order)
	arrange := func(v edge) edge { return s.op("GatherV2", s.concat(0, v, zeros), s.ints(order...), s.int(0)) }
	x, w.low, w.high = s.transpose(s.expand(x, added...), order), arrange(w.low), arrange(w.high)

	attrs := op.Attrs{"ksize": sizes, "strides": strides, "padding": "VALID"}
	amounts, own := staticInts(s.flatten(s.transpose(s.pack(w.low, w.high), []int{1, 0})))
	for i, amount := range amounts {
		own = own && amount >= 0 && amount < sizes[i/2]
	}
	if own && how == "maximum" {
		attrs["padding"], attrs["explicit_paddings"] = "EXPLICIT", amounts
	} else {
		x = s.padEnds(x, init, w.low, w.high)
	}
	if how == "maximum" {
		x = s.with("MaxPool", attrs, x)
	} else {
		x = s.op("Mul", s.with("AvgPool", attrs, x), s.like(float64(dense.Count(sizes)), x))
	}
	return s.squeeze(s.transpose(x, ranking(order)), added...), true
}
