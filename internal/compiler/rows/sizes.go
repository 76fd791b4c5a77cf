package rows

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

func dimension(d int) size {
	if d == op.Unknown {
		return unknown
	}
	return exactly(d)
}

// product returns the product of sizes, of which at most one may be perRow.
func product(sizes ...size) (size, bool) {
	p := exactly(1)
	for _, s := range sizes {
		if p.perRow && s.perRow || math.Abs(float64(p.n)*float64(s.n)) > math.MaxInt32 {
			return unknown, false
		}
		p = size{p.n * s.n, p.exact && s.exact, p.perRow || s.perRow}
	}
	return p, true
}

func perRow(s size) bool { return s.perRow }

// maxSizes is the most integers of one tensor that are followed.
const maxSizes = 32

// few reports whether an edge is a few integers.
func few(e graph.Edge) bool {
	return (e.DType() == dense.Int32 || e.DType() == dense.Int64) && e.Shape().Known() &&
		uint(dense.Count(e.Shape().Dims)) <= maxSizes
}

// sizesOf returns the elements of a few integers that depend on nothing of the batch but its number of rows.
func (p *Proof) sizesOf(e graph.Edge) ([]size, bool) {
	v, fact := p.Of(e), e.Fact()
	if v.Kind != Shared || !few(e) {
		return v.sizes, v.Kind == sized
	}
	sizes := slices.Repeat([]size{unknown}, dense.Count(fact.Shape.Dims))
	for i := range sizes {
		if fact.Value.Valid() {
			sizes[i] = exactly(fact.Value.Int(i))
		} else if i < len(fact.Ints) {
			sizes[i] = dimension(fact.Ints[i])
		}
	}
	return sizes, true
}

// shapeOf returns the sizes of a tensor's axes.
func (p *Proof) shapeOf(e graph.Edge) (sizes []size, ok bool) {
	sizes = xslices.Map(e.Shape().Dims, dimension)
	if v := p.Of(e); v.Kind == Apart && !p.Fixed && e.DType() != dense.Variant {
		if v.Axis >= len(sizes) {
			return nil, false
		}
		sizes[v.Axis] = size{v.block.n, v.block.exact && v.tiles == 0, true}
	}
	return sizes, e.Shape().Ranked
}

// countsRows reports whether n takes the shape of the batch, or works on that.
func (p *Proof) countsRows(n *graph.Node) bool {
	has := func(k Kind) bool {
		return slices.ContainsFunc(n.In, func(e graph.Edge) bool { return p.Of(e).Kind == k })
	}
	if n.Is("Shape", "ShapeN", "Size", "Rank") {
		return has(Apart) || has(sized)
	}
	return has(sized) && !has(Apart) && (n.Rearranged() > 0 || n.Is("Mul", "Prod"))
}

// followSizes sets the outputs of a node that countsRows.
func (p *Proof) followSizes(n *graph.Node) {
	for i, e := range n.Outs() {
		sizes, ok := p.computeSizes(n, i)
		if !ok || !few(e) || len(sizes) != dense.Count(e.Shape().Dims) {
			p.Set(e, mixed)
			continue
		}
		ints, constant := make([]int, len(sizes)), true
		for j, s := range sizes {
			if ints[j] = s.n; s.perRow || !s.exact {
				ints[j], constant = op.Unknown, false
			}
		}
		if n.Facts[i] = (op.Fact{Shape: e.Shape(), Ints: ints}); constant {
			n.Facts[i] = op.FactOf(dense.OfInts(e.DType(), ints).Reshape(e.Shape().Dims))
		}
		if p.Set(e, Value{}); slices.ContainsFunc(sizes, perRow) {
			p.Set(e, Value{Kind: sized, sizes: sizes})
		}
	}
}

func (p *Proof) computeSizes(n *graph.Node, output int) ([]size, bool) {
	all := func(sizes []size, ok bool) ([]size, bool) {
		total, fits := product(sizes...)
		return []size{total}, ok && fits
	}
	switch n.Op {
	case "Shape", "ShapeN":
		return p.shapeOf(n.In[output])
	case "Size":
		return all(p.shapeOf(n.In[0]))
	case "Rank":
		return []size{dimension(n.In[0].Shape().Rank())}, true
	case "Prod": // followSizes takes it only if it gives one number
		if p.Of(n.In[1]).Kind == Shared {
			return all(p.sizesOf(n.In[0]))
		}
		return nil, false
	case "Mul":
		return p.multiply(n.In[0], n.In[1])
	}
	return p.moveSizes(n, output)
}

func (p *Proof) multiply(x, y graph.Edge) (products []size, ok bool) {
	a, _ := p.sizesOf(x)
	b, _ := p.sizesOf(y)
	if len(a) == 0 || len(b) == 0 || max(rank(x), rank(y)) > 1 {
		return nil, false
	}
	for i := range max(len(a), len(b)) {
		s, ok := product(a[i%len(a)], b[i%len(b)])
		if !ok {
			return nil, false
		}
		products = append(products, s)
	}
	return products, true
}

// moveSizes runs an op that only rearranges on the places of the sizes in a table.
func (p *Proof) moveSizes(n *graph.Node, output int) (_ []size, ok bool) {
	var table []size
	inputs := make([]dense.Tensor, len(n.In))
	for i, e := range n.In {
		if i >= n.Rearranged() {
			if inputs[i], ok = e.Value(); !ok || p.Of(e).Kind != Shared {
				return nil, false
			}
			continue
		}
		sizes, ok := p.sizesOf(e)
		if !ok || !few(e) {
			return nil, false
		}
		places := make([]int, len(sizes))
		for j := range places {
			places[j] = len(table) + j + 1 // a gather may make zeros
		}
		table, inputs[i] = append(table, sizes...), dense.OfInts(e.DType(), places).Reshape(e.Shape().Dims)
	}
	if !few(n.Out(output)) {
		return nil, false
	}
	outputs, err := n.Eval(nil, inputs)
	if err != nil || slices.Contains(outputs[output].Ints(), 0) {
		return nil, false
	}
	return xslices.Map(outputs[output].Ints(), func(place int) size { return table[place-1] }), true
}

// filled returns the value of a tensor whose rows are all alike, given its shape.
func (p *Proof) filled(shape graph.Edge) Value {
	sizes, _ := p.sizesOf(shape)
	axis := slices.IndexFunc(sizes, perRow)
	if axis < 0 || slices.ContainsFunc(sizes[axis+1:], perRow) {
		return mixed
	}
	return Value{Kind: Apart, Axis: axis, block: size{n: sizes[axis].n, exact: sizes[axis].exact}}
}

// reshape keeps rows apart if as many elements come before the batch's axis as did, and no block is cut.
func reshape(p *Proof, n *graph.Node) Value {
	v := p.Of(n.In[0])
	from, ranked := p.shapeOf(n.In[0])
	to, ok := p.sizesOf(n.In[1])
	if p.Fixed {
		to, ok = p.shapeOf(n.Out(0))
	}
	if !v.InOrder() || !ranked || !ok || v.Axis >= len(from) {
		return mixed
	}
	before, _ := product(from[:v.Axis]...)
	row, _ := product(append([]size{v.block}, from[v.Axis+1:]...)...)
	for axis, s := range to {
		outer, _ := product(to[:axis]...)
		inner, _ := product(to[axis+1:]...)
		switch {
		case !outer.exact || outer != before || slices.ContainsFunc(to[axis+1:], perRow):
		case s.perRow:
			return Value{Kind: Apart, Axis: axis, block: size{n: s.n, exact: s.exact}}
		case (s == open || p.Fixed) && inner.exact && inner.n > 0 && row.n%inner.n == 0:
			return Value{Kind: Apart, Axis: axis, block: size{n: row.n / inner.n, exact: row.exact}}
		}
	}
	return mixed
}

func fill(p *Proof, n *graph.Node) Value {
	if p.Of(n.In[1]).Kind != Shared {
		return mixed
	}
	return p.filled(n.In[0])
}

func broadcastTo(p *Proof, n *graph.Node) Value {
	rank, to := n.Out(0).Shape().Rank(), p.filled(n.In[1])
	align := func(_, axis int) int { return axis + rank - n.In[0].Shape().Rank() }
	if p.Fixed {
		return p.follow(n, n.In[:1], align)
	}
	if to.Kind != Apart || rank < 0 || !p.fits(n.In[0], to, align) {
		return mixed
	}
	return to
}

// fits reports whether x is shared and alike for all the rows of v, or has those rows itself.
func (p *Proof) fits(x graph.Edge, v Value, to func(input, axis int) int) bool {
	from := p.Of(x)
	if from.Kind == Shared {
		return p.alike(x, v.Axis, func(axis int) int { return to(0, axis) })
	}
	return from.InOrder() && x.Shape().Ranked && to(0, from.Axis) == v.Axis
}

func tile(p *Proof, n *graph.Node) Value {
	times, ok := p.sizesOf(n.In[1])
	if v := p.Of(n.In[0]); v.Kind != Shared {
		once := func(axis int) bool { return ok && axis < len(times) && times[axis] == exactly(1) }
		return p.follow(n, n.In[:1], keep(once))
	}
	if v := p.filled(n.In[1]); v.Kind == Apart && p.fits(n.In[0], v, same) {
		return v
	}
	return mixed
}

func slice(p *Proof, n *graph.Node) Value {
	v := p.Of(n.In[0])
	whole, _ := p.shapeOf(n.In[0])
	begin, _ := p.sizesOf(n.In[1])
	length, _ := p.sizesOf(n.In[2])
	if v.Kind != Apart || p.Of(n.In[1]).Kind != Shared || v.Axis >= min(len(whole), len(begin), len(length)) ||
		begin[v.Axis] != exactly(0) || slices.ContainsFunc(slices.Concat(length[:v.Axis], length[v.Axis+1:]), perRow) {
		return mixed
	}
	if s := length[v.Axis]; s == open || s.exact && s == whole[v.Axis] {
		return v
	}
	return mixed
}
