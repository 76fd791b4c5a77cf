package remapped

import (
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

type edge = graph.Edge

// A body is the function that a fused node stands for, while it is built.
type body struct {
	*graph.Builder
	op.Attrs        // of the fused node
	rest     []edge // the inputs that are still to be used
}

// define defines an op as the function that build makes.
func define(name string, sig op.Signature, build func(*body) []edge) {
	expand := func(n *op.Node) (*graph.Graph, error) {
		b := &body{Builder: graph.NewBuilder(name), Attrs: n.Attrs}
		for _, dtype := range n.InTypes {
			b.rest = append(b.rest, b.AddInput("input", dtype, op.Shape{}))
		}
		g, err := b.Finish(build(b)...)
		if err != nil {
			return nil, err
		}
		if len(b.rest) > 0 {
			return nil, status.Invalidf("it takes %d inputs, not %d", len(n.InTypes)-len(b.rest), len(n.InTypes))
		}
		if got := graph.Types(g.Outputs); !slices.Equal(got, n.OutTypes) {
			return nil, status.Invalidf("its ops give %v, not %v", got, n.OutTypes)
		}
		return g, nil
	}
	graph.DefineComposite(name, expand)
	op.Define(name, op.Def{
		Signature: &sig, Shape: func(*op.Infer) error { return nil },
		Kernel: func(n *op.Node) (op.Kernel, error) { // of a node that was not imported as its function
			if _, err := expand(n); err != nil {
				return nil, err
			}
			return nil, status.Errorf(status.Unimplemented, "it runs only as part of a function")
		},
	})
}

// next returns the next input.
func (b *body) next() edge {
	if len(b.rest) == 0 {
		b.Fail(status.Invalidf("it takes more than %d inputs", len(b.Inputs)))
		return b.Inputs[0].Out(0)
	}
	x := b.rest[0]
	b.rest = b.rest[1:]
	return x
}

// last returns the last input, which the signature puts after a list.
func (b *body) last() edge {
	end := len(b.rest) - 1
	x := b.rest[end]
	b.rest = b.rest[:end]
	return x
}

// inheriting adds a node with those attributes of the fused one that its op has and that are set, and then with others.
func (b *body) inheriting(name string, others op.Attrs, in ...edge) *graph.Node {
	attrs := op.Attrs{}
	sig, err := op.SignatureOf(name)
	if err != nil {
		return b.Node(name, nil) // which reports it
	}
	for _, def := range sig.Attrs {
		value, has := b.Attrs[def.Name]
		if list, isList := value.([]int); has && value != "" && (!isList || len(list) > 0) {
			attrs[def.Name] = value
		}
	}
	maps.Copy(attrs, others)
	return b.Node(name, attrs, in...)
}

// number returns a scalar of the node's dtype.
func (b *body) number(x float64) edge { return b.Number(x, b.Type("T")) }
