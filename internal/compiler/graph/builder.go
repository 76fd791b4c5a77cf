package graph

import (
	"cmp"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// Builder appends nodes to a graph in program order. It binds and infers each, and makes a target of each that must run.
//
// Its first error sticks. From then on it adds nothing and returns stand-ins of unknown shape, so a caller may emit a
// whole layer and check once, with [Builder.Err] or [Builder.Finish].
type Builder struct {
	*Graph
	Label  string // names the new nodes; if it is empty, their ops do
	Device string // is requested by the new nodes

	// MaxFolded, if positive, makes constants of the results that follow from constants and have no more elements.
	MaxFolded int

	err error
}

// NewBuilder returns a builder of an empty graph.
func NewBuilder(name string) *Builder { return &Builder{Graph: &Graph{Name: name}} }

// Err returns the first error.
func (b *Builder) Err() error { return b.err }

// Fail records err, which may be nil, unless there was an error before.
func (b *Builder) Fail(err error) { b.err = cmp.Or(b.err, err) }

// Finish gives the graph its outputs, prunes it and returns it.
func (b *Builder) Finish(outputs ...Edge) (*Graph, error) {
	if b.err != nil {
		return nil, b.err
	}
	b.Outputs = outputs
	b.Prune()
	return b.Graph, nil
}

// Add appends a node as it is.
func (b *Builder) Add(n *Node) *Node {
	if b.err != nil {
		return n
	}
	if b.Nodes = append(b.Nodes, n); n.MustRun() {
		b.Targets = append(b.Targets, n)
	}
	return n
}

// AddOrFold is Add for an inferred node that may be folded instead. It returns the outputs.
func (b *Builder) AddOrFold(n *Node) []Edge {
	if b.MaxFolded > 0 {
		if values := n.FoldSmall(b.MaxFolded); values != nil {
			return xslices.Map(values, b.Const)
		}
	}
	return b.Add(n).Outs()
}

// Node appends an op, and never folds it.
func (b *Builder) Node(opName string, attrs op.Attrs, in ...Edge) *Node {
	return b.Add(b.newNode(opName, attrs, in))
}

// OpWith emits an op and returns its first output.
func (b *Builder) OpWith(opName string, attrs op.Attrs, in ...Edge) Edge {
	n := b.newNode(opName, attrs, in)
	if len(n.OutTypes) == 0 {
		b.Fail(status.Invalidf("%s has no output", opName))
		n = standIn()
	}
	return b.AddOrFold(n)[0]
}

// Op is OpWith for an op whose attributes all have defaults or follow from its inputs.
func (b *Builder) Op(opName string, in ...Edge) Edge { return b.OpWith(opName, nil, in...) }

// Control appends a call, a branch or a loop that runs the given bodies, which are in the order of its Callees and have
// names of their own.
func (b *Builder) Control(opName string, bodies []*Graph, in ...Edge) *Node {
	attrs, err := ControlAttrs(opName, bodies)
	b.Fail(err)
	n := b.newNode(opName, attrs, in)
	for i := 0; i < len(bodies) && b.err == nil; i++ {
		b.Fail(checkCall(n, i, bodies[i]))
	}
	n.Bodies = bodies
	return b.Add(n)
}

// ControlAttrs returns the attributes with which a call, a branch or a loop names its bodies and their results.
func ControlAttrs(opName string, bodies []*Graph) (op.Attrs, error) {
	sig, err := op.SignatureOf(opName)
	if err != nil || len(bodies) == 0 {
		return nil, err // binding says what is missing
	}
	attrs, callees := op.Attrs{}, xslices.Map(bodies, func(g *Graph) op.Func { return op.Func{Name: g.Name} })
	for _, def := range sig.Attrs {
		switch {
		case def.Name == "Tout":
			attrs[def.Name] = Types(bodies[0].Outputs)
		case def.Kind == "list(func)":
			attrs[def.Name], callees = callees, nil
		case def.Kind == "func" && len(callees) > 0:
			attrs[def.Name], callees = callees[0], callees[1:]
		}
	}
	if len(callees) > 0 {
		return nil, status.Invalidf("%s cannot run %d functions", opName, len(bodies))
	}
	return attrs, nil
}

// newNode returns an inferred node that is in no graph yet, or a stand-in if the builder has failed.
func (b *Builder) newNode(opName string, attrs op.Attrs, in []Edge) *Node {
	if b.err != nil {
		return standIn()
	}
	n, err := NewNode(cmp.Or(b.Label, opName), opName, attrs, in...)
	if err == nil {
		n.Device, err = b.Device, n.Infer()
	}
	if b.err = err; err != nil {
		return standIn()
	}
	return n
}

func standIn() *Node { return new(Graph).AddInput("failed", dense.Float32, op.Shape{}).Node }

// Const appends a constant. It retains t for good.
func (b *Builder) Const(t dense.Tensor) Edge {
	n := NewConst(cmp.Or(b.Label, "Const"), t)
	n.Device = b.Device
	return b.Add(n).Out(0)
}

// Number appends a scalar of a numeric dtype.
func (b *Builder) Number(v float64, dtype dense.DType) Edge {
	switch {
	case !dtype.Valid() || dtype.IsBoxed():
		b.Fail(status.Invalidf("a number cannot be a %s", dtype))
		return standIn().Out(0)
	case dtype.IsInteger():
		return b.Const(dense.Scalar(dense.Truncate[int64](v)).As(dtype))
	}
	return b.Const(dense.Scalar(v).As(dtype))
}

// Int32 appends a scalar.
func (b *Builder) Int32(v int) Edge { return b.Const(dense.Scalar(int32(v))) }

// Int64s appends a vector, such as a shape or a list of axes.
func (b *Builder) Int64s(v ...int) Edge { return b.Const(dense.OfInts(dense.Int64, v)) }

// Reshape emits x in the given shape.
func (b *Builder) Reshape(x Edge, dims ...int) Edge { return b.Op("Reshape", x, b.Int64s(dims...)) }
