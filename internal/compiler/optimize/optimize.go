// Package optimize rewrites graphs so that they run faster and compute the same.
//
// It puts in order the rules of the packages simplify, loops, fuse and schedule, which package rewrite applies, and
// groups them into the passes that users can switch. Those follow TensorFlow's Grappler.
package optimize

import (
	"fmt"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/fuse"
	"github.com/runnel-ml/runnel/internal/op"
)

// Declared returns the shape that an input of a graph is declared to have.
func Declared(input *graph.Node) op.Shape { return input.Shape("shape") }

// General returns a copy of a linked graph, optimized for any arguments that its inputs allow.
func General(g *graph.Graph, settings Settings) (*graph.Graph, error) {
	return optimize(g, settings, func(o *optimizer) (err error) {
		for _, custom := range settings.Custom {
			if o.Graph, err = custom(o.Graph); err != nil {
				return err
			}
		}
		for _, in := range o.Graph.Inputs {
			in.Facts[0] = op.Fact{Shape: Declared(in)}
		}
		o.general()
		if o.on(Remap) && o.on(Fold) {
			o.Apply(fuse.Flushing())
			o.Apply(fuse.Packing(&o.Engine))
		}
		return nil
	})
}

// Specialize returns a copy of a graph from General that is ready to compile, for arguments of which facts are known.
// Facts may be nil.
func Specialize(g *graph.Graph, facts []op.Fact, settings Settings) (*graph.Graph, error) {
	if facts != nil && len(facts) != len(g.Inputs) {
		return nil, status.Invalidf("function %q takes %d inputs, not %d", g.Name, len(g.Inputs), len(facts))
	}
	return optimize(g, settings, func(o *optimizer) error {
		o.Specialising = true
		for i, fact := range facts {
			o.Graph.Inputs[i].Facts[0] = fact
		}
		o.Apply(o.Simplification)
		o.backward()
		o.fuse()
		o.lower()
		fuse.PassHandles(o.Graph)
		return nil
	})
}

// optimize runs stages on a copy of g. Rules unwind to here, as kernels do to their caller, when folding is cancelled or
// runs out of memory.
func optimize(g *graph.Graph, settings Settings, run func(*optimizer) error) (optimized *graph.Graph, err error) {
	if settings.Off() {
		return g, nil
	}
	defer func() {
		if err != nil {
			optimized, err = nil, fmt.Errorf("optimizing %q: %w", g.Name, err)
		}
	}()
	defer status.Catch(&err)
	nodes := 0
	g.Walk(func(g *graph.Graph) { nodes += len(g.Nodes) })
	if nodes < settings.MinNodes {
		settings.Disable = All
	}
	o := newOptimizer(g.Clone(), settings)
	if err := run(o); err != nil {
		return nil, err
	}
	return o.Graph, o.Graph.Check()
}
