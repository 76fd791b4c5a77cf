package session

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/bridge"
)

// Def describes a node to add.
type Def struct {
	Name   string       // if empty, the op's name, with a number if that is taken
	Op     string       // or the name of a function of the graph
	Inputs []string     // tensors, with lists flattened
	After  []string     // nodes that must run first
	Attrs  runnel.Attrs // those that follow from the inputs or have a default may be left out
	Device string
}

var validName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9.][A-Za-z0-9_./>-]*$`) })

func checkName(name string) error {
	if !validName().MatchString(name) {
		return status.Invalidf("%q cannot be the name of a node: use letters, digits and any of _ . / -", name)
	}
	return nil
}

// Add adds one node, once it has checked the attributes, and the dtypes and shapes of the inputs.
func (g *Graph) Add(def Def) (*Node, error) {
	g.naming.Lock()
	defer g.naming.Unlock()
	a := g.newAddition()
	def.Name = cmp.Or(def.Name, g.freeName(strings.TrimLeft(def.Op, "_"), map[string]bool{}))
	err := a.addDef(def)
	if err == nil {
		err = a.commit()
	}
	if err != nil {
		return nil, status.At(err, def.Op, def.Name, "")
	}
	return g.Node(def.Name), nil
}

// Const adds a node that holds value, and returns the name of its output. The node's name may be empty, as for Add.
func (g *Graph) Const(name string, value *runnel.Tensor) (string, error) {
	n, err := g.Add(Def{Name: name, Op: "Const", Attrs: runnel.Attrs{"dtype": value.DType(), "value": value}})
	if err != nil {
		return "", err
	}
	return n.Output(0), nil
}

// addition holds nodes that are to join a graph together, or not at all.
type addition struct {
	*Graph
	nodes     []*graph.Node
	functions []*tfpb.FunctionDef
	taken     map[string]bool
}

func (g *Graph) newAddition() *addition { return &addition{Graph: g, taken: map[string]bool{}} }

func (a *addition) addDef(def Def) error {
	in, err := a.edges(def.Inputs)
	if err != nil {
		return err
	}
	attrs, err := internalAttrs(def.Attrs)
	if err != nil {
		return err
	}
	n, err := a.add(def.Name, def.Op, attrs, in)
	if err != nil {
		return err
	}
	for _, name := range def.After {
		n.Control = append(n.Control, &graph.Node{Name: name})
	}
	n.Device = def.Device
	return checkName(def.Name)
}

func (g *Graph) edges(tensors []string) (edges []graph.Edge, err error) {
	edges = make([]graph.Edge, len(tensors))
	for i, name := range tensors {
		if edges[i], err = g.source.DescribeTensor(name); err != nil {
			return nil, err
		}
	}
	return edges, nil
}

func (a *addition) add(name, opName string, attrs op.Attrs, in []graph.Edge) (*graph.Node, error) {
	sig, err := a.source.Signature(opName)
	if err != nil {
		return nil, err
	}
	bound, err := op.BindSignature(sig, attrs, graph.Types(in))
	if err != nil {
		return nil, err
	}
	n := graph.NodeOf(name, bound, in...)
	if n.Op == "Const" && n.Tensor("value").DType() != n.Type("dtype") {
		return nil, status.Invalidf("the value is %s, but dtype is %s", n.Tensor("value").Type(), n.Type("dtype"))
	}
	a.nodes = append(a.nodes, n)
	return n, n.Infer()
}

func (a *addition) commit() error {
	def := &tfpb.GraphDef{
		Library: &tfpb.FunctionDefLibrary{Function: a.functions}, Versions: &tfpb.VersionDef{Producer: graphdef.Producer},
	}
	for _, n := range a.nodes {
		attrs, err := wire.AttrsProto(n.Attrs)
		if err != nil {
			return err
		}
		d := &tfpb.NodeDef{Name: n.Name, Op: n.Op, Device: n.Device, Attr: attrs}
		for _, e := range n.In {
			d.Input = append(d.Input, strings.TrimSuffix(e.String(), ":0"))
		}
		for _, before := range n.Control {
			d.Input = append(d.Input, "^"+before.Name)
		}
		def.Node = append(def.Node, d)
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(def)
	if err == nil {
		_, err = a.source.Extend(encoded)
	}
	return err
}

// internalAttrs returns the attributes as a file would give them, and fails for any that a file cannot hold.
func internalAttrs(attrs runnel.Attrs) (op.Attrs, error) {
	values, err := bridge.InternalAttrs(attrs)
	if err != nil {
		return nil, err
	}
	protos := make(map[string]*tfpb.AttrValue, len(values))
	for name, value := range values {
		if protos[name], err = wire.AttrProto(op.Narrow(value)); err != nil {
			return nil, fmt.Errorf("attribute %s: %w", name, err)
		}
	}
	return wire.Attrs(protos, nil)
}
