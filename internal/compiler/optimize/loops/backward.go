package loops

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// The gradient of a loop is a second loop, which pops what the first one pushed on lists. Where both are known to run
// as often, each such list becomes a tensor with a row for each turn. And the gradients of weights, which the second
// loop adds up from a small product in each turn, become one product on all turns.

// Pops reports whether n takes from a list as the gradient of a loop does.
func Pops(n *node) bool { return n.Op == "TensorListPopBack" }

// Counting prepares a loop for [Backward], which needs a simplification in between.
var Counting = []rewrite.Rule{rewrite.On("settle-counted-loop", settleCountedLoop, rewrite.Whiles...)}

// settleCountedLoop gives the counters of a loop their final values, and reads before it the variables that it leaves
// alone. A loop that is not counted may be waiting for another thread to write one.
func settleCountedLoop(r *rewriter, n *node) []edge {
	if n.Bodies == nil || Trips(n) <= 0 || n.Bodies[1].Conditional() != nil {
		return nil
	}
	h := &hoister{
		rewriter: r, loop: n, body: n.Bodies[1], outside: map[edge]edge{}, inside: map[edge]edge{},
		args: slices.Clone(n.In), facts: slices.Clone(n.Facts),
	}
	for _, m := range slices.Clone(h.body.Nodes) {
		if m.Op == "ReadVariableOp" && !n.MustRun() && r.Rewritable(m) {
			if v := rewrite.VariableOf(m.In[0]); v != nil && v.Initialized() && v.DType == m.OutTypes[0] {
				h.outside[m.Out(0)] = r.Again(m, r.Constant(m.In[0].Fact().Value))[0]
			}
		}
		h.pass(m.In)
	}
	h.body.Prune()
	results := r.Rebuild(n, h.args, h.facts)[:len(n.In)]
	for i, in := range h.body.Inputs[:len(n.In)] {
		if IsCounter(n, h.body, in.Out(0)) && in.OutTypes[0].Size() >= 4 {
			results[i] = r.Constant(dense.Scalar(int64(Trips(n))).As(in.OutTypes[0]))
		}
	}
	return results
}

// Backward rewrites the gradients of counted loops in g. It leaves their facts for a simplification to infer again.
func Backward(o *rewrite.Engine, g *graph.Graph) {
	if g.Conditional() != nil {
		return
	}
	for _, n := range slices.Clone(g.Nodes) {
		if l := counted(o, g, n); l != nil && slices.ContainsFunc(l.body.Nodes, Pops) {
			b := backwardLoop{countedLoop: l, stacks: map[edge]edge{}}
			last := l.inBody(graph.NewConst(n.Name, dense.Scalar(int32(l.trips-1))), 0)
			b.row = l.inBody(rewrite.NewNode(n, "Sub", nil, last, l.counter), 1)
			for i := range n.In {
				b.replaceList(i)
			}
			for i := range n.In {
				b.postponeSum(i)
			}
			l.body.Prune()
		}
	}
}

// A countedLoop is one that runs trips > 0 times, in the graph g.
type countedLoop struct {
	*rewrite.Engine
	g, body *graph.Graph
	loop    *node
	trips   int
	counter edge // in the body
}

func counted(o *rewrite.Engine, g *graph.Graph, n *node) *countedLoop {
	if !n.Is(rewrite.Whiles...) || n.Bodies == nil || !o.Rewritable(n) || Trips(n) <= 0 || n.Bodies[1].Conditional() != nil {
		return nil
	}
	for _, in := range n.Bodies[1].Inputs {
		if in.OutTypes[0] == dense.Int32 && IsCounter(n, n.Bodies[1], in.Out(0)) {
			return &countedLoop{o, g, n.Bodies[1], n, Trips(n), in.Out(0)}
		}
	}
	return nil
}

// insert puts n at a place in g, and returns its first output.
func insert(g *graph.Graph, at int, n *node) edge {
	_ = n.Infer() // what cannot be inferred stays unknown
	g.Nodes = slices.Insert(g.Nodes, at, n)
	return n.Out(0)
}

// inBody adds n to the body, so many places after the last input.
func (l *countedLoop) inBody(n *node, after int) edge {
	inputs := slices.Clone(l.body.Inputs)
	l.body.Nodes = append(inputs, slices.DeleteFunc(l.body.Nodes, func(m *node) bool { return m.Op == "Placeholder" })...)
	return insert(l.body, len(l.body.Inputs)+after, n)
}

// redirect makes the users of an edge of g read another.
func redirect(g *graph.Graph, from, to edge) {
	replace := func(edges []edge) {
		for i := range edges {
			if edges[i] == from {
				edges[i] = to
			}
		}
	}
	for _, n := range g.Nodes {
		replace(n.In)
	}
	replace(g.Outputs)
}

// update returns the node that makes the next value of state i, if nothing else in the loop sees either value.
func (l *countedLoop) update(i int, ops ...string) *node {
	in, out, uses := l.body.Inputs[i].Out(0), l.body.Outputs[i], rewrite.CountUses(l.body)
	if !out.Node.Is(ops...) || !l.Rewritable(out.Node) || out.Index != 0 || !slices.Contains(out.Node.In, in) ||
		uses[in] != 1 || uses[out] != 1 || rewrite.CountUses(l.loop.Bodies[0])[l.loop.Bodies[0].Inputs[i].Out(0)] > 0 {
		return nil
	}
	return out.Node
}

// setState makes state i, which may be one more than there is, begin as e. It returns that state as the body sees it.
func (l *countedLoop) setState(i int, e edge) edge {
	args := slices.Clone(l.loop.In)
	if i == len(args) {
		args, l.loop.Facts = append(args, e), append(l.loop.Facts, op.Fact{})
		for _, g := range l.loop.Bodies {
			g.AddInput(e.Node.Name, e.DType(), op.Shape{})
			g.Nodes = slices.Insert(g.Nodes[:len(g.Nodes)-1], 0, g.Inputs[i])
		}
		l.body.Outputs = append(l.body.Outputs, l.body.Inputs[i].Out(0))
	}
	args[i], l.loop.Facts[i] = e, rewrite.ShapeFact(e)
	for _, g := range l.loop.Bodies {
		rewrite.Become(g.Inputs[i], "Placeholder", op.Attrs{"dtype": e.DType()})
		g.Inputs[i].Facts[0] = l.loop.Facts[i]
	}
	rewrite.Become(l.loop, l.loop.Op, l.loop.Only("cond", "body"), args...)
	return l.body.Inputs[i].Out(0)
}

// canStack reports whether the values of an edge of the body in all turns may be kept in one tensor.
func (l *countedLoop) canStack(item edge) bool {
	dtype, shape := item.DType(), item.Shape()
	return shape.Known() && !slices.Contains(shape.Dims, 0) && !dtype.IsBoxed() && !dtype.IsQuantized() &&
		shape.Rank() < dense.MaxRank && affordable(dense.Count(shape.Dims), l.trips*dtype.Size(), 1, true)
}

// stack makes state i a tensor that gets item as one of its rows in each turn, and returns that as the loop leaves it.
func (l *countedLoop) stack(i int, item, row edge) edge {
	before := func(n *node) edge { return insert(l.g, slices.Index(l.g.Nodes, l.loop), n) }
	dims := before(graph.NewConst(l.loop.Name, dense.OfInts(dense.Int64, append([]int{l.trips}, item.Shape().Dims...))))
	zeros := before(rewrite.NewNode(l.loop, "Fill", nil, dims, before(graph.NewConst(l.loop.Name, dense.New(item.DType())))))
	set := rewrite.NewNode(item.Node, "_SetRow", nil, l.setState(i, zeros), row, item)
	l.body.Outputs[i] = insert(l.body, len(l.body.Nodes), set)
	return l.loop.Out(i)
}

type backwardLoop struct {
	*countedLoop
	row    edge          // in the body: the turn of the forward loop that this one undoes
	stacks map[edge]edge // for some edges of the body, their values in all turns, by row and outside the loop
}

// replaceList replaces the list in state i, if it is only pushed on by another loop and popped by this one.
func (b *backwardLoop) replaceList(i int) {
	list, uses := b.loop.In[i], rewrite.CountUses(b.g)
	pop, forward := b.update(i, "TensorListPopBack"), counted(b.Engine, b.g, list.Node)
	if pop == nil || forward == nil || forward.trips != b.trips || uses[list] != 1 || uses[b.loop.Out(i)] > 0 {
		return
	}
	push, empty := forward.update(list.Index, "TensorListPushBack"), list.Node.In[list.Index].Node
	if push == nil || empty.Op != "EmptyTensorList" || !b.Rewritable(empty) {
		return
	}
	item := push.In[1]
	limit, known := rewrite.ScalarOf(empty.In[1])
	if !known || limit != -1 && limit < float64(b.trips) || !admits(empty, item.Shape()) || !b.canStack(item) ||
		empty.Type("element_dtype") != item.DType() || pop.OutTypes[1] != item.DType() {
		return
	}
	if k := slices.Index(forward.body.Inputs, item.Node); k >= 0 && rewrite.Invariant(forward.loop, k) {
		b.body.Outputs[i] = b.setState(i, forward.loop.In[k])
		redirect(b.body, pop.Out(1), b.body.Outputs[i])
		return
	}
	stack := forward.stack(list.Index, item, forward.counter)
	forward.body.Prune()
	b.body.Outputs[i] = b.setState(i, stack)
	popped := insert(b.body, slices.Index(b.body.Nodes, pop), rewrite.NewNode(pop, "_Row", nil, b.body.Outputs[i], b.row))
	redirect(b.body, pop.Out(1), popped)
	b.stacks[popped] = stack
}

// postponeSum computes state i after the loop, if each turn adds to it a product or a sum over the rows of matrices.
func (b *backwardLoop) postponeSum(i int) {
	sum := b.update(i, "AddN", "Add", "AddV2")
	if sum == nil || len(sum.In) != 2 || !rewrite.IsFloat32(sum) || !b.Infallible(sum) {
		return
	}
	state := b.body.Inputs[i].Out(0)
	term := sum.In[1-slices.Index(sum.In, state)].Node
	overRows := term.Op == "MatMul" && term.Bool("transpose_a") && !term.Bool("transpose_b") || term.Op == "BiasAddGrad"
	if !overRows || !b.Infallible(term) || !term.Out(0).Shape().Equal(state.Shape()) ||
		slices.ContainsFunc(term.In, func(e edge) bool { return e.Shape().Rank() != 2 || !b.canStack(e) }) {
		return
	}
	for _, e := range term.In {
		if b.stacks[e].Node == nil {
			b.stacks[e] = b.stack(len(b.loop.In), e, b.row)
		}
	}
	at := slices.Index(b.g.Nodes, b.loop)
	after := func(n *node) edge {
		at++
		return insert(b.g, at, n)
	}
	operands := make([]edge, len(term.In))
	for k, e := range term.In {
		dims := dense.OfInts(dense.Int64, []int{b.trips * e.Shape().Dims[0], e.Shape().Dims[1]})
		operands[k] = after(rewrite.NewNode(term, "Reshape", nil, b.stacks[e], after(graph.NewConst(term.Name, dims))))
	}
	all := after(rewrite.NewNode(term, term.Op, term.Only("transpose_a"), operands...))
	redirect(b.g, b.loop.Out(i), after(rewrite.NewNode(sum, "AddV2", nil, b.loop.In[i], all)))
	b.body.Outputs[i] = state
}
