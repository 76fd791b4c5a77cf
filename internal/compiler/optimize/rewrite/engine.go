// Package rewrite applies rules to a graph, in sweeps from inputs to outputs. It also holds what rules are written with:
// predicates on nodes and edges, and the methods of [Rewriter] that match and emit nodes.
package rewrite

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

type (
	node = graph.Node
	edge = graph.Edge
)

// A Rule looks at one node, whose inputs have been rewritten already. Try returns the edges that replace the node's
// outputs, or nil to leave it. New nodes are emitted where the old one stood, so effects keep their order.
type Rule struct {
	Name string
	Ops  []string // the ops that it looks at; nil for all
	Try  func(*Rewriter, *node) []edge
}

// On returns the rule that calls try on the nodes of some ops, or on all if there are none.
func On(name string, try func(*Rewriter, *node) []edge, ops ...string) Rule {
	return Rule{name, ops, try}
}

// A Stage is the rules of one sweep, which are tried in order.
type Stage struct {
	Name   string
	Rules  []Rule
	Infer  bool             // facts may have changed since the last sweep
	Repeat bool             // sweep until nothing changes
	Needs  func(*node) bool // if set, picks the nodes without which the stage has nothing to do
}

// Engine rewrites one graph in place, and holds what lasts across sweeps.
type Engine struct {
	Graph          *graph.Graph
	Simplification *Stage                 // applied to every node that a rule emits
	Emitting       func(*Rewriter, *node) // sees every such node first
	Foreign        func(*node) bool       // picks the nodes that must stay as they are
	Declined       func(why string)       // may be nil

	Inlines      bool // Simplification inlines bodies, which therefore need no sweep of their own
	Folds        bool // Simplification computes ops on constants
	Specialising bool // no later optimization will know more of the shapes

	// invalid holds the nodes that inference refused. No rule sees them, so each fails with its own error if it runs.
	invalid    map[*node]bool
	plainOps   map[plainOp]*op.Node
	mainTables tables
}

// CheckEverySweep is for tests, which then name the stage that broke a graph. Elsewhere only the final graph is checked.
var CheckEverySweep bool

// maxRounds bounds the sweeps of one stage. Each leaves a correct graph, so stopping early only costs speed.
const maxRounds = 6

// Apply sweeps a stage over the graph and its bodies.
func (o *Engine) Apply(s *Stage) {
	if o.invalid == nil {
		o.invalid, o.plainOps = map[*node]bool{}, map[plainOp]*op.Node{}
	}
	needed := s.Needs == nil || o.Has(s.Needs)
	for round := 0; needed && round < maxRounds; round++ {
		needed = o.rewrite(o.Graph, s) && s.Repeat
		if CheckEverySweep {
			if err := o.Graph.Check(); err != nil {
				panic(status.Errorf(status.Internal, "after %s: %w", s.Name, err))
			}
		}
	}
}

// Has reports whether the graph or one of its bodies has such a node.
func (o *Engine) Has(such func(*node) bool) (found bool) {
	o.Graph.Walk(func(g *graph.Graph) { found = found || slices.ContainsFunc(g.Nodes, such) })
	return found
}

// Rewritable reports whether rules may look into n.
func (o *Engine) Rewritable(n *node) bool { return !o.invalid[n] && !o.Foreign(n) }

// DeclineAt reports that a rule recognised part of its pattern at n, and why it could not apply.
func (o *Engine) DeclineAt(rule string, n *node, format string, args ...any) {
	if o.Declined != nil {
		o.Declined(fmt.Sprintf("%s at %s: %s", rule, n.Name, fmt.Sprintf(format, args...)))
	}
}

// plainOp is an op with default attributes, by the dtypes of its inputs. Rules emit the same few again and again.
type plainOp struct {
	name   string
	inputs [2]dense.DType
}

// expression is the cheap part of a node's identity, which picks the candidates for a full comparison.
type expression struct {
	op, device string
	inputs     uint64 // a hash
	value      string
}

// Rewriter is one sweep over one graph. It rebuilds the list of nodes as it goes.
type Rewriter struct {
	*Engine
	stage *Stage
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
func (o *Engine) takeTables(g *graph.Graph) tables {
	if t := o.mainTables; g == o.Graph && t.uses != nil {
		clear(t.replaced)
		clear(t.uses)
		clear(t.position)
		clear(t.seen)
		return t
	}
	size := len(g.Nodes)
	t := tables{map[*node][]edge{}, make(map[edge]int, size), make(map[*node]int, size), map[expression][]*node{}}
	if g == o.Graph {
		o.mainTables = t
	}
	return t
}

func (o *Engine) rewrite(g *graph.Graph, s *Stage) bool {
	r := &Rewriter{Engine: o, stage: s, g: g, conditional: g.Conditional(), tables: o.takeTables(g)}
	r.splice(g, true)
	r.resolveAll(g.Outputs)
	g.Targets = slices.DeleteFunc(slices.Clone(g.Nodes), func(n *node) bool { return !n.MustRun() })
	g.Prune()
	return r.changed
}

// splice visits the nodes of g, which is the graph being swept or a body that is being inlined into it.
func (r *Rewriter) splice(g *graph.Graph, own bool) {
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
			r.visit(n, r.stage, r.stage.Infer || !own)
		}
	}
}

func (r *Rewriter) visit(n *node, s *Stage, infer bool) {
	r.resolveAll(n.In)
	if infer && n.Op != "Placeholder" && n.Infer() != nil {
		r.invalid[n] = true
	}
	pinned := r.conditional[n] || r.Foreign(n)
	if n.Bodies != nil {
		r.visitBodies(n, s, pinned)
	}
	if !r.invalid[n] && !pinned {
		outerRoot, outerRule := r.root, r.rule
		defer func() { r.root, r.rule = outerRoot, outerRule }()
		for i := range s.Rules {
			rule := &s.Rules[i]
			if rule.Ops != nil && !n.Is(rule.Ops...) {
				continue
			}
			r.root, r.rule = n, rule.Name
			if edges := rule.Try(r, n); edges != nil {
				r.replace(n, edges)
				return
			}
		}
	}
	r.keep(n)
}

func (r *Rewriter) keep(n *node) {
	r.position[n] = len(r.g.Nodes)
	r.g.Nodes = append(r.g.Nodes, n)
}

func (r *Rewriter) replace(n *node, edges []edge) {
	r.bind(n, edges)
	r.unuse(n.In)
	r.changed = true
}

// bind sends the users of n's outputs to edges.
func (r *Rewriter) bind(n *node, edges []edge) {
	r.replaced[n] = edges
	for i, e := range edges {
		if count := r.uses[n.Out(i)]; count > 0 {
			r.uses[e] += count
		}
	}
}

func (r *Rewriter) resolveAll(edges []edge) {
	for i, e := range edges {
		if with, ok := r.replaced[e.Node]; ok {
			edges[i] = with[e.Index]
		}
	}
}

func (r *Rewriter) use(edges ...edge) {
	for _, e := range edges {
		r.uses[e]++
	}
}

func (r *Rewriter) unuse(edges []edge) {
	for _, e := range edges {
		if r.uses[e]--; r.uses[e] == 0 && len(e.Node.OutTypes) == 1 && e.Node.Pure() {
			r.unuse(e.Node.In)
		}
	}
}

// Sole returns the node that produces e if it is one of ops, may be rewritten, and e has no other user.
func (r *Rewriter) Sole(e edge, ops ...string) *node {
	if n := r.Producer(e, ops...); n != nil && r.uses[e] <= 1 {
		return n
	}
	return nil
}

// Producer returns the node that produces e if it is one of ops and may be rewritten.
func (r *Rewriter) Producer(e edge, ops ...string) *node {
	if n := e.Node; n.Is(ops...) && r.Rewritable(n) {
		return n
	}
	return nil
}

// Decline reports why the current rule does not apply, and returns what the rule should.
func (r *Rewriter) Decline(format string, args ...any) []edge {
	r.DeclineAt(r.rule, r.root, format, args...)
	return nil
}

// Uses counts the readers of e. The count guides rules towards rewrites that pay, and may be too low.
func (r *Rewriter) Uses(e edge) int { return r.uses[e] }

// Position returns the index of n in Visited.
func (r *Rewriter) Position(n *node) int { return r.position[n] }

// Visited returns the nodes that run before the one being rewritten.
func (r *Rewriter) Visited() []*node { return r.g.Nodes }
