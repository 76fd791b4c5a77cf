package graph

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// The attributes of a node whose gradient is not its op's.
const (
	// OverrideAttr is TensorFlow's. It names a gradient that the library registers, or an op whose gradient to use.
	OverrideAttr = "_gradient_op_type"
	// CapturesAttr is on an IdentityN of ours, and counts the last inputs, which only its gradient reads.
	CapturesAttr = "_gradient_captures"
	// FlowsAttr lists the inputs of such a node that get a gradient. Its OverrideAttr is then the name of a function,
	// which returns a tensor for every input.
	FlowsAttr = "_gradient_flows"
)

// Gradient is what replaces the gradient of a node.
type Gradient struct {
	Name string
	Like *op.Node // if set, the op whose gradient it is; nothing below is set then

	Body     *Graph // linked; it takes a gradient for each output of the node, and then the captures
	Captures []Capture
	Results  []int // for each input of the node, the output of Body that is its gradient, or -1
}

// Capture is a value of the forward pass that a gradient reads.
type Capture struct {
	Function string // one that the node runs within, or empty for the main graph
	Tensor   string // the value's name there; if empty, it is an input of the node
	Input    int
}

// Port splits the name of the captured tensor.
func (c Capture) Port() (node string, index int) {
	node, rest, _ := strings.Cut(c.Tensor, ":")
	if i, err := strconv.ParseUint(rest[strings.LastIndexByte(rest, ':')+1:], 10, 31); err == nil {
		index = int(i)
	}
	return node, index
}

// Closure is what a gradient function's own graph does not say of it.
type Closure struct {
	Captures []Capture
	Flows    func() []bool // reports which of the node's inputs the function returns a gradient for
	Err      error         // why it cannot be used
}

// GradientLibrary is a Library that also holds custom gradients.
type GradientLibrary interface {
	Library
	// FunctionGradient returns the name of the function that is the gradient of another, or nothing.
	FunctionGradient(function string) string
	// RegisteredGradient returns the function for a value of OverrideAttr, or nothing. The closure may be nil.
	RegisteredGradient(name string) (function string, closure *Closure)
}

// override returns the name of the gradient that replaces n's, or nothing.
func override(n *Node, lib Library) string {
	if n.Form() != Call { // Python puts an OverrideAttr on every call, and ignores it when it loads one
		return n.Str(OverrideAttr)
	}
	if gradients, ok := lib.(GradientLibrary); ok {
		return gradients.FunctionGradient(n.Func("f").Name)
	}
	return ""
}

// Overridden reports whether n, whose functions are in lib, asks for another gradient than its op's.
func Overridden(n *Node, lib Library) bool {
	name := override(n, lib)
	return name != "" && name != n.Op
}

// GradientOf returns the gradient of a node that is Overridden.
func GradientOf(n *Node, lib Library) (*Gradient, error) {
	g := &Gradient{Name: override(n, lib)}
	if err := g.load(n, lib); err != nil {
		return nil, fmt.Errorf("the custom gradient %q of node %q: %w", g.Name, n.Name, err)
	}
	return g, nil
}

func (g *Gradient) load(n *Node, lib Library) error {
	function, closure := registered(g.Name, lib)
	_, ours := n.Attrs[FlowsAttr]
	switch {
	case n.Form() == Call:
		return g.loadOfFunction(n, lib)
	case function != "":
	case ours:
		function = g.Name
	default:
		return g.loadLike(n)
	}
	if err := g.loadBody(function, nil, lib); err != nil {
		return err
	}
	flows := slices.Repeat([]bool{true}, len(n.In))
	if closure != nil && !ours {
		if g.Captures, flows = closure.Captures, closure.Flows(); closure.Err != nil {
			return closure.Err
		}
	} else if count := n.Int(CapturesAttr); count > 0 && count <= len(n.In) {
		g.captureInputs(len(n.In)-count, len(n.In))
	}
	if err := g.match(n, flows); err != nil || !ours {
		return err
	}
	for i := range g.Results {
		if !slices.Contains(n.Ints(FlowsAttr), i) {
			g.Results[i] = -1
		}
	}
	return nil
}

func registered(name string, lib Library) (function string, closure *Closure) {
	if gradients, ok := lib.(GradientLibrary); ok {
		return gradients.RegisteredGradient(name)
	}
	return "", nil
}

func (g *Gradient) loadLike(n *Node) error {
	if def := op.Lookup(g.Name); def == nil || def.Grad == nil {
		return status.Errorf(status.NotFound, "it was not saved with the graph: "+
			"export the model again with tf.saved_model.SaveOptions(experimental_custom_gradients=True)")
	}
	sig, err := op.SignatureOf(g.Name)
	if err == nil {
		attrs := n.Only(xslices.Map(sig.Attrs, func(a op.AttrDef) string { return a.Name })...)
		g.Like, err = op.BindSignature(sig, attrs, n.InTypes)
	}
	if err != nil || !slices.Equal(g.Like.OutTypes, n.OutTypes) {
		return status.Errorf(status.Unimplemented, "that op's gradient does not fit a %s", n.Op)
	}
	return nil
}

// loadOfFunction loads the gradient of a function, which takes that one's arguments first.
func (g *Gradient) loadOfFunction(n *Node, lib Library) error {
	if err := g.loadBody(g.Name, n.Func("f").Attrs, lib); err != nil {
		return err
	}
	args := min(len(n.In), len(g.Body.Inputs))
	g.Body.Inputs = slices.Concat(g.Body.Inputs[args:], g.Body.Inputs[:args])
	g.captureInputs(0, len(n.In))
	return g.match(n, slices.Repeat([]bool{true}, len(n.In)))
}

func (g *Gradient) loadBody(name string, attrs op.Attrs, lib Library) error {
	body, err := Find(lib, op.Func{Name: name, Attrs: attrs})
	if err == nil {
		g.Body, err = Link(body, lib)
	}
	return err
}

func (g *Gradient) captureInputs(start, end int) {
	for i := start; i < end; i++ {
		g.Captures = append(g.Captures, Capture{Input: i})
	}
}

// match gives the outputs of the body to the inputs that gradients flow to, and checks that it fits n.
func (g *Gradient) match(n *Node, flows []bool) error {
	results := 0
	for _, flowing := range flows {
		if g.Results = append(g.Results, -1); flowing {
			g.Results[len(g.Results)-1] = results
			results++
		}
	}
	if len(g.Body.Inputs) != len(n.OutTypes)+len(g.Captures) {
		return status.Errorf(status.Unimplemented, "function %q takes %d tensors, but the file accounts for %d",
			g.Body.Name, len(g.Body.Inputs), len(n.OutTypes)+len(g.Captures))
	}
	if len(flows) != len(n.In) || results != len(g.Body.Outputs) {
		return status.Errorf(status.Unimplemented, "function %q returns %d tensors, which are not one dense gradient each "+
			"for %d of the node's %d inputs", g.Body.Name, len(g.Body.Outputs), results, len(n.In))
	}
	return nil
}
