// Package rewrite applies rules to a graph, in sweeps from inputs to outputs. It also holds what rules are written with:
// predicates on nodes and edges, and the methods of [Rewriter] that match and emit nodes.
package rewrite

import (
	"fmt"
	"slices"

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
	Simplification *Stage                          // applied to every node that a rule emits
	Emitting       func(*Rewriter, *node)          // sees every such node first
	Foreign        func(*node) bool                // picks the nodes that must stay as they are
	Declined       func(rule, node, reason string) // may be nil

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
	needed := s.Needs == nil
	o.Graph.Walk(func(g *graph.Graph) { needed = needed || slices.ContainsFunc(g.Nodes, s.Needs) })
	for round := 0; needed && round < maxRounds; round++ {
		needed = o.rewrite(o.Graph, s) && s.Repeat
		if CheckEverySweep {
			if err := o.Graph.Check(); err != nil {
				panic(status.Errorf(status.Internal, "after %s: %w", s.Name, err))
			}
		}
	}
}

// Rewritable reports whether rules may look into n.
func (o *Engine) Rewritable(n *node) bool { return !o.invalid[n] && !o.Foreign(n) }

// DeclineAt reports that a rule recognised part of its pattern at n, and why it could not apply.
func (o *Engine) DeclineAt(rule string, n *node, format string, args ...any) {
	if o.Declined != nil {
		o.Declined(rule, n.Name, fmt.Sprintf(format, args...))
	}
}
