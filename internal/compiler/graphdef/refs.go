package graphdef

import (
	"cmp"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/op"
)

// TensorFlow 1's references become resource handles here. A reference is read when the op that needs its value runs.
// The ops that only pass a tensor on share its memory with the variable, which is updated in place, so they pass on the
// handle too: "weights/read" shows an assignment that runs after it but before its user.

// renamed gives the successors of the ops whose names do not tell them. The others gain "Resource" or "V2".
var renamed = map[string]string{
	"Variable": "VarHandleOp", "VariableV2": "VarHandleOp", "TemporaryVariable": "VarHandleOp",
	"Assign": "AssignVariableOp", "AssignAdd": "AssignAddVariableOp", "AssignSub": "AssignSubVariableOp",
	"IsVariableInitialized": "VarIsInitializedOp", "DestroyTemporaryVariable": "ReadVariableOp",
	"RefIdentity": "Identity", "DebugGradientRefIdentity": "Identity", "RefSwitch": "Switch", "RefMerge": "Merge",
	"RefEnter": "Enter", "RefExit": "Exit", "RefNextIteration": "NextIteration",
}

func isRef(a op.Arg) bool { return a.Ref }

// successor returns the op that takes the place of one with references, or else nil.
func successor(name string) *op.Signature {
	if op.Lookup(name) != nil {
		return nil
	}
	old, err := op.SignatureOf(name)
	if err != nil || !slices.ContainsFunc(old.Inputs, isRef) && !slices.ContainsFunc(old.Outputs, isRef) {
		return nil
	}
	for _, candidate := range []string{renamed[name], "Resource" + name, name + "V2"} {
		sig, err := op.SignatureOf(candidate)
		if err == nil && len(sig.Inputs) == len(old.Inputs) && (renamed[name] != "" || op.Lookup(candidate) != nil) {
			return sig
		}
	}
	return nil
}

// HeldShape returns the shape that every value of a variable of the main graph has.
func (s *Source) HeldShape(d *NodeDef) op.Shape {
	attrs := s.Attrs(d)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heldShape(d, attrs)
}

func (s *Source) heldShape(d *NodeDef, attrs op.Attrs) op.Shape {
	shape := attrs.Shape("shape")
	if d.Op == "Variable" && shape.Rank() == 0 || d.Op == "TemporaryVariable" || s.isResizable(d) {
		return op.Shape{} // Variable is older than unknown ranks, and writes one as a scalar
	}
	return shape
}

// isResizable reports whether any Assign in the main graph may change the shape of a variable.
func (s *Source) isResizable(variable *NodeDef) bool {
	if s.resizable == nil && variable.Op != "VarHandleOp" {
		s.resizable = map[*NodeDef]bool{}
		for _, d := range s.nodes {
			if d.Op != "Assign" {
				continue
			}
			if attrs, _ := s.decodeAttrs(d.raw, fieldnum.NodeDef_Attr, nil); attrs["validate_shape"] != false {
				continue
			}
			for ; d != nil && !s.resizable[d]; d = s.nodes[parseRef(append(d.Inputs(), "")[0]).node] {
				s.resizable[d] = true // and so on, up to the variable
			}
		}
	}
	return s.resizable[variable]
}

// passesReference reports whether a node gives out the very reference that is its first input.
func (b *importer) passesReference(d *NodeDef, in []graph.Edge) bool {
	if len(in) == 0 {
		return false
	}
	r, ok := b.refs[in[0]]
	switch {
	case !ok:
		return false
	case d.Op == "Identity" || d.Op == "Switch":
		return !r.resizable
	case d.Op == "Enter":
		attrs, _ := b.source.decodeAttrs(d.raw, fieldnum.NodeDef_Attr, b.attrs) // binding reports the error
		return !r.resizable && attrs.Bool("is_constant")
	}
	return false
}

// read replaces each reference to a variable among edges by the value that it has now.
func (b *importer) read(edges []graph.Edge, control []*graph.Node) {
	for i, e := range edges {
		if r := b.refs[e]; r.dtype.Valid() {
			b.g.Label, b.g.Device = e.Node.Name, e.Node.Device
			edges[i] = b.g.OpWith("ReadVariableOp", op.Attrs{"dtype": r.dtype}, e)
			edges[i].Node.Control = slices.Clone(control)
		}
	}
}

// upgrade appends the op sig in place of d.
func (b *importer) upgrade(d *NodeDef, sig *op.Signature, in []graph.Edge, control []*graph.Node) error {
	old, err := b.source.signature(d.Op)
	if err != nil {
		return err
	}
	attrs, err := b.source.nodeAttrs(d, old, b.attrs)
	if err != nil {
		return err
	}
	passes := sig.Attr("T") != nil && sig.Inputs[0].TypeAttr == "T" // as Switch does; Merge has one list
	for i := range in {
		_, given := b.refs[in[i]]
		switch wanted := len(old.Inputs) > 0 && old.Inputs[min(i, len(old.Inputs)-1)].Ref; {
		case wanted && !given && !passes:
			return status.Invalidf("input %s must be a variable or table that is not fed", in[i])
		case !wanted && (i > 0 || !passes):
			b.read(in[i:i+1], control)
		}
	}
	bound, err := op.BindSignature(sig, b.successorAttrs(d, sig, attrs, passes), graph.Types(in))
	if err != nil {
		return err
	}
	n := b.appendBound(d, bound, in, control)
	switch {
	case len(in) == 0:
		b.refs[n.Out(0)] = reference{attrs.Type("dtype"), b.source.isResizable(d) && d.Op != "TemporaryVariable"}
		return nil
	case len(n.OutTypes) == 0 && len(old.Outputs) > 0: // an update gives out the reference, once it is done
		if bound, err = op.Bind("Identity", nil, n.InTypes[:1]); err != nil {
			return err
		}
		n = b.appendBound(d, bound, in[:1], []*graph.Node{n})
	case !passes:
		return nil
	}
	for _, e := range n.Outs() {
		if r, ok := b.refs[in[0]]; ok && e.DType() == dense.Resource {
			b.refs[e] = r
		}
	}
	return nil
}

// successorAttrs translates d's attributes. Those of an op that passes its input on follow from that input.
func (b *importer) successorAttrs(d *NodeDef, sig *op.Signature, old op.Attrs, passes bool) op.Attrs {
	attrs := op.Attrs{}
	for name, value := range old {
		if name == "T" && sig.Attr("T") == nil {
			name = "dtype"
		}
		if sig.Attr(name) != nil && (name != "T" || !passes) {
			attrs[name] = value
		}
	}
	switch d.Op {
	case "Variable", "VariableV2":
		attrs["shape"], attrs["shared_name"] = b.source.heldShape(d, old), cmp.Or(old.Str("shared_name"), d.Name)
	case "TemporaryVariable":
		attrs["shape"], attrs["debug_name"] = b.source.heldShape(d, old), d.Name
	case "Assign":
		attrs["validate_shape"] = old["validate_shape"] != false
	}
	return attrs
}
