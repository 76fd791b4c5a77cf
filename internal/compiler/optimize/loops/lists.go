package loops

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// A list keeps each item as a tensor of its own, out of the arena's reach. Most lists only carry a sequence into a loop
// or out of it, and those become plain tensors, whose rows are gathered and updated in place.

// stackOfList drops the stacking of a list that was made from a tensor.
func stackOfList(r *rewriter, n *node) []edge {
	list := r.Producer(n.In[0], "TensorListFromTensor")
	if list == nil || list.In[0].DType() != n.OutTypes[0] || !list.In[0].Shape().Known() ||
		!list.In[0].Shape().Compatible(n.Out(0).Shape()) || !rewrite.IsConstant(n.In[1]) || !list.Out(0).HeldShape().Ranked ||
		!admits(list, list.Out(0).HeldShape()) {
		return nil
	}
	if count := n.Int("num_elements"); count >= 0 && count != list.In[0].Shape().Dims[0] {
		return nil
	}
	return []edge{list.In[0]}
}

// elementShape returns the input of a node that makes a list that declares the shape of the items.
func elementShape(source *node) edge {
	if source.Is("TensorListReserve", "EmptyTensorList") {
		return source.In[0]
	}
	return source.In[1]
}

// declaredShape returns the shape that a list declares for its items, if that is a constant and is valid.
func declaredShape(source *node) (op.Shape, bool) {
	e := elementShape(source)
	dims, ok := rewrite.IntsOf(e)
	if ok && e.Shape().Rank() == 0 {
		return op.Shape{}, dims[0] == op.Unknown
	}
	return op.Dims(dims...), ok && e.Shape().Rank() == 1
}

// admits reports whether a list is sure to take items of a shape.
func admits(source *node, item op.Shape) bool {
	declared, ok := declaredShape(source)
	return ok && declared.Compatible(item)
}

func listsToTensors(r *rewriter, n *node) []edge {
	if n.Bodies == nil || n.Bodies[1].Conditional() != nil {
		return nil
	}
	args, facts, condition := slices.Clone(n.In), slices.Clone(n.Facts), rewrite.CountUses(n.Bodies[0])
	for i, list := range n.In {
		if list.DType() != dense.Variant || condition[n.Bodies[0].Inputs[i].Out(0)] > 0 || !n.Facts[i].Held.Known() {
			continue
		}
		whole, users := sequence(r, n, i)
		if whole.Node == nil {
			continue
		}
		args[i], facts[i] = whole, rewrite.ShapeFact(whole)
		for _, body := range n.Bodies {
			rewrite.Become(body.Inputs[i], "Placeholder", op.Attrs{"dtype": whole.DType()})
			body.Inputs[i].Facts[0] = facts[i]
		}
		for _, user := range users {
			accessRows(n.Bodies[1], user)
		}
	}
	if slices.Equal(args, n.In) {
		return nil
	}
	n.Bodies[1].Prune()
	results := r.Rebuild(n, args, facts)
	for i, e := range results {
		if args[i] != n.In[i] {
			results[i] = r.Op("TensorListFromTensor", e, elementShape(n.In[i].Node))
		}
	}
	return results
}

// sequence returns the tensor that can stand for a list in a loop's state, and the nodes of the body that use the list.
// That is so if the loop only reads the items of a tensor, or only sets one item of a new list in each iteration.
func sequence(r *rewriter, loop *node, i int) (whole edge, users []*node) {
	body, source := loop.Bodies[1], loop.In[i].Node
	list, result, uses := body.Inputs[i].Out(0), body.Outputs[i], rewrite.CountUses(body)
	for _, n := range body.Nodes {
		if n.Is("TensorListGetItem", "TensorListSetItem") && n.In[0] == list && r.Producer(n.Out(0), n.Op) != nil &&
			n.Type("element_dtype") == source.Type("element_dtype") && n.In[1].Shape().Rank() == 0 {
			users = append(users, n)
		}
	}
	sets := slices.ContainsFunc(users, func(n *node) bool { return n.Op == "TensorListSetItem" })
	item, dtype := loop.Facts[i].Held, source.Type("element_dtype")
	switch {
	case source.Op == "TensorListFromTensor" && result == list && !sets && uses[list] == len(users)+1 &&
		admits(source, item):
		return source.In[0], users
	case source.Op == "TensorListReserve" && sets && uses[list] == 1 && result.Node == users[0] && uses[result] == 1 &&
		!users[0].Bool("resize_if_index_out_of_bounds") && !dtype.IsBoxed() && !dtype.IsQuantized() && admits(source, item):
		length, counted := rewrite.ScalarOf(source.In[1])
		if !counted || length <= 0 {
			break
		}
		// An item that stays unset reads as zeros, of a shape that later items or a reader may settle.
		dims, filled := append([]int{int(length)}, item.Dims...), setsAll(loop, users[0], int(length))
		if declared, _ := declaredShape(source); !filled && !declared.Known() {
			r.Decline("some items of a list of open shape may stay unset")
		} else if affordable(dense.Count(dims), dtype.Size(), 1, filled) {
			return r.Op("Fill", r.Ints(dims...), r.Constant(dense.New(dtype))), users
		}
	}
	return edge{}, nil
}

// setsAll reports whether a TensorListSetItem in the body of a loop is sure to set every item of a list.
func setsAll(loop, set *node, length int) bool {
	if length == 1 && rewrite.IsAll(set.In[1], 0, set.In[1]) {
		return Trips(loop) > 0
	}
	return IsCounter(loop, loop.Bodies[1], set.In[1]) && Trips(loop) == length
}

// accessRows changes a node that gets or sets an item of a list, to do so to a row of the tensor that it now is.
func accessRows(body *graph.Graph, n *node) {
	var added []*node
	add := func(m *node) edge {
		_ = m.Infer() // what cannot be inferred stays unknown
		added = append(added, m)
		return m.Out(0)
	}
	leading := func(e edge, ones int) edge {
		dims := append(slices.Repeat([]int{1}, ones), e.Shape().Dims...)
		shape := add(graph.NewConst(n.Name, dense.OfInts(dense.Int64, dims)))
		return add(rewrite.NewNode(n, "Reshape", nil, e, shape))
	}
	if n.Op == "TensorListGetItem" {
		axis := add(graph.NewConst(n.Name, dense.Scalar(int32(0))))
		rewrite.Become(n, "GatherV2", nil, n.In[0], n.In[1], axis)
	} else {
		rewrite.Become(n, "TensorScatterUpdate", nil, n.In[0], leading(n.In[1], 2), leading(n.In[2], 1))
	}
	_ = n.Infer()
	body.Nodes = slices.Insert(body.Nodes, slices.Index(body.Nodes, n), added...)
}
