package optimize

import (
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
)

// Field numbers and enum values of TensorFlow's ConfigProto and the messages inside it.
const (
	graphOptionsField     = 10
	optimizerOptionsField = 3
	globalJITLevelField   = 5
	rewriteOptionsField   = 10

	disablePruningField   = 2
	memoryField           = 4
	minGraphNodesField    = 17
	disableOptimizerField = 19
	optimizersField       = 100

	toggleOff = 2

	noMemoryOptimization = 1
	allMemoryHeuristics  = 3
	recomputation        = 5
)

// grappler lists, for each pass, its toggle in RewriterConfig and its name in that message's list of optimizers.
var grappler = []struct {
	pass   Pass
	toggle int
	name   string
}{
	{Layout, 1, "layout"}, {Fold, 3, "constfold"}, {Arithmetic, 7, "arithmetic"}, {Dependency, 8, "dependency"},
	{Loops, 9, "loop"}, {Inline, 10, "function"}, {Shapes, 13, "shape"}, {Remap, 14, "remap"},
	{PinToHost, 18, "pin_to_host"}, {CSE, 24, "common_subgraph_elimination"}, {Prune, 0, "pruning"}, {Memory, 0, "memory"},
}

// Switch turns passes on or off.
func (o *Options) Switch(passes Pass, on bool) {
	if o.Disable |= passes; on {
		o.Disable &^= passes
	}
}

// Configure applies the rewrite options and the JIT level of a serialized ConfigProto. What that leaves at its default
// stays as it is.
func (o *Options) Configure(config tfpb.Raw) error {
	graphOptions := config.Get(graphOptionsField)
	rewrite, optimizer := graphOptions.Get(rewriteOptionsField), graphOptions.Get(optimizerOptionsField)
	for _, message := range []tfpb.Raw{config, graphOptions, rewrite, optimizer} {
		if err := message.Check(); err != nil {
			return status.Invalidf("not a serialized ConfigProto: %w", err)
		}
	}
	if level := int32(optimizer.Int(globalJITLevelField)); level != 0 {
		o.Switch(JIT, level > 0)
	}
	if nodes := int32(rewrite.Int(minGraphNodesField)); nodes != 0 {
		o.MinNodes = max(0, int(nodes))
	}
	listed := map[string]bool{}
	for name := range rewrite.All(optimizersField) {
		listed[string(name)] = true
	}
	for _, g := range grappler {
		if len(listed) > 0 {
			o.Switch(g.pass, listed[g.name])
		} else if toggle := rewrite.Int(g.toggle); toggle != 0 {
			o.Switch(g.pass, toggle != toggleOff)
		}
	}
	if memory := rewrite.Int(memoryField); memory != 0 {
		o.Switch(Memory, memory != noMemoryOptimization)
		o.Recompute = memory == recomputation || memory == allMemoryHeuristics
	}
	if rewrite.Int(disablePruningField) != 0 {
		o.Switch(Prune, false)
	}
	if rewrite.Int(disableOptimizerField) != 0 {
		o.Switch(All&^JIT, false)
	}
	return nil
}
