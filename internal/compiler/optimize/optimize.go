// Package optimize rewrites graphs so that they run faster and compute the same.
//
// The work is done by small named rules (see rule), which a rewriter applies in sweeps from inputs to outputs. Rules
// are grouped into the passes that users can switch, which follow TensorFlow's Grappler.
package optimize

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// Pass is a set of groups of rules.
type Pass uint16

// The passes.
const (
	Inline     Pass = 1 << iota // replace calls, and branches whose choice is known, by their bodies
	Prune                       // drop the results and state of loops and branches that nothing reads
	Fold                        // compute ops on constants, frozen variables included
	Shapes                      // replace arithmetic on known shapes by constants
	Arithmetic                  // apply algebraic identities
	CSE                         // merge common subexpressions
	Dependency                  // remove identities and no-ops
	Remap                       // fuse patterns into single kernels
	Layout                      // run NCHW ops as NHWC, and cancel the transposes
	Loops                       // hoist work out of loops
	PinToHost                   // keep small integer arithmetic off other devices
	Memory                      // order ops for a low peak and for updates in place
	JIT                         // run chains of element-wise ops in one pass over memory

	All = JIT<<1 - 1
)

var passNames = [...]string{
	"inline", "prune", "fold", "shapes", "arithmetic", "cse", "dependency", "remap", "layout", "loops", "pin-to-host",
	"memory", "jit",
}

func (p Pass) String() string {
	var names []string
	for i, name := range passNames {
		if p&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

// Options is what users can set. The zero value turns every pass on.
type Options struct {
	Disable  Pass
	MinNodes int // graphs with fewer nodes, counting their bodies, are not rewritten

	// Recompute lets the Memory pass compute cheap values twice rather than hold them for long.
	Recompute bool

	// Custom passes run in order on the linked graph, before the built-in ones. Each returns a linked graph.
	Custom []func(*graph.Graph) (*graph.Graph, error)
}

// Off reports whether graphs are left exactly as they are, with nothing inferred about them.
func (o Options) Off() bool { return o.Disable == All && o.Custom == nil }

// Settings is Options and what the plan supplies.
type Settings struct {
	Options
	Context  context.Context                         // if set, ends a long folding of constants
	Env      *op.Env                                 // if set, variable handles are looked up in it now
	Freeze   func(*op.Variable) (dense.Tensor, bool) // if set, gives the value of a variable that may be a constant
	Adopt    bool                                    // Freeze calls Lend, so the graph may take over the values
	Foreign  func(*graph.Node) bool                  // if set, picks nodes that must stay as they are
	Declined func(Decline)
}

// Decline records that a rule recognised part of its pattern but could not apply.
type Decline struct{ Rule, Node, Reason string }

func (d Decline) String() string { return fmt.Sprintf("%s at %s: %s", d.Rule, d.Node, d.Reason) }

// Declared returns the shape that an input of a graph is declared to have.
func Declared(input *graph.Node) op.Shape { return input.Shape("shape") }

// General returns a copy of a linked graph, optimized for any arguments that its inputs allow.
func General(g *graph.Graph, settings Settings) (*graph.Graph, error) {
	return optimize(g, settings, func(o *optimizer) {
		for _, custom := range settings.Custom {
			o.graph = op.Must(custom(o.graph))
		}
		for _, in := range o.graph.Inputs {
			in.Facts[0] = op.Fact{Shape: Declared(in)}
		}
		o.general()
		o.adoptWeights()
	})
}

// Specialize returns a copy of a graph from General that is ready to compile, for arguments of which facts are known.
// Facts may be nil.
func Specialize(g *graph.Graph, facts []op.Fact, settings Settings) (*graph.Graph, error) {
	if facts != nil && len(facts) != len(g.Inputs) {
		return nil, status.Invalidf("function %q takes %d inputs, not %d", g.Name, len(g.Inputs), len(facts))
	}
	return optimize(g, settings, func(o *optimizer) {
		o.specialising = true
		for i, fact := range facts {
			o.graph.Inputs[i].Facts[0] = fact
		}
		o.simplify()
		o.fuse()
		o.lower()
	})
}

// Body returns a copy of a linked graph that is ready to compile, for arguments of any shape.
func Body(g *graph.Graph, settings Settings) (*graph.Graph, error) {
	return optimize(g, settings, func(o *optimizer) {
		for _, in := range o.graph.Inputs {
			in.Facts[0] = op.Fact{}
		}
		o.general()
		o.lower()
	})
}

// optimizer is the state that lasts across sweeps.
type optimizer struct {
	Settings
	graph  *graph.Graph
	frozen map[*op.Variable]dense.Tensor

	specialising bool // no later optimization will know more of the shapes

	// invalid holds the nodes that inference refused. No rule sees them, so each fails with its own error if it runs.
	invalid map[*node]bool

	plainOps   map[plainOp]*op.Node
	mainTables tables
	folding    time.Duration // spent in evaluate so far
}

func optimize(g *graph.Graph, settings Settings, run func(*optimizer)) (optimized *graph.Graph, err error) {
	if settings.Off() {
		return g, nil
	}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("optimizing %q: %w", g.Name, status.Recovered(p))
		}
	}()
	nodes := 0
	g.Walk(func(g *graph.Graph) { nodes += len(g.Nodes) })
	if nodes < settings.MinNodes {
		settings.Disable = All
	}
	o := &optimizer{Settings: settings, graph: g.Clone(), invalid: map[*node]bool{}, plainOps: map[plainOp]*op.Node{}}
	run(o)
	return o.graph, o.graph.Check()
}

func (o *optimizer) general() {
	o.graph.Walk(dropControlEdges)
	o.simplify()
	if o.freeze() {
		o.simplify()
	}
	if o.Disable&PinToHost == 0 {
		o.graph.Walk(pinToHost)
	}
	o.fuse()
}

// maxRounds bounds the sweeps of one stage. Each leaves a correct graph, so stopping early only costs speed.
const maxRounds = 6

func (o *optimizer) simplify() { o.sweep(simplification) }

func (o *optimizer) fuse() {
	for _, s := range fusionStages {
		o.apply(s)
	}
}

func (o *optimizer) apply(s *stage) {
	needed := s.needs == nil
	o.graph.Walk(func(g *graph.Graph) { needed = needed || slices.ContainsFunc(g.Nodes, s.needs) })
	if !needed {
		return
	}
	for round := 0; round < maxRounds && o.sweep(s) && s.repeat; round++ {
	}
}

// lower makes the changes that hide a graph's meaning from the other rules, and so come last.
func (o *optimizer) lower() {
	o.apply(blocks)
	if o.Disable&Remap == 0 {
		o.graph.Walk(o.groupSiblings)
	}
	if o.Recompute && o.Disable&Memory == 0 {
		o.graph.Walk(recompute)
	}
	if o.Disable&JIT == 0 {
		o.graph.Walk(o.fuseElementwise)
	}
	if o.Disable&Memory == 0 {
		o.graph.Walk(o.reorder)
	}
}

// sweep applies one stage to the whole graph, and reports whether anything changed.
func (o *optimizer) sweep(s *stage) bool {
	changed := o.rewrite(o.graph, s)
	if checkEverySweep {
		if err := o.graph.Check(); err != nil {
			panic(status.Errorf(status.Internal, "after %s: %w", s.name, err))
		}
	}
	return changed
}
