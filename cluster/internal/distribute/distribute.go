// Package distribute has the passes over graphs that only matter with several devices.
package distribute

import "github.com/runnel-ml/runnel/internal/compiler/graph"

// finish returns the graph that a pass has put together again, once it has checked the order of its nodes.
func finish(b *graph.Builder) (*graph.Graph, error) {
	g, err := b.Finish(b.Outputs...)
	if err != nil {
		return nil, err
	}
	return g, g.Check()
}
