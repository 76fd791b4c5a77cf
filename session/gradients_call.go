package session

import (
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/autodiff"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// throughFunctions differentiates a node that runs functions or has a custom gradient, by a call of a new function. If
// that reads values from inside the node, the node is widened to return them, so that nothing runs twice.
func throughFunctions(b *emitter, n *graph.Node, g *op.Backward) ([]op.Gradient, error) {
	facts, flowing := xslices.Map(n.In, factOf), make([]bool, len(n.OutTypes))
	var args []op.Value
	for i, upstream := range g.Upstreams {
		if flowing[i] = upstream != nil; flowing[i] {
			args = append(args, upstream)
		}
	}
	source := b.graph.source()
	alone, err := source.Alone(n)
	if err != nil {
		return nil, err
	}
	f := eager.NewFunction(alone, eager.FunctionOptions{Library: source})
	taken := func(p autodiff.Pass) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(p.Functions)), source.HasFunction)
	}
	var passes *autodiff.Passes
	for passes == nil || taken(passes.Forward) || taken(passes.Backward) { // each try has new names
		if passes, err = autodiff.Split(f, facts, g.Wanted, flowing, g.Pass); err != nil {
			return nil, err
		}
	}
	grads := make([]op.Gradient, len(n.In))
	if !slices.Contains(passes.Connected, true) {
		return grads, nil
	}
	args = append(args, g.Inputs...)
	if len(passes.Forward.Outputs) > len(n.OutTypes) {
		name, attrs := b.define(passes.Forward)
		call, err := graph.NewNode(n.Name, name, attrs, n.In...)
		if err != nil {
			return nil, err
		}
		call.Device, b.added.Widened = n.Device, append(b.added.Widened, call)
		for i, e := range passes.Forward.Outputs {
			if call.Facts[i].Shape = e.Shape(); i >= len(n.OutTypes) {
				args = append(args, call.Out(i))
			}
		}
	}
	name, attrs := b.define(passes.Backward)
	results, err := b.Emit(name, attrs, args...)
	if err != nil {
		return nil, err
	}
	for i, connected := range passes.Connected {
		if connected {
			grads[i].Values, results = results[0], results[1:]
		}
	}
	return grads, nil
}

// define adds the functions of a pass, and returns the op that calls it.
func (e *emitter) define(p autodiff.Pass) (name string, attrs op.Attrs) {
	maps.Copy(e.added.Functions, p.Functions)
	if name = "PartitionedCall"; p.Effect() != op.NoEffect {
		name = "StatefulPartitionedCall"
	}
	return name, op.Attrs{"f": op.Func{Name: p.Name}, "Tout": graph.Types(p.Outputs)}
}

// factOf returns what holds of e whatever is fed. For a variable that includes a stand-in with its declaration, from
// which a gradient of zeros is made.
func factOf(e graph.Edge) op.Fact {
	fact, from := op.Fact{Shape: e.Shape(), Held: e.HeldShape()}, e.SkipIdentities().Node
	if from.Op == "VarHandleOp" {
		fact.Value = (&op.Variable{Name: from.Name, DType: from.Type("dtype"), Shape: from.Shape("shape")}).Handle()
	}
	return fact
}
