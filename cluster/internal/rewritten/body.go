package rewritten

import (
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

type edge = graph.Edge

// A body is the function that a fused node stands for, while it is built. Its methods fail through [op.Must].
type body struct {
	*op.Node
	graph *graph.Graph
	rest  []edge // the inputs that are still to be used
}

// define defines an op as the function that build makes.
func define(name string, sig op.Signature, build func(*body) []edge) {
	expand := func(n *op.Node) (g *graph.Graph, err error) {
		defer status.Catch(&err)
		b := &body{Node: n, graph: &graph.Graph{Name: name}}
		for _, dtype := range n.InTypes {
			b.rest = append(b.rest, b.graph.AddInput("input", dtype, op.Shape{}))
		}
		b.graph.Outputs = build(b)
		if len(b.rest) > 0 {
			return nil, status.Invalidf("it takes %d inputs, not %d", len(n.InTypes)-len(b.rest), len(n.InTypes))
		}
		if got := graph.Types(b.graph.Outputs); !slices.Equal(got, n.OutTypes) {
			return nil, status.Invalidf("its ops give %v, not %v", got, n.OutTypes)
		}
		return b.graph, nil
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
		return op.Must(edge{}, status.Invalidf("it takes more than %d inputs", len(b.InTypes)))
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

func (b *body) node(name string, attrs op.Attrs, in ...edge) *graph.Node {
	return op.Must(b.graph.Add(name, name, attrs, in...))
}

func (b *body) op(name string, in ...edge) edge { return b.node(name, nil, in...).Out(0) }

// inheriting adds a node with those attributes of the fused one that its op has and that are set, and then with others.
func (b *body) inheriting(name string, others op.Attrs, in ...edge) *graph.Node {
	attrs := op.Attrs{}
	for _, def := range op.Must(op.SignatureOf(name)).Attrs {
		value, has := b.Attrs[def.Name]
		if list, isList := value.([]int); has && value != "" && (!isList || len(list) > 0) {
			attrs[def.Name] = value
		}
	}
	maps.Copy(attrs, others)
	return b.node(name, attrs, in...)
}

// number returns a scalar of the node's dtype.
func (b *body) number(x float64) edge {
	return b.graph.AddConst("number", dense.Scalar(x).As(b.Type("T")))
}

func (b *body) ints(values ...int) edge {
	return b.graph.AddConst("ints", dense.OfInts(dense.Int64, values))
}

func (b *body) reshape(x edge, shape ...int) edge { return b.op("Reshape", x, b.ints(shape...)) }
