package lower

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// A list of fixed length whose elements have one shape is held as their stack. A reserved list is a blank constant
// until the first write shows that shape. Any other list stays on the host.

func init() {
	define(func(c *call) *value {
		v := c.fold(true)[0]
		v.blank = []int{c.static(1).Int(0)}
		return v
	}, steersAll, "TensorListReserve")
	define(func(c *call) *value { return c.elementsFit(asList(c.in[0]), 1) }, []int{1}, "TensorListFromTensor")
	define(func(c *call) *value {
		items := c.elementsFit(c.items(), 1)
		if n := c.n.Int("num_elements"); n >= 0 && n != items.Dims[0] {
			decline("the list has %d elements, not %d", items.Dims[0], n)
		}
		return items
	}, []int{1}, "TensorListStack")
	define(func(c *call) *value {
		return c.constant(dense.Scalar(int32(c.items().Dims[0])))
	}, nil, "TensorListLength")
	define(func(c *call) *value {
		items := c.elementsFit(c.items(), 2)
		return items.dynamicSlice(c.corner(items), with(items.Dims, 0, 1)).reshape(items.Dims[1:]...)
	}, []int{2}, "TensorListGetItem")
	define(setItem, nil, "TensorListSetItem")
}

// asList returns a stack of elements as a list.
func asList(v *value) *value {
	return &value{Type: Type{DType: v.DType, Dims: v.Dims, List: true}, b: v.b, name: v.ref()}
}

// items returns the stack of the list that is the first input.
func (c *call) items() *value {
	v := c.in[0]
	if dtype := c.n.Type("element_dtype"); !v.List || v.Dims[0] == 0 || dtype != dense.Invalid && dtype != v.DType {
		decline("the list is not a stack of such elements")
	}
	return &value{Type: v.shaped(v.Dims), b: v.b, name: v.ref()}
}

// elementsFit returns a stack, unless its elements contradict the shape that input i spells out.
func (c *call) elementsFit(items *value, i int) *value {
	if shape := c.static(i); shape.Rank() > 0 && !op.Dims(shape.Ints()...).Compatible(op.Dims(items.Dims[1:]...)) {
		decline("the elements do not have the shape %s", shape)
	}
	return items
}

// corner returns where the element that the second input names starts in a stack.
func (c *call) corner(items *value) []*value {
	corner := slices.Repeat([]*value{c.scalar(dense.Int64, 0)}, items.rank())
	corner[0] = c.inRange(c.in[1], items.Dims[0]).reshape()
	return corner
}

func setItem(c *call) *value {
	item := c.in[2]
	if length := c.in[0].blank; length != nil {
		c.in[0] = asList(c.full(item.shaped(slices.Concat(length, item.Dims)), 0))
	}
	items := c.items()
	if !slices.Equal(items.Dims[1:], item.Dims) || c.n.Bool("resize_if_index_out_of_bounds") {
		decline("the list changes its shape")
	}
	in := append([]*value{items, item.reshape(with(items.Dims, 0, 1)...)}, c.corner(items)...)
	return asList(c.emit("dynamic_update_slice", items.Type, "", in...))
}
