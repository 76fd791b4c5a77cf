package loops

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// A part builds the body of one stage of a split loop. Its first state counts the turns.
type part struct {
	*graph.Graph
	s      *splitter
	stage  int
	args   []edge        // outside: the first value of each state
	values map[edge]edge // the copies of the old body's edges
	next   []edge        // for each state, the edge of the old body that it becomes, if there is one
}

func newPart(s *splitter, stage int) *part {
	p := &part{Graph: &graph.Graph{Name: s.body.Name, Attrs: s.body.Attrs}, s: s, stage: stage, values: map[edge]edge{}}
	zero := s.Constant(dense.Scalar(int32(0)))
	turn := p.addState(zero, rewrite.ShapeFact(zero), edge{})
	p.Outputs[0] = addOp(p.Graph, s.loop, "AddV2", turn, p.AddConst(s.loop.Name, dense.Scalar(int32(1))))
	return p
}

// addOp appends an op with default attributes to g, and returns its first output.
func addOp(g *graph.Graph, like *node, name string, in ...edge) edge {
	n := rewrite.NewNode(like, name, nil, in...)
	_ = n.Infer() // what cannot be inferred stays unknown
	g.Nodes = append(g.Nodes, n)
	return n.Out(0)
}

func (p *part) turn() edge { return p.Inputs[0].Out(0) }

// addState adds a state that stays as it is, unless next is an edge.
func (p *part) addState(first edge, fact op.Fact, next edge) edge {
	in := p.AddInput(p.s.loop.Name, first.DType(), op.Shape{})
	in.Node.Facts[0] = fact
	p.args, p.next, p.Outputs = append(p.args, first), append(p.next, next), append(p.Outputs, in)
	return in
}

// value returns what an edge of the old body is in this one.
func (p *part) value(e edge) edge {
	if known, ok := p.values[e]; ok {
		return known
	}
	s, n := p.s, e.Node
	own := s.stage[n] == p.stage && !s.batched[n]
	switch i, isState := s.state[n]; {
	case isState && s.fixed(e):
		p.values[e] = p.addState(s.loop.In[i], s.loop.Facts[i], edge{})
	case IsCounter(s.loop, s.body, e) && e.DType() == dense.Int32:
		p.values[e] = p.turn()
	case IsCounter(s.loop, s.body, e):
		p.values[e] = p.addState(s.loop.In[i], s.loop.Facts[i], edge{})
		at := len(p.Outputs) - 1
		p.Outputs[at] = addOp(p.Graph, n, "AddV2", p.values[e], p.AddConst(n.Name, dense.Scalar(int64(1)).As(e.DType())))
	case isState && own:
		p.values[e] = p.addState(s.loop.In[i], s.loop.Facts[i], s.body.Outputs[i])
	case own || n.Op == "Const" || s.isView(e):
		twin := *n
		twin.In, twin.Facts = xslices.Map(n.In, p.value), slices.Clone(n.Facts)
		p.Nodes = append(p.Nodes, &twin)
		for i, out := range n.Outs() {
			p.values[out] = twin.Out(i)
		}
	default:
		all := p.addState(s.records[e], rewrite.ShapeFact(s.records[e]), edge{})
		p.values[e] = addOp(p.Graph, n, "GatherV2", all, p.turn(), p.AddConst(n.Name, dense.Scalar(int32(0))))
	}
	return p.values[e]
}

// record adds a state that collects an edge of the old body from all turns, and returns its index.
func (p *part) record(e edge) int {
	s, n := p.s, e.Node
	reshape := func(e edge, dims ...int) edge {
		return addOp(p.Graph, n, "Reshape", e, p.AddConst(n.Name, dense.OfInts(dense.Int64, dims)))
	}
	row := reshape(p.value(e), append([]int{1}, e.Shape().Dims...)...)
	zeros := s.Op("Fill", s.Ints(s.allTurns(e)...), s.Constant(dense.New(e.DType())))
	all, at := p.addState(zeros, rewrite.ShapeFact(zeros), edge{}), len(p.Inputs)-1
	p.Outputs[at] = addOp(p.Graph, n, "TensorScatterUpdate", all, reshape(p.turn(), 1, 1), row)
	return at
}

// emit emits the loop, and returns its results.
func (p *part) emit() []edge {
	for i := 0; i < len(p.next); i++ { // one state may lead to more
		if p.next[i].Node != nil {
			next := p.value(p.next[i])
			p.Outputs[i] = next
		}
	}
	loop := *p.s.loop
	condition := &graph.Graph{Name: loop.Bodies[0].Name}
	facts := xslices.Map(p.Inputs, func(in *node) op.Fact { return in.Facts[0] })
	for i, in := range p.Inputs {
		condition.AddPlaceholder(in.Name, in.Node).Node.Facts[0] = facts[i]
	}
	trips := condition.AddConst(loop.Name, dense.Scalar(int32(p.s.trips)))
	condition.Outputs = []edge{addOp(condition, &loop, "Less", condition.Inputs[0].Out(0), trips)}
	loop.Bodies = []*graph.Graph{condition, p.Graph}
	return p.s.Rebuild(&loop, p.args, facts)
}
