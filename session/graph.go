package session

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/model/saved"
)

// Graph is a set of named nodes, and the functions that they call. Nodes can be added but not removed, and only
// [Graph.Gradients] changes any.
type Graph graphdef.Source

func (g *Graph) source() *graphdef.Source { return (*graphdef.Source)(g) }

// NewGraph returns an empty graph.
func NewGraph() *Graph { return (*Graph)(graphdef.Empty()) }

// Load reads a graph from a binary or text GraphDef, or from the .meta file of a checkpoint.
func Load(fsys fs.FS, name string) (*Graph, error) {
	if err := sniff.Name(fsys, name); err != nil {
		return nil, err
	}
	data, err := fs.ReadFile(fsys, name)
	if err != nil {
		return nil, err
	}
	if len(data) == 0 {
		return nil, status.Errorf(status.DataLoss, "%s is empty: copy or export it again", name)
	}
	def, err := saved.GraphDef(name, data)
	if err != nil {
		return nil, err
	}
	g := NewGraph()
	if _, err := g.source().Extend(def); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return g, nil
}

// GraphDef returns the graph as a binary GraphDef.
func (g *Graph) GraphDef() []byte { return g.source().GraphDef() }

// Node returns the node of the given name, or the one that makes the named tensor. If there is none it returns nil.
func (g *Graph) Node(name string) *Node {
	if d := g.source().Node(name); d != nil {
		return &Node{g, d}
	}
	return nil
}

// Nodes returns every node, in the order in which they were added.
func (g *Graph) Nodes() []*Node { return g.wrap(g.source().Nodes()) }

func (g *Graph) wrap(defs []*graphdef.NodeDef) []*Node {
	return xslices.Map(defs, func(d *graphdef.NodeDef) *Node { return &Node{g, d} })
}

// Spec returns the dtype of a tensor, and as much of its shape as follows from the graph.
func (g *Graph) Spec(tensor string) (runnel.Spec, error) {
	e, err := g.source().DescribeTensor(tensor)
	if err != nil {
		return runnel.Spec{}, err
	}
	return specOf(e), nil
}

func specOf(e graph.Edge) runnel.Spec {
	spec := runnel.Spec{DType: runnel.DType(e.DType())}
	if shape := e.Shape(); shape.Ranked {
		spec.Shape = append(runnel.Shape{}, shape.Dims...)
	}
	return spec
}

// Placeholders returns those that the given tensors and nodes depend on, with or without a default value,
// once some other tensors are fed.
func (g *Graph) Placeholders(needed []string, fed ...string) ([]*Node, error) {
	nodes, err := g.source().Needed(graphdef.Cut{Feeds: fed, Targets: needed})
	if err != nil {
		return nil, err
	}
	return g.wrap(slices.DeleteFunc(nodes, func(d *graphdef.NodeDef) bool {
		return !strings.HasPrefix(d.Op, "Placeholder")
	})), nil
}

// Node is one op of a graph, as its file or [Graph.Add] gave it.
type Node struct {
	graph *Graph
	def   *graphdef.NodeDef
}

// Name returns the node's name, which is unique in its graph.
func (n *Node) Name() string { return n.def.Name }

// Op returns the name of the node's op, or of the function that it calls.
func (n *Node) Op() string { return n.def.Op }

// Device returns the device that the node asks for. A session ignores one that its runtime does not have.
func (n *Node) Device() string { return n.def.Device() }

// Output returns the name of the node's output i.
func (n *Node) Output(i int) string { return n.def.Name + ":" + strconv.Itoa(i) }

// Inputs returns the names of the tensors that the node takes, each with its index.
func (n *Node) Inputs() (tensors []string) {
	for _, in := range n.def.Inputs() {
		if !strings.HasPrefix(in, "^") {
			tensors = append(tensors, withIndex(in))
		}
	}
	return tensors
}

func withIndex(tensor string) string {
	if strings.Contains(tensor, ":") {
		return tensor
	}
	return tensor + ":0"
}

// After returns the names of the node's control inputs, which must run before it.
func (n *Node) After() (nodes []string) {
	for _, in := range n.def.Inputs() {
		if name, ok := strings.CutPrefix(in, "^"); ok {
			nodes = append(nodes, name)
		}
	}
	return nodes
}

// Outputs describes each output as [Graph.Spec] does. It fails if the op is unknown or the node is malformed.
func (n *Node) Outputs() ([]runnel.Spec, error) {
	described, err := n.graph.source().Describe(n.def)
	if err != nil {
		return nil, err
	}
	return xslices.Map(described.Outs(), specOf), nil
}

// Attrs returns the node's attributes, with the defaults of those that its file leaves out.
func (n *Node) Attrs() (runnel.Attrs, error) {
	values := n.graph.source().Attrs(n.def)
	if described, err := n.graph.source().Describe(n.def); err == nil {
		values = described.Attrs
	} else if values == nil {
		return nil, err
	}
	return attrTypes{}.Public(values), nil
}

// NodeDef returns the node as a binary NodeDef.
func (n *Node) NodeDef() []byte { return slices.Clone(n.def.Encoded()) }

// String prints the node as: sum = AddV2(x:0, y:0).
func (n *Node) String() string {
	return fmt.Sprintf("%s = %s(%s)", n.def.Name, n.def.Op, strings.Join(n.def.Inputs(), ", "))
}
