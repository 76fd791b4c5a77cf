package plan

import (
	"context"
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
	opts     Options
	compiled sync.Map // from a name with its attributes to a *once[*Function]
}

func newCaller(opts Options) *caller {
	opts.Freeze = false // the function that calls may have written any variable just before
	return &caller{callees: &callees{opts: opts}}
}

// Call implements op.Caller.
func (c *caller) Call(env *op.Env, name op.Func, args, results []dense.Tensor) error {
	key := string(op.Attrs{"f": name}.AppendKey(nil))
	compiled, ok := c.compiled.Load(key)
	if !ok {
		compiled, _ = c.compiled.LoadOrStore(key, newOnce[*Function]())
	}
	f, err := compiled.(*once[*Function]).get(env.Context, func(context.Context) (*Function, error) {
		g, err := graph.Find(c.opts.Library, name)
		if err != nil {
			return nil, err
		}
		return newFunction(anyShapes(g), c.opts, &caller{callees: c.callees})
	})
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
