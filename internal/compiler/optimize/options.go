package optimize

import (
	"context"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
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
	Declined func(why string)                        // if set, hears of each rule that recognised part of its pattern but could not apply
}

// Switch turns passes on or off.
func (o *Options) Switch(passes Pass, on bool) {
	if o.Disable |= passes; on {
		o.Disable &^= passes
	}
}

// Configure applies the rewrite options and the JIT level of a ConfigProto. What that leaves at its default stays as it
// is.
func (o *Options) Configure(config *tfpb.ConfigProto) {
	if level := config.GetGraphOptions().GetOptimizerOptions().GetGlobalJitLevel(); level != 0 {
		o.Switch(JIT, level > 0)
	}
	r := config.GetGraphOptions().GetRewriteOptions()
	if r == nil {
		return
	}
	if r.MinGraphNodes != 0 {
		o.MinNodes = max(0, int(r.MinGraphNodes))
	}
	for _, g := range []struct {
		pass   Pass
		toggle tfpb.RewriterConfig_Toggle
		name   string // in the list of optimizers
	}{
		{Layout, r.LayoutOptimizer, "layout"}, {Fold, r.ConstantFolding, "constfold"},
		{Arithmetic, r.ArithmeticOptimization, "arithmetic"}, {Dependency, r.DependencyOptimization, "dependency"},
		{Loops, r.LoopOptimization, "loop"}, {Inline, r.FunctionOptimization, "function"},
		{Shapes, r.ShapeOptimization, "shape"}, {Remap, r.Remapping, "remap"},
		{PinToHost, r.PinToHostOptimization, "pin_to_host"},
		{CSE, r.CommonSubgraphElimination, "common_subgraph_elimination"}, {Prune, 0, "pruning"}, {Memory, 0, "memory"},
	} {
		if len(r.Optimizers) > 0 {
			o.Switch(g.pass, slices.Contains(r.Optimizers, g.name))
		} else if g.toggle != tfpb.RewriterConfig_DEFAULT {
			o.Switch(g.pass, g.toggle != tfpb.RewriterConfig_OFF)
		}
	}
	if memory := r.MemoryOptimization; memory != tfpb.RewriterConfig_DEFAULT_MEM_OPT {
		o.Switch(Memory, memory != tfpb.RewriterConfig_NO_MEM_OPT)
		o.Recompute = memory == tfpb.RewriterConfig_RECOMPUTATION_HEURISTICS || memory == tfpb.RewriterConfig_HEURISTICS
	}
	if r.DisableModelPruning {
		o.Switch(Prune, false)
	}
	if r.DisableMetaOptimizer {
		o.Switch(All&^JIT, false)
	}
}
