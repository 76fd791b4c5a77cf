package raise

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/bytecode"
	"github.com/runnel-ml/runnel/internal/op"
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
	return s.Const(dense.OfInts(dense.Int64, s.listOr("padding", 2*axes, 0)).Reshape([]int{axes, 2}))
}

func (s *site) staticWindows() windows {
	rank := len(s.dims())
	vector := func(name string) edge { return s.Int64s(s.listOr(name, rank, 1)...) }
	w := windows{
		sizes: vector("window_dimensions"), strides: vector("window_strides"),
		spacing: vector("base_dilations"), dilations: vector("window_dilations"),
	}
	w.low, w.high = s.ends(s.padding(rank))
	return w
}

func (s *site) dynamicWindows() []edge {
	n := 2 * len(s.Results)
	w := windows{sizes: s.index(n), strides: s.index(n + 1), spacing: s.index(n + 2), dilations: s.index(n + 3)}
	w.low, w.high = s.ends(s.index(n + 4))
	return s.reduceWindows(s.called(), w)
}

func (s *site) reduceWindows(r *bytecode.Region, w windows) []edge {
	n := len(s.Results)
	xs, inits := s.edges(s.in[:n]), s.edges(s.in[n:2*n])
	active := s.active(w)
	if how := monoid(r); how != "" && neutral(how, inits[0]) && xs[0].DType() == s.dtype() &&
		always(w.spacing, 1) && always(w.dilations, 1) {
		if y, ok := s.runningTotal(how, xs[0], w, active); ok {
			return []edge{y}
		}
		if y, ok := s.pool(how, xs[0], inits[0], w, active); ok {
			return []edge{y}
		}
	}
	var inside []int
	for i := range xs {
		xs[i], inside = s.unfold(xs[i], inits[i], w)
	}
	return s.reduce(r, xs, inits, inside)
}

// active returns the axes along which windows are more than single elements, one after the other.
func (b *builder) active(w windows) []int {
	return slices.DeleteFunc(span(0, min(dims(w.sizes)[0], dense.MaxRank)), func(axis int) bool {
		is := func(vector edge, v float64) bool { return always(b.element(vector, axis), v) }
		return is(w.sizes, 1) && is(w.strides, 1) && is(w.low, 0) && is(w.high, 0)
	})
}

// unfold copies out every window. Each active axis becomes two: which window, and where in it. It returns the latter.
func (b *builder) unfold(x, fill edge, w windows) (_ edge, inside []int) {
	x = b.pad(x, fill, w.low, w.high, b.op("Sub", w.spacing, b.int(1)))
	for added, axis := range b.active(w) {
		size, stride, dilation := b.element(w.sizes, axis), b.element(w.strides, axis), b.element(w.dilations, axis)
		room := b.op("Sub", b.size(x, axis+added), b.op("Mul", b.op("Sub", size, b.int(1)), dilation))
		starts := b.op("Range", b.int(0), b.op("Maximum", room, b.int(0)), stride)
		at := b.op("AddV2", b.expand(starts, 1), b.op("Mul", b.count(size), dilation))
		x, inside = b.op("GatherV2", x, at, b.int(axis+added)), append(inside, axis+added+1)
	}
	return x, inside
}

// selectAndScatter is the gradient of pooling: it adds each source element at the first extreme of its window.
func (s *site) selectAndScatter() edge {
	x, w := s.arg(0), s.staticWindows()
	least, most := bounds(x.DType())
	name, fill := "ArgMax", least
	switch choice := formula(s.Regions[0]); {
	case choice == "LessEqual($0,$1)":
		name, fill = "ArgMin", most
	case choice != "GreaterEqual($0,$1)":
		panic(unsupported("that selects neither a maximum nor a minimum"))
	}
	if monoid(s.Regions[1]) != "add" {
		panic(unsupported("that does not add"))
	}
	source, total := s.flatten(s.arg(1)), s.with("Size", op.Attrs{"out_type": dense.Int64}, x)
	rows := func(x, fill edge) edge {
		x, inside := s.unfold(x, fill, w)
		x = s.transpose(x, append(others(len(dims(x)), inside...), inside...))
		return s.reshape(x, s.pack(s.size(source, 0), s.op("Prod", w.sizes, s.int(0))))
	}
	chosen := s.op(name, rows(x, s.Const(fill)), s.int(1))
	targets := s.takeInRows(rows(s.reshape(s.count(total), s.shape(x)), s.int(-1)), chosen)
	return s.op("AddV2", s.reshape(s.op("UnsortedSegmentSum", source, targets, total), s.shape(x)), s.arg(2))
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
	ones, zeros := slices.Repeat([]int{1}, len(added)), s.Int64s(make([]int, len(added))...)
	sizes, strides = pick(append(sizes, ones...), order), pick(append(strides, ones...), order)
	arrange := func(v edge) edge { return s.op("GatherV2", s.concat(0, v, zeros), s.Int64s(order...), s.int(0)) }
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
