// Package optimize rewrites graphs so that they run faster and compute the same.
//
// It puts in order the rules of the packages simplify, loops, fuse and schedule, which package rewrite applies, and
// groups them into the passes that users can switch. Those follow TensorFlow's Grappler.
package optimize

import (
	"context"
	"fmt"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/fuse"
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
			o.Graph = op.Must(custom(o.Graph))
		}
		for _, in := range o.Graph.Inputs {
			in.Facts[0] = op.Fact{Shape: Declared(in)}
		}
		o.general()
		if o.on(Remap) && o.on(Fold) {
			o.Apply(fuse.Packing(&o.Engine))
		}
	})
}

// Specialize returns a copy of a graph from General that is ready to compile, for arguments of which facts are known.
// Facts may be nil.
func Specialize(g *graph.Graph, facts []op.Fact, settings Settings) (*graph.Graph, error) {
	if facts != nil && len(facts) != len(g.Inputs) {
		return nil, status.Invalidf("function %q takes %d inputs, not %d", g.Name, len(g.Inputs), len(facts))
	}
	return optimize(g, settings, func(o *optimizer) {
		o.Specialising = true
		for i, fact := range facts {
			o.Graph.Inputs[i].Facts[0] = fact
		}
		o.Apply(o.Simplification)
		o.fuse()
		o.lower()
		fuse.PassHandles(o.Graph)
	})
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
	o := newOptimizer(g.Clone(), settings)
	run(o)
	return o.Graph, o.Graph.Check()
}
