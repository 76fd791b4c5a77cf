package rows

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
)

// In a graph that is Fixed, shapes are Shared, and so are the tensors that are made in them. This file follows the two
// kinds of those that a larger batch would not just repeat: its number of rows, and random numbers.

// Blocks returns the value of a tensor that has n places for each row along an axis.
func Blocks(axis, n int) Value { return Value{Kind: Apart, Axis: axis, block: exactly(n)} }

// CountsRows returns the first of a few integers that changes with the number of rows of a Fixed graph, or -1.
func (p *Proof) CountsRows(e graph.Edge) int {
	doubled := p.Of(e).doubled
	if !doubled.Valid() {
		return -1
	}
	if t, ok := e.Value(); ok && t.Len() == doubled.Len() {
		for i := range t.Len() {
			if t.Int(i) != doubled.Int(i) {
				return i
			}
		}
		return -1
	}
	return 0
}

// followShard marks the outputs of a plain node.
func (p *Proof) followShard(n *graph.Node) {
	drawn := strings.Contains(n.Op, "Random") || strings.Contains(n.Op, "TruncatedNormal") ||
		!n.Is("Shape", "ShapeN", "Size") && slices.ContainsFunc(n.In, func(e graph.Edge) bool { return p.Of(e).drawn })
	doubled, ok := p.double(n)
	if !ok && p.Miscount == nil {
		p.Miscount = n
	}
	for i, e := range n.Outs() {
		if v := p.Of(e); v.Kind == Shared {
			if v.drawn = drawn; doubled != nil {
				v.doubled = doubled[i]
			}
			p.Set(e, v)
		}
	}
}

// double returns what n would give for twice the rows, if that is a few integers which may differ. It fails if n takes
// the number of rows for something other than a shape.
func (p *Proof) double(n *graph.Node) (outputs []dense.Tensor, ok bool) {
	if n.Is("Shape", "ShapeN", "Size") {
		outputs = make([]dense.Tensor, len(n.In))
		for i, e := range n.In {
			if t, ok := n.Out(i).Value(); ok && p.Of(e).Kind == Apart && p.Of(e).Axis < rank(e) {
				sizes := t.Ints()
				sizes[min(p.Of(e).Axis, len(sizes)-1)] *= 2
				outputs[i] = dense.OfInts(t.DType(), sizes).Reshape(t.Shape())
			}
		}
		return outputs, true
	}
	inputs, counts := make([]dense.Tensor, len(n.In)), false
	for i, e := range n.In {
		if inputs[i], _ = e.Value(); p.CountsRows(e) >= 0 && !takesShape(n, i) {
			inputs[i], counts = p.Of(e).doubled, true
		}
	}
	if !counts {
		return nil, true
	}
	if n.IsEffect() || slices.ContainsFunc(inputs, func(t dense.Tensor) bool { return !t.Valid() }) ||
		slices.ContainsFunc(n.Outs(), func(e graph.Edge) bool { return !few(e) && e.DType() != dense.Uint64 }) {
		return nil, false
	}
	outputs, err := n.Eval(nil, inputs)
	return outputs, err == nil
}

// takesShape reports whether an input of n only says how large an output is.
func takesShape(n *graph.Node, input int) bool {
	if n.Is("Fill", "Conv2DBackpropInput", "Conv3DBackpropInputV2", "TensorListReserve") {
		return input == 0
	}
	return input > 0 && n.Is("Reshape", "Tile", "BroadcastTo", "Slice", "StridedSlice", "TensorListFromTensor",
		"TensorListGetItem", "TensorListStack")
}
