package session

import (
	"context"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/eager"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/tfpb"
)

// throughFunctions differentiates a node that runs functions, by a call of a new one that does both passes.
func (b *backward) throughFunctions(n *graph.Node, g *op.Backward) ([]op.Gradient, error) {
	c := graph.Cut{Name: "forward"}
	var args []op.Value
	var feeds, xs []graph.Edge
	for _, e := range n.In {
		if !slices.Contains(feeds, e) {
			feeds, c.Feeds, args = append(feeds, e), append(c.Feeds, e.String()), append(args, e)
		}
	}
	var ys []int
	for i, upstream := range g.Upstreams {
		if upstream != nil {
			ys, c.Fetches, args = append(ys, len(ys)), append(c.Fetches, n.Out(i).String()), append(args, upstream)
		}
	}
	forward := op.Must(b.source.Import(c))
	forward.Outputs[0].Node.Control = nil // those have run in the graph itself
	forward.Prune()
	for i, in := range forward.Inputs {
		in.Facts[0].Held = feeds[i].HeldShape()
	}
	f := eager.NewFunction(forward, eager.FunctionOptions{Library: b.source})
	linked := op.Must(f.Graph())
	for i, e := range feeds {
		if b.wanted[e] {
			xs = append(xs, linked.Inputs[i].Out(0))
		}
	}
	both, err := (*eager.Scope)(runnel.New().Scope(context.Background())).Differentiate(f, ys, xs, true)
	if err != nil {
		return nil, err
	}
	results := b.call(both, args)[len(ys):]
	grads := make([]op.Gradient, len(n.In))
	for _, e := range feeds {
		if b.wanted[e] {
			grads[slices.Index(n.In, e)].Values, results = results[0], results[1:]
		}
	}
	return grads, nil
}

// call adds f to the graph's functions, and a node that calls it.
func (b *backward) call(f *eager.Function, args []op.Value) []op.Value {
	name := f.Name()
	for i := 1; b.source.HasFunction(name); i++ {
		name = f.Name() + "_" + strconv.Itoa(i)
	}
	for _, encoded := range op.Must(f.Definitions(name)) {
		def := new(tfpb.FunctionDef)
		fail(proto.Unmarshal(encoded, def))
		if !b.source.HasFunction(def.GetSignature().GetName()) {
			b.functions = append(b.functions, def)
		}
	}
	attrs := op.Attrs{"f": op.Func{Name: name}, "Tout": graph.Types(f.Results())}
	return op.Must(b.Emit("StatefulPartitionedCall", attrs, args...))
}
