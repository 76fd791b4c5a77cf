package session

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// throughFunctions differentiates a node that runs functions or has a custom gradient, by a call of a new function. If
// that reads values from inside the node, the node is widened to return them, so that nothing runs twice.
func (b *backward) throughFunctions(n *graph.Node, g *op.Backward) ([]op.Gradient, error) {
	facts, flowing := make([]op.Fact, len(n.In)), make([]bool, len(n.OutTypes))
	for i, e := range n.In {
		facts[i] = factOf(e)
	}
	var args []op.Value
	for i, upstream := range g.Upstreams {
		if flowing[i] = upstream != nil; flowing[i] {
			args = append(args, upstream)
		}
	}
	f := eager.NewFunction(op.Must(b.source.Alone(n)), eager.FunctionOptions{Library: b.source})
	var passes *eager.Passes
	var forward, reverse []*tfpb.FunctionDef
	for passes == nil || slices.ContainsFunc(slices.Concat(forward, reverse), b.isTaken) { // each try has new names
		var err error
		if passes, err = eager.Split(f, facts, g.Wanted, flowing, b.prefix); err != nil {
			return nil, err
		}
		forward, reverse = definitions(passes.Forward), definitions(passes.Backward)
	}
	grads := make([]op.Gradient, len(n.In))
	if !slices.Contains(passes.Connected, true) {
		return grads, nil
	}
	args = append(args, g.Inputs...)
	if len(passes.Forward.Results()) > len(n.OutTypes) {
		b.define(forward)
		for _, e := range b.widen(n, passes.Forward).Outs()[len(n.OutTypes):] {
			args = append(args, e)
		}
	}
	b.define(reverse)
	name, attrs := callOf(passes.Backward)
	results := op.Must(b.Emit(name, attrs, args...))
	for i, connected := range passes.Connected {
		if connected {
			grads[i].Values, results = results[0], results[1:]
		}
	}
	return grads, nil
}

// factOf returns what holds of e whatever is fed. For a variable that includes a stand-in with its declaration, from
// which a gradient of zeros is made.
func factOf(e graph.Edge) op.Fact {
	fact, from := op.Fact{Shape: e.Shape(), Held: e.HeldShape()}, e.Node
	for from.Op == "Identity" && len(from.In) > 0 {
		from = from.In[0].Node
	}
	if from.Op == "VarHandleOp" {
		fact.Value = (&op.Variable{Name: from.Name, DType: from.Type("dtype"), Shape: from.Shape("shape")}).Handle()
	}
	return fact
}

// definitions returns f and the functions that it needs.
func definitions(f *eager.Function) (defs []*tfpb.FunctionDef) {
	for _, encoded := range op.Must(f.Definitions(f.Name())) {
		def := new(tfpb.FunctionDef)
		fail(proto.Unmarshal(encoded, def))
		defs = append(defs, def)
	}
	return defs
}

func (b *backward) isTaken(def *tfpb.FunctionDef) bool {
	return b.source.HasFunction(def.GetSignature().GetName())
}

func (b *backward) define(defs []*tfpb.FunctionDef) { b.functions = append(b.functions, defs...) }

func callOf(f *eager.Function) (name string, attrs op.Attrs) {
	if name = "PartitionedCall"; op.Must(f.Graph()).Effect() != op.NoEffect {
		name = "StatefulPartitionedCall"
	}
	return name, op.Attrs{"f": op.Func{Name: f.Name()}, "Tout": graph.Types(f.Results())}
}

// widen returns the call of forward that will take the place of n, once the new nodes have been added.
func (b *backward) widen(n *graph.Node, forward *eager.Function) *graph.Node {
	name, attrs := callOf(forward)
	call, old := op.Must(graph.NewNode(n.Name, name, attrs, n.In...)), b.source.Node(n.Name)
	for i, e := range forward.Results() {
		call.Facts[i].Shape = e.Shape()
	}
	def := &tfpb.NodeDef{
		Name: n.Name, Op: name, Input: old.Inputs(), Device: old.Device(), Attr: op.Must(wire.AttrsProto(call.Attrs)),
	}
	b.widened[n.Name] = op.Must(proto.MarshalOptions{Deterministic: true}.Marshal(def))
	return call
}
