package optimize

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/fuse"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/loops"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/schedule"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/simplify"
)

// optimizer is one optimization of one graph.
type optimizer struct {
	rewrite.Engine
	settings Settings
	folder   simplify.Folder
}

func newOptimizer(g *graph.Graph, s Settings) *optimizer {
	o := &optimizer{settings: s, folder: simplify.Folder{Context: s.Context, Env: s.Env}}
	o.Engine = rewrite.Engine{Graph: g, Emitting: fuse.RestoreWeights, Foreign: s.Foreign, Declined: s.Declined}
	o.Inlines, o.Folds = o.on(Inline), o.on(Fold)
	if s.Foreign == nil {
		o.Foreign = func(*graph.Node) bool { return false }
	}
	o.Simplification = &rewrite.Stage{Name: "simplification", Infer: true, Rules: slices.Concat(
		o.rules(Inline, simplify.Inlining),
		o.rules(Prune, simplify.Pruning),
		o.rules(Dependency, simplify.Identities),
		o.rules(Fold, o.folder.Variables()),
		o.rules(Shapes, simplify.Shapes),
		o.rules(Fold, o.folder.Constants()),
		o.rules(Arithmetic, simplify.Arithmetic),
		o.rules(CSE, simplify.Merging), // last, since it remembers the nodes that stay
	)}
	return o
}

func (o *optimizer) on(p Pass) bool { return o.settings.Disable&p == 0 }

// rules returns the rules of a pass, unless it is off.
func (o *optimizer) rules(p Pass, rules []rewrite.Rule) []rewrite.Rule {
	if !o.on(p) {
		return nil
	}
	return rules
}

// general is the work that needs no knowledge of the arguments.
func (o *optimizer) general() {
	o.Graph.Walk(rewrite.DropControlEdges)
	o.Apply(o.Simplification)
	if o.on(Fold) && o.settings.Freeze != nil && o.folder.Freeze(o.Graph, o.settings.Freeze) {
		o.Apply(o.Simplification)
	}
	if o.on(PinToHost) {
		o.Graph.Walk(schedule.PinToHost)
	}
	o.fuse()
}

// backward rewrites what backward passes are made of, in a simplified graph whose shapes are as known as they get.
func (o *optimizer) backward() {
	if o.on(Loops) && o.Has(loops.Pops) {
		o.Apply(&rewrite.Stage{Name: "counting", Rules: loops.Counting})
		o.Apply(o.Simplification)
		o.walk(true, loops.Backward)
		o.Apply(o.Simplification)
	}
	o.Apply(&rewrite.Stage{Name: "gradients", Needs: fuse.IsGradient, Rules: o.rules(Remap, fuse.Gradients)})
	o.walk(o.on(Memory) && o.on(JIT), schedule.RepeatCheapWork)
}

// walk runs a pass on the graph and on each of its bodies, unless it is off.
func (o *optimizer) walk(on bool, pass func(*rewrite.Engine, *graph.Graph)) {
	if on {
		o.Graph.Walk(func(g *graph.Graph) { pass(&o.Engine, g) })
	}
}

// fuse runs on a simplified graph.
func (o *optimizer) fuse() {
	updates := func(n *graph.Node) bool { return n.Op == "AssignSubVariableOp" }
	if o.on(Remap) && o.on(Fold) {
		fuse.Widen(&o.Engine)
	}
	o.Apply(&rewrite.Stage{Name: "layout", Needs: simplify.ChannelsFirst, Rules: o.rules(Layout, simplify.Layout)})
	o.Apply(&rewrite.Stage{Name: "layers", Rules: slices.Concat(o.rules(Remap, fuse.Layers), o.rules(Loops, loops.Hoisting))})
	o.Apply(&rewrite.Stage{Name: "epilogues", Repeat: true, Rules: o.rules(Remap, fuse.Epilogues)})
	o.Apply(&rewrite.Stage{Name: "updates", Needs: updates, Rules: o.rules(Remap, fuse.Updates)})
}

// lower makes the changes that hide a graph's meaning from the other rules, and so waits until the shapes are as known
// as they get.
func (o *optimizer) lower() {
	o.walk(o.on(Remap), fuse.HoistStrides)
	o.Apply(&rewrite.Stage{Name: "blocks", Repeat: true, Rules: slices.Concat(
		o.rules(Loops, loops.Lists), o.rules(Remap, fuse.Blocks), o.rules(Loops, loops.Splitting),
	)})
	convolves := func(n *graph.Node) bool { return n.Op == "_Conv" }
	o.Apply(&rewrite.Stage{Name: "joins", Needs: convolves, Repeat: true, Rules: o.rules(Remap, fuse.Joins)})
	selects := func(n *graph.Node) bool { return n.Is("Select", "SelectV2") }
	o.Apply(&rewrite.Stage{Name: "links", Needs: selects, Rules: o.rules(JIT, fuse.ChainLinks)})
	o.walk(o.on(Remap), fuse.GroupSiblings)
	o.walk(o.on(Remap), fuse.PairDirections)
	stacked := func(n *graph.Node) bool { return n.Op == "_Dense" && n.In[0].Node.Op == "_Dense" }
	o.Apply(&rewrite.Stage{Name: "stacks", Needs: stacked, Rules: o.rules(Remap, fuse.Stacks)})
	if o.on(Memory) && o.settings.Recompute {
		o.Graph.Walk(schedule.Recompute)
	}
	o.walk(o.on(JIT), fuse.Assignments)
	o.walk(o.on(JIT), schedule.Cluster)
	o.walk(o.on(JIT), fuse.Chains)
	o.walk(o.on(Memory), schedule.CopySlices)
	o.walk(o.on(Memory), schedule.Reorder)
}
