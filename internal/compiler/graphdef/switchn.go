package graphdef

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
)

// switchN is the private op with which TensorFlow lowers a Case, as it does when it freezes a function.
const switchN = "_SwitchN"

// maxCases bounds the nodes that one _SwitchN may ask for.
const maxCases = 1 << 12

// expandSwitchN appends a chain of Switches in place of d. Its last output takes every index that no other does.
func (b *importer) expandSwitchN(d *NodeDef, in []graph.Edge, control []*graph.Node) error {
	attrs, err := b.source.decodeAttrs(d.raw, fieldnum.NodeDef_Attr, b.attrs)
	if err != nil {
		return err
	}
	cases := attrs.Int("num_outs")
	if len(in) != 2 || in[1].DType() != dense.Int32 || cases < 1 || cases > maxCases {
		return status.Invalidf("it must take data and an int32, and give 1 to %d outputs, not take %v and give %d",
			maxCases, graph.Types(in), cases)
	}
	b.read(in, control)
	var outputs []graph.Edge
	b.g.Label, b.g.Device = d.Name, ""
	first := b.g.Node("IdentityN", nil, in...)
	first.Control = control
	rest := first.Out(0)
	for i := range cases - 1 {
		number := b.g.Int32(i)
		number.Node.Control = []*graph.Node{first} // which puts it in the same loop
		chosen := b.g.Node("Switch", nil, rest, b.g.Op("Equal", first.Out(1), number))
		outputs, rest = append(outputs, chosen.Out(1)), chosen.Out(0)
	}
	for i, e := range append(outputs, rest) {
		if p := (port{d.Name, i}); b.fed[p].Node == nil {
			b.fed[p] = e
		}
	}
	b.made[d.Name] = made{first, first.Node}
	return b.g.Err()
}
