package graphdef

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
)

// nodeSet holds the nodes of the main graph or of one function, by name.
type nodeSet map[string]*NodeDef

func indexNodes(message tfpb.Raw, field int) (nodeSet, error) {
	if err := message.Check(); err != nil {
		return nil, malformed("a graph", err)
	}
	nodes := nodeSet{}
	for raw := range message.All(field) {
		d := &NodeDef{
			Name: string(raw.Get(fieldnum.NodeDef_Name)), Op: string(raw.Get(fieldnum.NodeDef_Op)),
			raw: raw, position: len(nodes),
		}
		switch {
		case d.Name == "" || d.Op == "":
			return nil, status.Invalidf("node %d of a graph has no name or no op", len(nodes))
		case nodes[d.Name] != nil:
			return nil, status.Invalidf("a graph has two nodes named %q", d.Name)
		case !limit.GraphNodes.Allows(len(nodes) + 1):
			return nil, limit.GraphNodes.Exceeded("the number of nodes in a graph")
		}
		nodes[d.Name] = d
	}
	return nodes, nil
}

func byPosition(a, b *NodeDef) int { return cmp.Compare(a.position, b.position) }

func (nodes nodeSet) inOrder() []*NodeDef { return slices.SortedFunc(maps.Values(nodes), byPosition) }

// selection is the part of a nodeSet that some roots depend on.
type selection struct {
	all   nodeSet
	given func(ref) bool // reports the inputs that come from outside: feeds or arguments
	defs  []*NodeDef     // in the file's order
}

func (nodes nodeSet) reach(roots []ref, given func(ref) bool) (*selection, error) {
	sel, seen := &selection{all: nodes, given: given}, make([]bool, len(nodes))
	add := func(user *NodeDef, refs []ref) error {
		for _, r := range refs {
			switch d := nodes[r.node]; {
			case given(r):
			case d == nil && user == nil:
				return status.Errorf(status.NotFound, "there is no node named %q", r.node)
			case d == nil:
				return status.Invalidf("node %q uses %q, but there is no node of that name", user.Name, r.node)
			case !seen[d.position]:
				seen[d.position], sel.defs = true, append(sel.defs, d)
			}
		}
		return nil
	}
	err := add(nil, roots)
	for i := 0; i < len(sel.defs) && err == nil; i++ {
		d := sel.defs[i]
		if err := d.parse(); err != nil {
			return nil, err
		}
		err = add(d, d.inputs)
	}
	slices.SortFunc(sel.defs, byPosition)
	return sel, err
}

// loopsBack reports whether an input of d comes from the previous iteration of a loop.
func (sel *selection) loopsBack(d *NodeDef, r ref) bool {
	return (d.Op == "Merge" || d.Op == "RefMerge") && !r.control && !sel.given(r) &&
		strings.TrimPrefix(sel.all[r.node].Op, "Ref") == "NextIteration"
}

// forward returns d's inputs, with each that loops back replaced by one that does not, if it has one.
func (sel *selection) forward(d *NodeDef) []ref {
	first := slices.IndexFunc(d.inputs, func(r ref) bool { return !sel.loopsBack(d, r) })
	if first < 0 || !slices.ContainsFunc(d.inputs, func(r ref) bool { return sel.loopsBack(d, r) }) {
		return d.inputs
	}
	return xslices.Map(d.inputs, func(r ref) ref {
		if sel.loopsBack(d, r) {
			return d.inputs[first]
		}
		return r
	})
}

func (sel *selection) usesLater(d *NodeDef) bool {
	return slices.ContainsFunc(d.inputs, func(r ref) bool {
		return !sel.given(r) && sel.all[r.node].position >= d.position
	})
}

// sorted returns the nodes with each after its forward inputs, and otherwise in the file's order.
func (sel *selection) sorted() ([]*NodeDef, error) {
	if !slices.ContainsFunc(sel.defs, sel.usesLater) { // most files are in order already
		return sel.defs, nil
	}
	order, cycle := graph.Postorder(sel.defs, func(d *NodeDef) (inputs []*NodeDef) {
		for _, r := range sel.forward(d) {
			if !sel.given(r) {
				inputs = append(inputs, sel.all[r.node])
			}
		}
		return inputs
	})
	if cycle != nil {
		return nil, status.Invalidf("node %q (%s) depends on itself", cycle.Name, cycle.Op)
	}
	return order, nil
}
