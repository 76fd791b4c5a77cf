package saved

import (
	"cmp"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/op"
)

// Variable is a variable of the main graph.
type Variable struct {
	model.Variable
	node                  *graphdef.NodeDef
	container, sharedName string

	object int // its number in the object graph; zero, the root's, if it is not there
}

// State is what some cuts of a meta graph keep between calls.
type State struct {
	Variables []*Variable // sorted by name, and then by shared name
	Tables    bool        // there are mutable tables too
}

// State returns the variables and tables that the cuts use, and the variables that custom gradients do. It creates the
// variables in shared, without values.
func (m *MetaGraph) State(shared *op.Resources, cuts ...graphdef.Cut) (*State, error) {
	state, byNode := new(State), map[*graphdef.NodeDef]*Variable{}
	add := func(d *graphdef.NodeDef) {
		if byNode[d] == nil {
			byNode[d] = m.variable(d)
			state.Variables = append(state.Variables, byNode[d])
		}
	}
	var calls []*graphdef.NodeDef
	for _, c := range cuts {
		nodes, err := m.Source.Needed(c)
		if err != nil {
			return nil, err
		}
		for _, d := range nodes {
			switch d.Op {
			case "VarHandleOp", "VariableV2", "Variable":
				add(d)
			case "MutableHashTable", "MutableHashTableV2", "MutableHashTableOfTensors", "MutableHashTableOfTensorsV2",
				"MutableDenseHashTable", "MutableDenseHashTableV2":
				state.Tables = true
			case "StatefulPartitionedCall":
				calls = append(calls, d)
			}
		}
	}
	for d := range m.gradientVariables {
		add(d)
	}
	for _, encoded := range m.Def.GetCollectionDef()["trainable_variables"].GetBytesList().GetValue() {
		var def tfpb.VariableDef
		if tfpb.Unmarshal(encoded, &def) == nil && byNode[m.Source.Node(def.GetVariableName())] != nil {
			byNode[m.Source.Node(def.GetVariableName())].Trainable = true
		}
	}
	m.findObjects(calls, byNode)
	slices.SortStableFunc(state.Variables, func(a, b *Variable) int {
		return cmp.Or(cmp.Compare(a.Resource.Name, b.Resource.Name), cmp.Compare(a.sharedName, b.sharedName))
	})
	for _, v := range state.Variables {
		var err error
		v.Resource, err = op.Shared(shared, v.container, v.sharedName, func() *op.Variable { return v.Resource })
		if err != nil {
			return nil, err
		}
	}
	return state, nil
}

func (m *MetaGraph) variable(d *graphdef.NodeDef) *Variable {
	attrs := m.Source.Attrs(d)
	v := &Variable{node: d, container: attrs.Str("container"), sharedName: cmp.Or(attrs.Str("shared_name"), d.Name)}
	v.Resource = &op.Variable{Name: d.Name, DType: attrs.Type("dtype"), Shape: m.Source.HeldShape(d)}
	return v
}

// objectGraph is a SavedObjectGraph, indexed.
type objectGraph struct {
	objects   []tfpb.Raw
	functions map[string]tfpb.Raw
}

func (m *MetaGraph) objectGraph() objectGraph {
	saved := m.Encoded.Get(fieldnum.MetaGraphDef_ObjectGraphDef)
	g := objectGraph{slices.Collect(saved.All(fieldnum.SavedObjectGraph_Nodes)), map[string]tfpb.Raw{}}
	for entry := range saved.All(fieldnum.SavedObjectGraph_ConcreteFunctions) {
		g.functions[string(entry.Get(fieldnum.MapEntry_Key))] = entry.Get(fieldnum.MapEntry_Value)
	}
	return g
}

// object returns nil for the root, and for a number that is out of range.
func (g objectGraph) object(id int) tfpb.Raw {
	if id <= 0 || id >= len(g.objects) {
		return nil
	}
	return g.objects[id]
}

// boundInputs returns the objects that a function takes after its own arguments.
func (g objectGraph) boundInputs(function string) []int {
	var f tfpb.SavedConcreteFunction
	encoded := g.functions[function].Without(fieldnum.SavedConcreteFunction_CanonicalizedInputSignature,
		fieldnum.SavedConcreteFunction_OutputSignature)
	if tfpb.Unmarshal(encoded, &f) != nil {
		return nil
	}
	return xslices.Map(f.GetBoundInputs(), func(id int32) int { return int(id) })
}

// eachBound tells which saved object each tensor is that the calls among nodes pass last, as their functions' captures.
// The names of variables cannot tell, since Keras repeats them.
func (m *MetaGraph) eachBound(saved objectGraph, nodes []*graphdef.NodeDef, visit func(id int, tensor string)) {
	for _, call := range nodes {
		if call.Op != "StatefulPartitionedCall" {
			continue
		}
		bound := saved.boundInputs(m.Source.Attrs(call).Func("f").Name)
		inputs := slices.DeleteFunc(call.Inputs(), func(in string) bool { return in == "" || in[0] == '^' })
		if first := len(inputs) - len(bound); first >= 0 {
			for i, id := range bound {
				visit(id, inputs[first+i])
			}
		}
	}
}

// findObjects tells which saved object each variable is.
func (m *MetaGraph) findObjects(calls []*graphdef.NodeDef, byNode map[*graphdef.NodeDef]*Variable) {
	saved := m.objectGraph()
	verdict := listedAsTrainable(saved.objects)
	identify := func(id int, tensor string) {
		v, def := byNode[m.Source.Node(tensor)], saved.object(id).Get(fieldnum.SavedObject_Variable)
		if v != nil && def != nil {
			trainable, listed := verdict(id)
			v.object, v.Trainable = id, trainable || !listed && def.Int(fieldnum.SavedVariable_Trainable) != 0
			v.Resource.Name = cmp.Or(string(def.Get(fieldnum.SavedVariable_Name)), v.Resource.Name) // Keras repeats some
		}
	}
	m.eachBound(saved, calls, identify)
	for d, id := range m.gradientVariables {
		identify(id, d.Name)
	}
}

// keys returns the checkpoint key of each variable that the model's object graph and the checkpoint's have in common.
// It also reports whether that is all the state there is to restore, so that the saver need not run.
func (m *MetaGraph) keys(state *State, checkpointObjects tfpb.Raw) (keys map[*Variable]string, complete bool) {
	saved := slices.Collect(m.Encoded.Get(fieldnum.MetaGraphDef_ObjectGraphDef).All(fieldnum.SavedObjectGraph_Nodes))
	stored := slices.Collect(checkpointObjects.All(fieldnum.TrackableObjectGraph_Nodes))
	match := matchObjects(saved, stored)
	keys, complete = map[*Variable]string{}, !state.Tables && len(match) > 0
	for _, v := range state.Variables {
		if id, ok := match[v.object]; ok && v.object != 0 {
			if key := valueKey(stored[id]); key != "" {
				keys[v] = key
			}
		}
		holdsAssetPath := v.object == 0 && v.Resource.DType == dense.String // and is set by the init op
		complete = complete && (keys[v] != "" || holdsAssetPath)
	}
	return keys, complete
}
