package optimize

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// checkEverySweep is set by this package's tests, so that they name the stage that broke a graph. Elsewhere only the
// final graph is checked.
var checkEverySweep bool

type (
	node = graph.Node
	edge = graph.Edge
)

// A rule looks at one node, whose inputs have been rewritten already. It returns the edges that replace the node's
// outputs, or nil to leave it. New nodes are emitted where the old one stood, so effects keep their order.
type rule struct {
	name string
	pass Pass
	ops  []string // the ops that it looks at; nil for all
	try  func(*rewriter, *node) []edge
}

// A stage is the rules of one sweep, which are tried in order.
type stage struct {
	name   string
	rules  []rule
	infer  bool // facts may have changed since the last sweep
	repeat bool // sweep until nothing changes

	// needs, if set, picks the nodes without which the stage has nothing to do.
	needs func(*node) bool
}

// rewriter is one sweep over one graph. It rebuilds the list of nodes as it goes.
type rewriter struct {
	*optimizer
	stage *stage
	g     *graph.Graph

	tables
	conditional map[*node]bool
	changed     bool

	root *node // the node being rewritten, from which new ones take their name and device
	rule string
}

// tables is what a sweep knows of the nodes. One sweep hands its memory on to the next.
type tables struct {
	replaced map[*node][]edge
	// uses guides rules towards rewrites that pay. It may be too low, which can repeat work but never change a result.
	uses     map[edge]int
	position map[*node]int
	seen     map[expression][]*node
}

// takeTables returns empty tables for a sweep over g. Clearing takes time in proportion to the largest size
// that they have had, so only the main graph's are kept.
func (o *optimizer) takeTables(g *graph.Graph) tables {
	if t := o.mainTables; g == o.graph && t.uses != nil {
		clear(t.replaced)
		clear(t.uses)
		clear(t.position)
		clear(t.seen)
		return t
	}
	size := len(g.Nodes)
	t := tables{map[*node][]edge{}, make(map[edge]int, size), make(map[*node]int, size), map[expression][]*node{}}
	if g == o.graph {
		o.mainTables = t
	}
	return t
}

func (o *optimizer) rewrite(g *graph.Graph, s *stage) bool {
	r := &rewriter{optimizer: o, stage: s, g: g, conditional: g.Conditional(), tables: o.takeTables(g)}
	r.splice(g, true)
	r.resolveAll(g.Outputs)
	g.Targets = slices.DeleteFunc(slices.Clone(g.Nodes), func(n *node) bool { return !hasEffects(n) })
	g.Prune()
	return r.changed
}

// splice visits the nodes of g, which is the graph being swept or a body that is being inlined into it.
func (r *rewriter) splice(g *graph.Graph, own bool) {
	nodes := g.Nodes
	if own {
		g.Nodes = make([]*node, 0, len(nodes))
	}
	for _, n := range nodes {
		r.use(n.In...)
	}
	r.use(g.Outputs...)
	for _, n := range nodes {
		if _, bound := r.replaced[n]; !bound {
			r.visit(n, r.stage, r.stage.infer || !own)
		}
	}
}

func (r *rewriter) visit(n *node, s *stage, infer bool) {
	r.resolveAll(n.In)
	if infer && n.Op != "Placeholder" && n.Infer() != nil {
		r.invalid[n] = true
	}
	pinned := r.conditional[n] || (r.Foreign != nil && r.Foreign(n))
	if n.Bodies != nil {
		r.visitBodies(n, s, pinned)
	}
	if !r.invalid[n] && !pinned {
		outerRoot, outerRule := r.root, r.rule
		defer func() { r.root, r.rule = outerRoot, outerRule }()
		for i := range s.rules {
			rule := &s.rules[i]
			if r.Disable&rule.pass != 0 || (rule.ops != nil && !n.Is(rule.ops...)) {
				continue
			}
			r.root, r.rule = n, rule.name
			if edges := rule.try(r, n); edges != nil {
				r.replace(n, edges)
				return
			}
		}
	}
	r.keep(n)
}

func (r *rewriter) keep(n *node) {
	r.position[n] = len(r.g.Nodes)
	r.g.Nodes = append(r.g.Nodes, n)
}

func (r *rewriter) replace(n *node, edges []edge) {
	r.bind(n, edges)
	r.unuse(n.In)
	r.changed = true
}

// bind sends the users of n's outputs to edges.
func (r *rewriter) bind(n *node, edges []edge) {
	r.replaced[n] = edges
	for i, e := range edges {
		if count := r.uses[n.Out(i)]; count > 0 {
			r.uses[e] += count
		}
	}
}

func (r *rewriter) resolveAll(edges []edge) {
	for i, e := range edges {
		if with, ok := r.replaced[e.Node]; ok {
			edges[i] = with[e.Index]
		}
	}
}

func (r *rewriter) use(edges ...edge) {
	for _, e := range edges {
		r.uses[e]++
	}
}

func (r *rewriter) unuse(edges []edge) {
	for _, e := range edges {
		if r.uses[e]--; r.uses[e] == 0 && len(e.Node.OutTypes) == 1 && pure(e.Node) {
			r.unuse(e.Node.In)
		}
	}
}

// sole returns the node that produces e if it is one of ops, may be rewritten, and e has no other user.
func (r *rewriter) sole(e edge, ops ...string) *node {
	if n := r.producer(e, ops...); n != nil && r.uses[e] <= 1 {
		return n
	}
	return nil
}

// producer returns the node that produces e if it is one of ops and may be rewritten.
func (r *rewriter) producer(e edge, ops ...string) *node {
	if n := e.Node; n.Is(ops...) && !r.invalid[n] && (r.Foreign == nil || !r.Foreign(n)) {
		return n
	}
	return nil
}

// decline reports why the current rule does not apply, and returns what the rule should.
func (r *rewriter) decline(format string, args ...any) []edge {
	if r.Declined != nil {
		r.Declined(Decline{Rule: r.rule, Node: r.root.Name, Reason: fmt.Sprintf(format, args...)})
	}
	return nil
}

// add puts a new node in the graph, simplifies it, and returns its outputs.
func (r *rewriter) add(n *node) []edge {
	r.restoreWeights(n)
	n.Device, n.Site, n.Compiled = r.root.Device, r.root.Site, r.root.Compiled
	r.use(n.In...)
	r.visit(n, simplification, true)
	if edges, ok := r.replaced[n]; ok {
		return edges
	}
	return n.Outs()
}

// emit adds an op and returns its outputs. A rule that emits an ill-formed op has a bug, which fails the compilation.
func (r *rewriter) emit(name string, attrs op.Attrs, in ...edge) []edge {
	return r.add(op.Must(graph.NewNode(r.root.Name, name, attrs, in...)))
}

// op emits an op with default attributes and one output.
func (r *rewriter) op(name string, in ...edge) edge {
	key := plainOp{name: name}
	if len(in) > len(key.inputs) {
		return r.emit(name, nil, in...)[0]
	}
	for i, e := range in {
		key.inputs[i] = e.DType()
	}
	if r.plainOps[key] == nil {
		r.plainOps[key] = op.Must(op.Bind(name, nil, graph.Types(in)))
	}
	return r.add(graph.NodeOf(r.root.Name, r.plainOps[key].Twin(), in...))[0]
}

// plainOp is an op with default attributes, by the dtypes of its inputs. Rules emit the same few again and again.
type plainOp struct {
	name   string
	inputs [2]dense.DType
}

// again emits the op of n on other inputs of the same dtypes.
func (r *rewriter) again(n *node, in ...edge) []edge {
	return r.add(graph.NodeOf(n.Name, n.Node, in...))
}

func (r *rewriter) constant(t dense.Tensor) edge { return r.add(graph.NewConst(r.root.Name, t))[0] }

func (r *rewriter) ints(values ...int) edge { return r.constant(dense.OfInts(dense.Int64, values)) }

func (r *rewriter) reshape(e edge, dims ...int) edge {
	if shape := e.Shape(); shape.Known() && slices.Equal(shape.Dims, dims) {
		return e
	}
	return r.op("Reshape", e, r.ints(dims...))
}

func one(e edge) []edge { return []edge{e} }

// intsOf returns the elements of a constant integer tensor.
func intsOf(e edge) ([]int, bool) {
	t, ok := e.Value()
	if !ok {
		return nil, false
	}
	return t.Ints(), true
}

// numberOf returns the value of a real constant with one element.
func numberOf(e edge) (float64, bool) {
	t, ok := e.Value()
	if !ok || t.Len() != 1 || (!t.DType().IsFloat() && !t.DType().IsInteger()) {
		return 0, false
	}
	return t.Float(0), true
}

func isConstant(e edge) bool { return e.Fact().Value.Valid() }

// lastDim returns the size of the last axis, or op.Unknown.
func lastDim(e edge) int {
	if dims := e.Shape().Dims; len(dims) > 0 {
		return dims[len(dims)-1]
	}
	return op.Unknown
}
