package plan

import (
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// caller is the op.Caller of a Function and of all that it calls. It compiles each function when it is first called.
type caller struct {
	*callees
	observe Observer
}

type callees struct {
	opts      Options
	bodies    sync.Map // from a key to the *graph.Graph that came linked into a node
	functions sync.Map // from a key to its *Function
}

func newCaller(opts Options) *caller {
	opts.Freeze = false // the function that calls may have written any variable just before
	return &caller{callees: &callees{opts: opts}}
}

func (c *caller) observedBy(observe Observer) *caller {
	if observe == nil {
		return c
	}
	return &caller{c.callees, observe}
}

func calleeKey(f op.Func) string { return string(op.Attrs{"f": f}.AppendKey(nil)) }

// offer makes the bodies of n callable, which no library has if n was traced.
func (c *callees) offer(n *graph.Node) {
	for i, body := range n.Bodies {
		c.bodies.LoadOrStore(calleeKey(n.Callees()[i]), body)
	}
}

func (c *callees) graphOf(key string, name op.Func) (*graph.Graph, error) {
	if body, ok := c.bodies.Load(key); ok {
		return body.(*graph.Graph), nil
	}
	return graph.Find(c.opts.Library, name)
}

// find returns a function. Making one only links it, so goroutines that race to do so lose little.
func (c *callees) find(name op.Func) (*Function, error) {
	key := calleeKey(name)
	if f, ok := c.functions.Load(key); ok {
		return f.(*Function), nil
	}
	g, err := c.graphOf(key, name)
	if err != nil {
		return nil, err
	}
	f, err := newFunction(anyShapes(g), c.opts, &caller{callees: c})
	if err != nil {
		return nil, err
	}
	first, _ := c.functions.LoadOrStore(key, f)
	return first.(*Function), nil
}

// Call implements op.Caller.
func (c *caller) Call(env *op.Env, name op.Func, args, results []dense.Tensor) error {
	f, err := c.find(name)
	if err != nil {
		return err
	}
	return f.Call(env, args, results, nil, c.observe)
}

// anyShapes returns a copy of g without the shapes that its inputs declare, which only tell how it was traced.
func anyShapes(g *graph.Graph) *graph.Graph {
	g = g.Clone()
	for _, in := range g.Inputs {
		in.Node = in.Twin()
		in.Attrs = op.Attrs{"dtype": in.OutTypes[0], "shape": op.Shape{}}
	}
	return g
}
