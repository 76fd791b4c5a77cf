package lift

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// liftBranches returns g with its Switches and Merges turned into Ifs, and uses g up. Unless they all nest as those of
// tf.cond and its gradient do, it returns g as it is, to run with dead tensors.
func liftBranches(g *graph.Graph) (*graph.Graph, error) {
	if !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Op == "Switch" }) ||
		slices.ContainsFunc(g.Nodes, (*graph.Node).Transfers) {
		return g, nil
	}
	gs := &guards{map[*graph.Node]*guard{}, map[guard]*guard{}}
	if slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return !gs.add(n) }) ||
		slices.ContainsFunc(g.Outputs, func(e graph.Edge) bool { return gs.edge(e) != nil }) {
		return g, nil
	}
	b := brancher{
		guards: gs, made: graph.NewBuilder(g.Name),
		home: map[*graph.Node]*region{}, merged: map[*graph.Node]*choice{}, needed: map[*graph.Node]bool{},
	}
	b.root = &region{g: &graph.Graph{Name: g.Name, Attrs: g.Attrs, Inputs: g.Inputs}}
	for _, n := range g.Targets {
		b.needed[n] = true
	}
	for _, n := range g.Nodes {
		for _, c := range n.Control {
			b.needed[c] = true
		}
	}
	for _, n := range g.Nodes {
		b.place(n)
	}
	b.root.closeAll(nil)
	inputs := make([][]graph.Edge, len(g.Nodes)) // the guards of edges are found from the graph as it was
	for i, n := range g.Nodes {
		inputs[i] = b.connect(n)
	}
	for _, e := range g.Outputs {
		b.root.g.Outputs = append(b.root.g.Outputs, b.value(b.root, e))
	}
	b.connectPredicates(b.root)
	for i, n := range g.Nodes {
		n.In, n.Control = inputs[i], nil
	}
	b.finish(b.root)
	return b.root.g, b.made.Err()
}

// region is the graph being lifted, or one branch in it.
type region struct {
	g       *graph.Graph
	owner   *choice // nil for the root
	taken   int     // as for a guard
	choices []*choice
}

// choice is an If in the making. It stays open, and takes in more nodes, until something needs it to have run. So one
// predicate may give several, as it does when a gradient uses the values of a forward branch.
type choice struct {
	node      *graph.Node
	home      *region
	predicate graph.Edge
	branches  [2]*region // for false and for true
	closed    bool
	writes    bool
	args      map[graph.Edge]int // by the edge of home
	results   map[graph.Edge]int // by the edge of the original graph
}

type brancher struct {
	*guards
	made   *graph.Builder // of the new nodes, which regions then place
	root   *region
	home   map[*graph.Node]*region
	merged map[*graph.Node]*choice // the If that gives each Merge's outputs
	needed map[*graph.Node]bool    // as a target or a control input, which the order of nodes replaces
}

func (c *choice) close() {
	if !c.closed {
		c.closed, c.home.g.Nodes = true, append(c.home.g.Nodes, c.node)
		for _, r := range c.branches {
			r.closeAll(nil)
		}
	}
}

func (r *region) closeAll(only func(*choice) bool) {
	for _, c := range r.choices {
		if only == nil || only(c) {
			c.close()
		}
	}
}

// open returns the open If whose branch g guards, and starts one if there is none.
func (b *brancher) open(g *guard, name string) *choice {
	home := b.region(g.parent, name)
	for _, c := range home.choices {
		if !c.closed && c.predicate == g.predicate {
			return c
		}
	}
	c := &choice{
		node: &graph.Node{Node: new(op.Node), Name: name}, home: home, predicate: g.predicate,
		args: map[graph.Edge]int{}, results: map[graph.Edge]int{},
	}
	for taken, suffix := range []string{"_false", "_true"} {
		c.branches[taken] = &region{g: &graph.Graph{Name: name + suffix}, owner: c, taken: taken}
	}
	home.choices = append(home.choices, c)
	return c
}

func (b *brancher) region(g *guard, name string) *region {
	if g == nil {
		return b.root
	}
	return b.open(g, name).branches[g.taken]
}

// place puts n in a region, after all that it depends on.
func (b *brancher) place(n *graph.Node) {
	for _, before := range n.Predecessors() {
		if c := b.merged[before]; c != nil {
			c.close()
		}
	}
	switch n.Op {
	case "Switch": // its users take its data directly
		return
	case "ControlTrigger":
		b.root.closeAll(nil)
	case "Merge":
		b.merged[n] = b.open(b.edge(n.In[0]), n.Name)
		b.home[n] = b.merged[n].home
		return
	}
	r := b.region(b.of[n], n.Name)
	// No edge says so, but a write that is listed first should happen first.
	if n.IsEffect() && len(n.In) > 0 {
		r.closeAll(func(c *choice) bool { return c.writes })
		for c := r.owner; c != nil && n.Effect() == op.Writes; c = c.home.owner {
			c.writes = true
		}
	}
	b.home[n], r.g.Nodes = r, append(r.g.Nodes, n)
	if b.needed[n] {
		r.g.Targets = append(r.g.Targets, n)
	}
}

// connect returns n's inputs as values of its region.
func (b *brancher) connect(n *graph.Node) (in []graph.Edge) {
	switch {
	case !n.Is("Switch", "Merge"):
		for _, e := range n.In {
			in = append(in, b.value(b.home[n], e))
		}
	case b.needed[n]:
		b.keep(n.In)
	}
	return in
}

// keep makes the nodes behind edges run.
func (b *brancher) keep(edges []graph.Edge) {
	for _, e := range edges {
		e = skipSwitches(e)
		r := b.home[e.Node]
		r.g.Targets = append(r.g.Targets, b.value(r, e).Node)
	}
}

func skipSwitches(e graph.Edge) graph.Edge {
	for e.Node.Op == "Switch" {
		e = e.Node.In[0]
	}
	return e
}

func (r *region) within(outer *region) bool {
	return r == outer || r.owner != nil && r.owner.home.within(outer)
}

// value returns an edge of r that holds e, an edge of the original graph.
func (b *brancher) value(r *region, e graph.Edge) graph.Edge {
	if e = skipSwitches(e); e.DType() == dense.Resource {
		e = origin(e) // a handle that came out of an If would hide which variable it is
	}
	from := b.home[e.Node]
	switch {
	case from == r && e.Node.Op == "Merge":
		return b.merged[e.Node].result(e, func(branch *region) graph.Edge {
			i := slices.IndexFunc(e.Node.In, func(in graph.Edge) bool { return b.edge(in).taken == branch.taken })
			if e.Index == 1 {
				return branch.prepend(graph.NewConst(e.Node.Name, dense.Scalar(int32(i))))
			}
			return b.value(branch, e.Node.In[i])
		})
	case from == r:
		return e
	case e.Node.Op == "Const":
		return r.prepend(&graph.Node{Node: e.Node.Node, Name: e.Node.Name, Facts: slices.Clone(e.Node.Facts)})
	case !from.within(r):
		return r.argument(b.value(r.owner.home, e))
	}
	for from.owner.home != r {
		from = from.owner.home
	}
	return from.owner.result(e, func(branch *region) graph.Edge { // for a later If on the same predicate
		if branch == from {
			return b.value(branch, e)
		}
		return branch.prepend(b.made.Node("FakeParam", op.Attrs{"dtype": e.DType(), "shape": op.Dims(0)}))
	})
}

func (r *region) prepend(n *graph.Node) graph.Edge {
	r.g.Nodes = slices.Insert(r.g.Nodes, 0, n)
	return n.Out(0)
}

// argument returns the input of a branch that is given e, an edge of the region around it.
func (r *region) argument(e graph.Edge) graph.Edge {
	c := r.owner
	i, ok := c.args[e]
	if !ok {
		i = len(c.args)
		c.args[e], c.node.In = i, append(c.node.In, e)
		for _, branch := range c.branches {
			in := new(graph.Graph).AddInput(e.Node.Name, e.DType(), op.Shape{}).Node
			branch.g.Inputs = append(branch.g.Inputs, branch.prepend(in).Node)
		}
	}
	return r.g.Inputs[i].Out(0)
}

// result returns the output of the If that stands for e. Each branch gives what its function returns.
func (c *choice) result(e graph.Edge, of func(*region) graph.Edge) graph.Edge {
	i, ok := c.results[e]
	if !ok {
		values := [2]graph.Edge{of(c.branches[0]), of(c.branches[1])}
		i = len(c.results)
		c.results[e], c.node.OutTypes = i, append(c.node.OutTypes, e.DType())
		for taken, branch := range c.branches {
			branch.g.Outputs = append(branch.g.Outputs, values[taken])
		}
	}
	return c.node.Out(i)
}

// connectPredicates gives each If its predicate, which may add arguments and results to others.
func (b *brancher) connectPredicates(r *region) {
	for _, c := range r.choices {
		c.predicate = b.value(r, c.predicate)
		for _, branch := range c.branches {
			b.connectPredicates(branch)
		}
	}
}

// finish binds the Ifs of r, now that their arguments and results are all known.
func (b *brancher) finish(r *region) {
	for _, c := range r.choices {
		otherwise, then := c.branches[0], c.branches[1]
		b.finish(otherwise)
		b.finish(then)
		attrs := op.Attrs{"then_branch": graph.Embed(then.g), "else_branch": graph.Embed(otherwise.g), "Tout": graph.Types(then.g.Outputs)}
		bound, err := graph.NewNode(c.node.Name, "If", attrs, append([]graph.Edge{c.predicate}, c.node.In...)...)
		if b.made.Fail(err); err != nil {
			return
		}
		*c.node = *bound
		if len(then.g.Targets)+len(otherwise.g.Targets) > 0 {
			r.g.Targets = append(r.g.Targets, c.node)
		}
	}
	r.g.Prune()
}
