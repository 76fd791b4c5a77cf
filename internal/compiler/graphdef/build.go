package graphdef

import (
	"cmp"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef/lift"
	"github.com/runnel-ml/runnel/internal/op"
)

func (b *importer) build(sel *selection, outputs, targets []ref) (*graph.Graph, error) {
	order, err := sel.sorted()
	if err != nil {
		return nil, err
	}
	b.made = make(map[string]made, len(order))
	for _, d := range order {
		if err := b.add(d, sel.forward(d)); err != nil {
			return nil, status.At(err, d.Op, d.Name, "")
		}
	}
	for _, d := range order {
		if err := b.closeLoop(d, sel); err != nil {
			return nil, status.At(err, d.Op, d.Name, "")
		}
	}
	if b.g.Outputs, b.g.Targets, err = b.resolve(slices.Concat(outputs, targets)); err != nil {
		return nil, err
	}
	b.read(b.g.Outputs, nil)
	if err := b.g.Err(); err != nil {
		return nil, err
	}
	return lift.ControlFlow(b.g.Graph)
}

// closeLoop gives a Merge the inputs that come after it, in place of those that stood in for them.
func (b *importer) closeLoop(d *NodeDef, sel *selection) error {
	for i, r := range d.inputs {
		if !sel.loopsBack(d, r) {
			continue
		}
		edges, err := b.edges(r)
		merge := b.made[d.Name].node
		if err == nil && (len(edges) != 1 || i >= len(merge.In) || edges[0].DType() != merge.InTypes[i]) {
			err = status.Invalidf("it cannot merge a %s with %v", merge.OutTypes[0], graph.Types(edges))
		}
		if err != nil {
			return err
		}
		merge.In[i] = edges[0]
	}
	return nil
}

func (b *importer) add(d *NodeDef, inputs []ref) error {
	in, control, err := b.resolve(inputs)
	if err != nil {
		return err
	}
	if d.Op == switchN {
		return b.expandSwitchN(d, in, control)
	}
	sig := successor(d.Op)
	if b.passesReference(d, in) {
		if sig, err = op.SignatureOf(d.Op); err != nil {
			return err
		}
	}
	if sig != nil && b.source.functions[d.Op] == nil {
		return b.upgrade(d, sig, in, control)
	}
	b.read(in, control)
	bound := cmp.Or(b.stateful[d], d.bound)
	if types := graph.Types(in); bound == nil || len(b.attrs) > 0 || !slices.Equal(bound.InTypes, types) {
		if bound, err = b.source.bind(d, types, b.attrs); err != nil {
			return err
		}
		if b.stateful != nil && bound.IsEffect() {
			b.stateful[d] = bound
		} else {
			d.bound = bound
		}
	}
	n := b.appendBound(d, bound, in, control)
	if b.source.functions[d.Op] != nil {
		if n.Node, err = callOf(bound); err != nil {
			return err
		}
	} else if n.Op == "Const" {
		n.Facts[0] = op.FactOf(n.Tensor("value"))
	}
	return expand(n)
}

// expand turns n into a call, if it is a composite. One that cannot be expanded stays, and its kernel says why.
func expand(n *graph.Node) (err error) {
	composite := graph.Composite(n.Op)
	if composite == nil {
		return nil
	}
	if body, failure := composite(n.Node); failure == nil {
		attrs := op.Attrs{"f": op.Func{Name: body.Name}, "Tout": n.OutTypes}
		n.Node, err = op.Bind("StatefulPartitionedCall", attrs, n.InTypes)
		n.Bodies = []*graph.Graph{body}
	}
	return err
}
