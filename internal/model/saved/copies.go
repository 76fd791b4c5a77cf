package saved

import (
	"fmt"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
)

// saverKeys returns the checkpoint key from which the saver restores each variable, for those that it restores whole.
// Keras 3 saves every weight twice. Python reads the one that keys gives, and Sessions and TensorFlow Serving this one.
func (m *MetaGraph) saverKeys(state *State) (map[*Variable]string, error) {
	cut := m.Restore()
	if len(cut.Targets) == 0 {
		return nil, nil
	}
	g, err := m.Source.Import(cut)
	if err == nil {
		g, err = graph.LinkToRead(g, m.Source)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cut.Name, err)
	}
	byNode := map[string]string{}
	findRestores(g, nil, byNode)
	keys := map[*Variable]string{}
	for _, v := range state.Variables {
		if key := byNode[v.node.Name]; key != "" {
			keys[v] = key
		}
	}
	return keys, nil
}

// findRestores notes, by the name of its node, each variable that g assigns a restored tensor to. Args are the edges
// that g's inputs stand for.
func findRestores(g *graph.Graph, args []graph.Edge, keys map[string]string) {
	outer := map[*graph.Node]graph.Edge{}
	for i, arg := range args {
		outer[g.Inputs[i]] = arg
	}
	origin := func(e graph.Edge) graph.Edge {
		e = e.SkipIdentities()
		if arg, ok := outer[e.Node]; ok {
			return arg
		}
		return e
	}
	for _, n := range g.Nodes {
		if n.Form() == graph.Call && len(n.Bodies) > 0 {
			findRestores(n.Bodies[0], xslices.Map(n.In, origin), keys)
		} else if n.Op == "AssignVariableOp" {
			if value := origin(n.In[1]); value.Node.Op == "RestoreV2" {
				key, slice := stringAt(origin(value.Node.In[1]), value.Index), stringAt(origin(value.Node.In[2]), value.Index)
				if slice == "" {
					keys[origin(n.In[0]).Node.Name] = key
				}
			}
		}
	}
}

// stringAt returns an element of a constant of strings, or else "".
func stringAt(e graph.Edge, i int) string {
	if t := e.Node.Tensor("value"); e.Node.Op == "Const" && t.DType() == dense.String && i < t.Len() {
		return dense.Data[string](t)[i]
	}
	return ""
}
