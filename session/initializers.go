package session

import (
	"fmt"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
)

// Initializers returns the names of the nodes that give the graph's variables and tables their first values, such as
// "init" and "init_all_tables". A GraphDef does not mark them, so they are recognised as TensorFlow 1 builds them.
func (g *Graph) Initializers() (names []string) {
	nodes, grouped := g.source().Nodes(), map[*graphdef.NodeDef]bool{}
	for _, d := range nodes {
		members := xslices.Map(d.Inputs(), g.source().Node)
		if d.Op != "NoOp" || len(members) == 0 ||
			slices.ContainsFunc(members, func(m *graphdef.NodeDef) bool { return !fillsTable(m) && !setsVariable(m) }) {
			continue
		}
		names = append(names, d.Name)
		for _, m := range members {
			grouped[m] = true
		}
	}
	for _, d := range nodes {
		if fillsTable(d) && !grouped[d] {
			names = append(names, d.Name)
		}
	}
	return names
}

// fillsTable reports whether d initializes a table. A saver imports tables too, from what it restores.
func fillsTable(d *graphdef.NodeDef) bool {
	return d != nil && (strings.HasPrefix(d.Op, "InitializeTable") || strings.HasPrefix(d.Op, "LookupTableImport") &&
		!slices.ContainsFunc(d.Inputs(), func(in string) bool { return strings.Contains(in, "Restore") }))
}

// setsVariable reports whether d is the assignment that is made along with a variable.
func setsVariable(d *graphdef.NodeDef) bool {
	return d != nil && (d.Op == "Assign" || d.Op == "AssignVariableOp") && len(d.Inputs()) > 0 &&
		d.Name == d.Inputs()[0]+"/Assign"
}

// suggestInitializers adds the graph's initializers to an error that comes of not having run them.
func (g *Graph) suggestInitializers(err error) error {
	const most = 4
	if names := g.Initializers(); len(names) > 0 && strings.Contains(err.Error(), "initialized") {
		return fmt.Errorf("%w; this graph's initializers are the targets %q", err, names[:min(len(names), most)])
	}
	return err
}
