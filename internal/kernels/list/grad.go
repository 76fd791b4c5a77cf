package list

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// The gradient of a list is a list of the gradients of its items, in which an unset item stands for zeros.

// elements returns the attributes of an op on a list of elements like v.
func elements(v op.Value) op.Attrs { return op.Attrs{"element_dtype": v.DType()} }

func elementShapeOf(g *op.Backward, list op.Value) op.Value {
	return g.OpWith("TensorListElementShape", op.Attrs{"shape_type": dense.Int32}, list)
}

// rowShapeOf returns the shape of v without its first dimension.
func rowShapeOf(g *op.Backward, v op.Value) op.Value {
	if shape := tail(v.Shape()); shape.Known() {
		return g.Int32s(shape.Dims...)
	}
	return g.Op("Slice", g.ShapeOf(v), g.Int32s(1), g.Int32s(-1))
}

// unsetLike returns a list as long as input 0, with no item set.
func unsetLike(g *op.Backward, element op.Value) op.Value {
	list := g.Input(0)
	return g.OpWith("TensorListReserve", elements(element), elementShapeOf(g, list), g.Op("TensorListLength", list))
}

// cutLikeInput returns a list with the length of input 0.
func cutLikeInput(g *op.Backward, list op.Value) op.Value {
	return g.Op("TensorListResize", list, g.Op("TensorListLength", g.Input(0)))
}

func resizeGrad(g *op.Backward) { g.Set(0, cutLikeInput(g, g.Upstream(0))) }

func getItemGrad(g *op.Backward) {
	g.Set(0, g.Op("TensorListSetItem", unsetLike(g, g.Output(0)), g.Input(1), g.Upstream(0)))
}

func setItemGrad(g *op.Backward) {
	list, index, item := g.Upstream(0), g.Input(1), g.Input(2)
	g.Set(2, g.OpWith("TensorListGetItem", elements(item), list, index, g.ShapeOf(item)))
	if !g.Wants(0) {
		return
	}
	list = g.Op("TensorListSetItem", list, index, g.ZerosLike(item))
	if g.Bool("resize_if_index_out_of_bounds") {
		list = cutLikeInput(g, list)
	}
	g.Set(0, list)
}

func pushBackGrad(g *op.Backward) {
	popped := g.Ops("TensorListPopBack", elements(g.Input(1)), g.Upstream(0), g.ShapeOf(g.Input(1)))
	g.Set(0, popped[0])
	g.Set(1, popped[1])
}

func popBackGrad(g *op.Backward) { g.Set(0, g.Op("TensorListPushBack", g.Upstream(0), g.Upstream(1))) }

func fromTensorGrad(g *op.Backward) {
	x := g.Input(0)
	attrs := elements(x)
	if shape := x.Shape(); shape.Ranked {
		attrs["num_elements"] = shape.Dims[0]
	}
	g.Set(0, g.OpWith("TensorListStack", attrs, g.Upstream(0), rowShapeOf(g, x)))
}

func stackGrad(g *op.Backward) {
	g.Set(0, g.Op("TensorListFromTensor", g.Upstream(0), rowShapeOf(g, g.Upstream(0))))
}

func splitGrad(g *op.Backward) {
	x := g.Input(0)
	shape := g.Op("ConcatV2", g.Int32s(op.Unknown), rowShapeOf(g, x), g.Int32(0))
	g.Set(0, g.OpWith("TensorListConcatV2", elements(x), g.Upstream(0), shape, g.Input(2)))
}

func concatGrad(g *op.Backward) {
	g.Set(0, g.Op("TensorListSplit", g.Upstream(0), elementShapeOf(g, g.Input(0)), g.Output(1)))
}

// gatherGrad sums the rows of a repeated index first, since scattering would keep only the last.
func gatherGrad(g *op.Backward) {
	unique := g.Ops("Unique", nil, g.Op("Reshape", g.Input(1), g.Int32s(-1)))
	sums := g.Op("UnsortedSegmentSum", g.Upstream(0), unique[1], g.Op("Size", unique[0]))
	g.Set(0, g.Op("TensorListScatterIntoExistingList", unsetLike(g, sums), sums, unique[0]))
}

// gatherLike returns the gradient of a tensor that was scattered by the given input.
func gatherLike(g *op.Backward, tensor, indices int) op.Value {
	x := g.Input(tensor)
	return g.OpWith("TensorListGather", elements(x), g.Upstream(0), g.Input(indices), rowShapeOf(g, x))
}

func scatterIntoGrad(g *op.Backward) {
	rest := g.Op("TensorListScatterIntoExistingList", g.Upstream(0), g.ZerosLike(g.Input(1)), g.Input(2))
	g.Set(0, cutLikeInput(g, rest))
	g.Set(1, gatherLike(g, 1, 2))
}
