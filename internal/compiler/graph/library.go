package graph

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// Library finds the functions that nodes name.
type Library interface {
	// Function returns the function's graph, or a NOT_FOUND error.
	Function(f op.Func) (*Graph, error)
}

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

// bodyAttr holds the graph of a function that is in no library.
const bodyAttr = "_body"

var embeddedSoFar atomic.Uint64

// Embed gives g a unique name, and returns an attribute that carries it, so that it need be in no library.
func Embed(g *Graph) op.Func {
	g.Name = fmt.Sprintf("f_%s_%d", Identifier(g.Name), embeddedSoFar.Add(1))
	return op.Func{Name: g.Name, Attrs: op.Attrs{bodyAttr: embedded{g}}}
}

// embedded prints as a name, where a Graph would list its nodes.
type embedded struct{ graph *Graph }

func (e embedded) String() string { return e.graph.Name }

// Identifier returns name with "_" for each character that is not an ASCII letter or digit.
func Identifier(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, name)
}

// Find returns the graph of a function, embedded or of the library, which may be nil.
func Find(lib Library, f op.Func) (*Graph, error) {
	if body, ok := f.Attrs[bodyAttr].(embedded); ok {
		return body.graph, nil
	}
	if lib == nil {
		lib = Bodies(nil)
	}
	return lib.Function(f)
}
