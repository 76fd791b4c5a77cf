package plan

import (
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/op"
)

// version is a function's programs for one state of its frozen variables.
type version struct {
	general  *graph.Graph
	frozen   Frozen
	programs *programCache
}

// leaveOpen forgets the shapes of the arguments that do not choose the program.
func (v *version) leaveOpen(facts []op.Fact) {
	for i, open := range v.programs.open {
		if open && i < len(facts) {
			facts[i].Shape = optimize.Declared(v.general.Inputs[i])
		}
	}
}
