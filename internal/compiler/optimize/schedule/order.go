// Package schedule decides when and where the nodes of a finished graph run.
package schedule

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
)

type (
	node = graph.Node
	edge = graph.Edge
)

// scheduler moves the infallible nodes of a graph around the others, whose order it keeps, so that a failure leaves the
// same writes done. A node that frees more than it allocates runs as soon as it can, one that allocates from next to
// nothing (a Fill, a Tile) as late as it can, and the users of a variable's old value run before the next write, which
// can then be made in place.
type scheduler struct {
	*rewrite.Engine
	users   map[*node][]*node
	waiting map[edge]int // uses that have not run
	begun   map[*node]bool
	given   map[*node]int // inputs that have been computed
	reads   []*node       // reads of variables since the last write
	order   []*node
}

// worthMoving is the size in bytes below which a tensor does not affect the order.
const worthMoving = 16 << 10

// Reorder orders the nodes of g for a low peak of memory, and for updates in place.
func Reorder(o *rewrite.Engine, g *graph.Graph) {
	if g.Conditional() != nil {
		return
	}
	s := &scheduler{
		Engine: o, users: map[*node][]*node{}, waiting: rewrite.CountUses(g), begun: map[*node]bool{}, given: map[*node]int{},
	}
	for _, n := range g.Nodes {
		for _, e := range n.In {
			s.users[e.Node] = append(s.users[e.Node], n)
		}
	}
	for _, n := range g.Nodes {
		if totalBytes(n.Outs()) < worthMoving+4*totalBytes(n.In) || n.Op == "Const" || !o.Infallible(n) {
			s.run(n)
		}
	}
	for _, n := range g.Nodes {
		s.run(n)
	}
	g.Nodes = s.order
}

// totalBytes adds the sizes of those edges whose shapes are known.
func totalBytes(edges []edge) (total int) {
	for _, e := range edges {
		if e.Shape().Known() {
			total += dense.Count(e.Shape().Dims) * e.DType().Size()
		}
	}
	return total
}

func (s *scheduler) run(n *node) {
	if s.begun[n] {
		return
	}
	s.begun[n] = true
	for _, e := range n.In {
		s.run(e.Node) // only a node that was put off can be missing
	}
	if n.MustRun() {
		s.finishReads(n)
	}
	s.order = append(s.order, n)
	for _, user := range s.users[n] {
		s.given[user]++
	}
	for _, e := range n.In {
		s.waiting[e]--
	}
	if n.Op == "ReadVariableOp" && totalBytes(n.Outs()) >= worthMoving {
		s.reads = append(s.reads, n)
	}
	for _, user := range s.users[n] {
		if n.Op != "Const" && s.ready(user) && s.frees(user) && s.Infallible(user) {
			s.run(user)
		}
	}
}

func (s *scheduler) ready(n *node) bool {
	return n.Pure() && !s.begun[n] && s.given[n] == len(n.In)
}

func (s *scheduler) frees(n *node) bool {
	dying := slices.DeleteFunc(slices.Clone(n.In), func(e edge) bool { return s.waiting[e] > 1 || rewrite.IsConstant(e) })
	known := !slices.ContainsFunc(n.Outs(), func(e edge) bool { return !e.Shape().Known() })
	return known && totalBytes(dying) >= worthMoving+totalBytes(n.Outs())
}

// finishReads runs the remaining users of what was read from the variables that write is about to change.
func (s *scheduler) finishReads(write *node) {
	for _, read := range slices.Clone(s.reads) {
		if !rewrite.MayTouch(write, read.In[0]) {
			continue
		}
		s.reads = slices.DeleteFunc(s.reads, func(n *node) bool { return n == read })
		for _, user := range s.users[read] {
			if s.ready(user) && s.Infallible(user) {
				s.run(user)
			}
		}
	}
}

// farApart is the number of steps between two uses of a value past which computing it again is worth the memory.
const farApart = 8

// Recompute drops the result of an element-wise op between an early use and a late one, as a forward and a backward
// pass make, and computes it again then. It does so only where the op's inputs are still alive anyway.
func Recompute(g *graph.Graph) {
	if g.Conditional() != nil {
		return
	}
	lastUse := map[edge]int{}
	for i, n := range g.Nodes {
		for _, e := range n.In {
			lastUse[e] = i
		}
	}
	for _, e := range g.Outputs {
		lastUse[e] = len(g.Nodes)
	}
	latest, touched := map[*node]*node{}, map[*node]int{}
	var order []*node
	for i, n := range g.Nodes {
		for j, e := range n.In {
			source := e.Node
			gone := func(in edge) bool { return lastUse[in] < i && !rewrite.IsConstant(in) || latest[in.Node] != nil }
			if i-touched[source] > farApart && len(source.In) > 0 && fused.Fusable(source.Node) &&
				lastUse[e] < len(g.Nodes) && totalBytes(source.Outs()) >= worthMoving && !slices.ContainsFunc(source.In, gone) {
				again := *source
				again.In, again.Facts = slices.Clone(source.In), slices.Clone(source.Facts)
				order, latest[source] = append(order, &again), &again
			}
			if touched[source] = i; latest[source] != nil {
				n.In[j] = latest[source].Out(0)
			}
		}
		order, touched[n] = append(order, n), i
	}
	g.Nodes = order
	g.Prune()
}
