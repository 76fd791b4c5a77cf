package session

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/attrconv"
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
	defer g.source().Reserve()()
	def.Name = cmp.Or(def.Name, g.freeName(strings.TrimLeft(def.Op, "_"), map[string]bool{}))
	n, err := g.newNode(def)
	if err == nil {
		err = g.source().Add(graphdef.Addition{Nodes: []*graph.Node{n}})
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

// newNode binds and infers a node, whose op may be a function of the graph.
func (g *Graph) newNode(def Def) (*graph.Node, error) {
	in, err := g.edges(def.Inputs)
	if err != nil {
		return nil, err
	}
	attrs, err := internalAttrs(def.Attrs)
	if err != nil {
		return nil, err
	}
	sig, err := g.source().Signature(def.Op)
	if err != nil {
		return nil, err
	}
	bound, err := op.BindSignature(sig, attrs, graph.Types(in))
	if err != nil {
		return nil, err
	}
	n := graph.NodeOf(def.Name, bound, in...)
	if n.Op == "Const" && n.Tensor("value").DType() != n.Type("dtype") {
		return nil, status.Invalidf("the value is %s, but dtype is %s", n.Tensor("value").Type(), n.Type("dtype"))
	}
	n.Device, n.Control = def.Device, xslices.Map(def.After, func(name string) *graph.Node { return &graph.Node{Name: name} })
	return n, cmp.Or(n.Infer(), checkName(def.Name))
}

func (g *Graph) edges(tensors []string) ([]graph.Edge, error) {
	return xslices.TryMap(tensors, g.source().DescribeTensor)
}

type attrTypes = attrconv.Types[runnel.DType, runnel.Shape, runnel.Tensor, runnel.Function, runnel.FunctionName]

// internalAttrs returns the attributes as a file would give them, and fails for any that a file cannot hold.
func internalAttrs(attrs runnel.Attrs) (op.Attrs, error) {
	values, err := attrTypes{}.Internal(context.Background(), attrs)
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
