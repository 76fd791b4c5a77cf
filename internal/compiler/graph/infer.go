package graph

import (
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// InFacts returns the fact of each input.
func (n *Node) InFacts() []op.Fact { return xslices.Map(n.In, Edge.Fact) }

// spareFacts holds lists for Infer, which runs for every node in every sweep of the optimizer.
var spareFacts = sync.Pool{New: func() any { return new([]op.Fact) }}

// Describe lists the dtypes and shapes of edges, for messages.
func Describe(edges []Edge) string {
	return strings.Join(xslices.Map(edges, func(e Edge) string { return e.DType().String() + e.Shape().String() }), ", ")
}

// Infer sets n.Facts from the facts of its inputs. Beyond the op's shape function, it follows the values of shape
// arithmetic, and the shapes inside variables and lists. It does not look into bodies. An error means that the node
// would fail if it ran, and leaves nothing known.
func (n *Node) Infer() error {
	clear(n.Facts)
	if n.Op == "Const" {
		n.Facts[0] = op.FactOf(n.Tensor("value"))
		return nil
	}
	facts, _ := spareFacts.Get().(*[]op.Fact)
	*facts = (*facts)[:0]
	for _, e := range n.In {
		*facts = append(*facts, e.Fact())
	}
	shapes, _, err := n.InferShapes(*facts)
	clear(*facts)
	spareFacts.Put(facts)
	if err != nil {
		return status.At(err, n.Op, n.Name, Describe(n.In))
	}
	for i, shape := range shapes {
		n.Facts[i].Shape = shape
	}
	n.inferHeld()
	n.inferInts()
	return nil
}

// Forget clears the facts of g and its bodies, except those of constants, so that nothing relies on what their builder
// assumed.
func (g *Graph) Forget() {
	g.Walk(func(g *Graph) {
		for _, n := range g.Nodes {
			if n.Op != "Const" {
				clear(n.Facts)
			}
		}
	})
}

// HeldShape returns the shape of the value inside a variable, or of the elements of a list.
func (e Edge) HeldShape() op.Shape {
	if t, ok := e.Value(); ok && t.DType() == dense.Resource {
		if v, err := op.VariableOf(t); err == nil {
			return v.Shape
		}
	}
	return e.Fact().Held
}

func (n *Node) inferHeld() {
	switch n.Op {
	case "VarHandleOp":
		n.Facts[0].Held = n.Shape("shape")
	case "Identity", "IdentityN":
		for i, e := range n.In {
			n.Facts[i] = e.Fact()
		}
	case "TensorListFromTensor":
		if whole := n.In[0].Shape(); whole.Rank() > 0 {
			n.Facts[0].Held = op.Dims(whole.Dims[1:]...)
		}
	case "TensorListReserve", "EmptyTensorList":
		n.Facts[0].Blank = true
	case "TensorListSetItem", "TensorListPushBack":
		list, item := n.In[0].Fact(), n.In[len(n.In)-1].Shape()
		if n.Facts[0].Held = item; !list.Blank {
			n.Facts[0].Held = list.Held.Relax(item)
		}
	case "TensorListStack":
		held := n.In[0].HeldShape()
		if whole := op.Dims(append([]int{op.Unknown}, held.Dims...)...); held.Ranked && whole.Compatible(n.Facts[0].Shape) {
			n.Facts[0].Shape = n.Facts[0].Shape.Merge(whole)
		}
	case "ReadVariableOp", "TensorListGetItem":
		if held := n.In[0].HeldShape(); held.Compatible(n.Facts[0].Shape) {
			n.Facts[0].Shape = n.Facts[0].Shape.Merge(held)
		}
	case "TensorListPopBack":
		if held := n.In[0].HeldShape(); held.Compatible(n.Facts[1].Shape) {
			n.Facts[0].Held, n.Facts[1].Shape = held, n.Facts[1].Shape.Merge(held)
		}
	case "ResourceGather":
		held, indices, batch := n.In[0].HeldShape(), n.In[1].Shape(), n.Int("batch_dims")
		if indices.Ranked && batch >= 0 && held.Rank() > batch {
			n.Facts[0].Shape = op.Dims(slices.Concat(indices.Dims, held.Dims[batch+1:])...)
		}
	}
}

// maxInts is the length of the longest integer tensor whose elements are followed one by one.
const maxInts = 32

// hole stands for an unknown element while a kernel moves the known ones.
const hole = math.MinInt32

func (n *Node) inferInts() {
	if len(n.OutTypes) == 0 || (n.OutTypes[0] != dense.Int32 && n.OutTypes[0] != dense.Int64) {
		return
	}
	switch n.Op {
	case "Shape", "ShapeN":
		for i, e := range n.In {
			if shape := e.Shape(); shape.Ranked {
				n.setInts(i, shape.Dims, []int{shape.Rank()})
			}
		}
	case "Rank":
		n.setInts(0, []int{n.In[0].Shape().Rank()}, nil)
	case "Size":
		if shape := n.In[0].Shape(); shape.Ranked {
			n.setInts(0, []int{dense.Count(shape.Dims)}, nil)
		}
	default:
		if data := n.Rearranged(); data > 0 {
			n.moveInts(data)
		}
	}
}

// Rearranged returns how many of its first inputs n only moves the elements of, if they are a few integers.
func (n *Node) Rearranged() int {
	switch n.Op {
	case "Pack":
		return len(n.In)
	case "ConcatV2":
		return len(n.In) - 1
	case "StridedSlice", "Slice", "GatherV2", "Unpack", "Reshape", "Squeeze", "ExpandDims", "Cast":
		return 1
	}
	return 0
}

// setInts records the elements of output i, which has the given shape. Unknown ones are op.Unknown.
func (n *Node) setInts(i int, ints, shape []int) {
	if slices.Contains(ints, op.Unknown) {
		n.Facts[i] = op.Fact{Shape: op.Dims(shape...), Ints: ints}
	} else if n.OutTypes[i] == dense.Int64 || !slices.ContainsFunc(ints, func(v int) bool { return v > math.MaxInt32 }) {
		n.Facts[i] = op.FactOf(dense.OfInts(n.OutTypes[i], ints).Reshape(shape))
	}
}

// moveInts runs an op that only rearranges its first few inputs on what is known of their elements.
func (n *Node) moveInts(data int) {
	inputs := make([]dense.Tensor, len(n.In))
	for i, e := range n.In {
		fact, size := e.Fact(), dense.Count(e.Shape().Dims)
		if !fact.Shape.Known() || size > maxInts || (e.DType() != dense.Int32 && e.DType() != dense.Int64) {
			return
		}
		if inputs[i] = fact.Value; inputs[i].Valid() {
			continue
		}
		if i >= data {
			return
		}
		ints := slices.Repeat([]int{hole}, size)
		for j, v := range fact.Ints {
			if v != op.Unknown {
				ints[j] = v
			}
		}
		inputs[i] = dense.OfInts(e.DType(), ints).Reshape(fact.Shape.Dims)
	}
	outputs, err := n.Eval(nil, inputs)
	if err != nil {
		return // the node fails again when it runs
	}
	for i, t := range outputs {
		ints := t.Ints()
		if !slices.Contains(ints, hole) {
			n.Facts[i] = op.FactOf(t)
			continue
		}
		for j, v := range ints {
			if v == hole {
				ints[j] = op.Unknown
			}
		}
		n.Facts[i].Ints = ints
	}
}
