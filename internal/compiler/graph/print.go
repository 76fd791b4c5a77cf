package graph

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/printable"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// String lists the graph one node a line, with bodies indented under their nodes and constants written in place.
func (g *Graph) String() string {
	var b strings.Builder
	g.print(&b, "")
	return b.String()
}

func (g *Graph) print(b *strings.Builder, indent string) {
	ids := g.number()
	operands := func(edges []Edge) string {
		return strings.Join(xslices.Map(edges, func(e Edge) string { return operand(e, ids) }), ", ")
	}
	for _, n := range g.Nodes {
		if n.Op == "Const" {
			continue
		}
		fmt.Fprintf(b, "%s%%%d = %s(%s)%s -> %s  # %s\n",
			indent, ids[n], printable.Name(n.Op), operands(n.In), printable.Name(n.settings()), Describe(n.Outs()),
			printable.Name(n.Name))
		for _, body := range n.Bodies {
			body.print(b, indent+"    ")
		}
	}
	fmt.Fprintf(b, "%sreturn %s\n", indent, operands(g.Outputs))
}

// number counts the nodes other than constants.
func (g *Graph) number() map[*Node]int {
	ids := map[*Node]int{}
	for _, n := range g.Nodes {
		if n.Op != "Const" {
			ids[n] = len(ids)
		}
	}
	return ids
}

func operand(e Edge, ids map[*Node]int) string {
	switch t := e.Node.Tensor("value"); {
	case e.Node.Op == "Const" && t.Len() <= 8 && t.Rank() <= 1:
		return t.String()
	case e.Node.Op == "Const":
		return t.Type()
	case e.Index > 0:
		return fmt.Sprintf("%%%d:%d", ids[e.Node], e.Index)
	}
	return fmt.Sprintf("%%%d", ids[e.Node])
}

// settings lists the attributes that neither have their default nor follow from the inputs and outputs, and are not
// tensors.
func (n *Node) settings() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(n.Attrs)) {
		def, value := n.Sig.Attr(name), n.Attrs[name]
		switch value.(type) {
		case dense.DType, []dense.DType, dense.Tensor:
			continue
		}
		if def != nil && name != "N" && n.Form() == Plain && !reflect.DeepEqual(def.Default, value) {
			parts = append(parts, name+"="+op.FormatAttr(value))
		}
	}
	if parts == nil {
		return ""
	}
	return " {" + strings.Join(parts, " ") + "}"
}

// Dot returns the graph in Graphviz's language, without its constants. Bodies are boxes beside their nodes.
func (g *Graph) Dot() string {
	var b strings.Builder
	b.WriteString("digraph {\nnode [shape=box]\n")
	g.dot(&b, "n")
	return b.String() + "}\n"
}

func (g *Graph) dot(b *strings.Builder, prefix string) {
	ids := g.number()
	for _, n := range g.Nodes {
		if n.Op == "Const" {
			continue
		}
		id := fmt.Sprint(prefix, "_", ids[n])
		fmt.Fprintf(b, "%s [label=%q tooltip=%q]\n", id, n.Op+n.settings()+"\n"+Describe(n.Outs()), n.Name)
		for _, e := range n.In {
			if from, ok := ids[e.Node]; ok {
				fmt.Fprintf(b, "%s_%d -> %s\n", prefix, from, id)
			}
		}
		for i, body := range n.Bodies {
			fmt.Fprintf(b, "subgraph cluster_%s_%d {\nlabel=%q\n", id, i, body.Name)
			body.dot(b, fmt.Sprint(id, "_", i))
			fmt.Fprintf(b, "}\n%s -> %[1]s_%d_0 [style=dashed]\n", id, i)
		}
	}
}
