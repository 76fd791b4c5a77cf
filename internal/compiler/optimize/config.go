package optimize

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/format/tfpb"
)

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
