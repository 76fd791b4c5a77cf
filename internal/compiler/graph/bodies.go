package graph

import (
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// Bodies is a library of the graphs that are linked into others, by the names that their nodes use.
type Bodies map[string]*Graph

// BodiesOf collects the bodies of a linked graph.
func BodiesOf(g *Graph) Bodies {
	bodies := Bodies{}
	g.Walk(func(g *Graph) {
		for _, n := range g.Nodes {
			for i, body := range n.Bodies {
				bodies[n.Callees()[i].Name] = body
			}
		}
	})
	return bodies
}

// Function implements Library.
func (b Bodies) Function(f op.Func) (*Graph, error) {
	if b[f.Name] == nil {
		return nil, status.Errorf(status.NotFound, "there is no function named %q", f.Name)
	}
	return b[f.Name], nil
}
