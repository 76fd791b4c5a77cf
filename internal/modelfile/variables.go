package modelfile

import (
	"cmp"
	"slices"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/tfpb"
)

// Variable is a variable of the main graph.
type Variable struct {
	Node                  *graph.NodeDef
	Name                  string // as Python knew it; Keras repeats some
	Container, SharedName string
	DType                 dense.DType
	Shape                 op.Shape
	Trainable             bool

	object int // its number in the object graph; zero, the root's, if it is not there
}

// State is what some cuts of a meta graph keep between calls.
type State struct {
	Variables []*Variable // sorted by name, and then by shared name
	Tables    bool        // there are mutable tables too
}

// State returns the variables and tables that the cuts use.
func (m *MetaGraph) State(cuts ...graph.Cut) (*State, error) {
	state, byNode := new(State), map[*graph.NodeDef]*Variable{}
	var calls []*graph.NodeDef
	for _, c := range cuts {
		nodes, err := m.Source.Needed(c)
		if err != nil {
			return nil, err
		}
		for _, d := range nodes {
			switch d.Op {
			case "VarHandleOp", "VariableV2", "Variable":
				if byNode[d] == nil {
					byNode[d] = m.variable(d)
					state.Variables = append(state.Variables, byNode[d])
				}
			case "MutableHashTable", "MutableHashTableV2", "MutableHashTableOfTensors", "MutableHashTableOfTensorsV2",
				"MutableDenseHashTable", "MutableDenseHashTableV2":
				state.Tables = true
			case "StatefulPartitionedCall":
				calls = append(calls, d)
			}
		}
	}
	for _, encoded := range m.Def.GetCollectionDef()["trainable_variables"].GetBytesList().GetValue() {
		var def tfpb.VariableDef
		if tfpb.Unmarshal(encoded, &def) == nil && byNode[m.Source.Node(def.GetVariableName())] != nil {
			byNode[m.Source.Node(def.GetVariableName())].Trainable = true
		}
	}
	m.findObjects(calls, byNode)
	slices.SortStableFunc(state.Variables, func(a, b *Variable) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.SharedName, b.SharedName))
	})
	return state, nil
}

func (m *MetaGraph) variable(d *graph.NodeDef) *Variable {
	attrs := m.Source.Attrs(d)
	return &Variable{
		Node: d, Name: d.Name, Container: attrs.Str("container"), SharedName: cmp.Or(attrs.Str("shared_name"), d.Name),
		DType: attrs.Type("dtype"), Shape: m.Source.HeldShape(d),
	}
}

// Field numbers in SavedObjectGraph.
const (
	objectsField, concreteFunctionsField = 1, 2
	variableField, trainableField        = 7, 3 // of SavedObject, and of the SavedVariable in it
	variableNameField                    = 6
	mapKeyField, mapValueField           = 1, 2
	inputSpecField, outputSpecField      = 3, 4 // of SavedConcreteFunction
)

// findObjects tells which saved object each variable is. A call passes its function's captured objects last, and the
// object graph lists them. The names of variables cannot tell, since Keras repeats them.
func (m *MetaGraph) findObjects(calls []*graph.NodeDef, byNode map[*graph.NodeDef]*Variable) {
	saved := m.Encoded.Get(objectGraphField)
	objects, functions := slices.Collect(saved.All(objectsField)), map[string]tfpb.Raw{}
	for entry := range saved.All(concreteFunctionsField) {
		functions[string(entry.Get(mapKeyField))] = entry.Get(mapValueField)
	}
	verdict := listedAsTrainable(objects)
	for _, call := range calls {
		var f tfpb.SavedConcreteFunction
		encoded := functions[m.Source.Attrs(call).Func("f").Name]
		if tfpb.Unmarshal(encoded.Without(inputSpecField, outputSpecField), &f) != nil {
			continue
		}
		inputs := slices.DeleteFunc(call.Inputs(), func(in string) bool { return in == "" || in[0] == '^' })
		first := len(inputs) - len(f.GetBoundInputs())
		for i, id := range f.GetBoundInputs() {
			if first < 0 || id <= 0 || int(id) >= len(objects) {
				continue
			}
			if v, def := byNode[m.Source.Node(inputs[first+i])], objects[id].Get(variableField); v != nil && def != nil {
				trainable, listed := verdict(int(id))
				v.object, v.Trainable = int(id), trainable || !listed && def.Int(trainableField) != 0
				v.Name = cmp.Or(string(def.Get(variableNameField)), v.Name)
			}
		}
	}
}

// Keys returns the checkpoint key of each variable that the model's object graph and the checkpoint's have in common.
// It also reports whether that is all the state there is to restore, so that the saver need not run.
func (m *MetaGraph) Keys(state *State, checkpointObjects tfpb.Raw) (keys map[*Variable]string, complete bool) {
	saved := slices.Collect(m.Encoded.Get(objectGraphField).All(objectsField))
	stored := slices.Collect(checkpointObjects.All(objectsField))
	match := matchObjects(saved, stored)
	keys, complete = map[*Variable]string{}, !state.Tables && len(match) > 0
	for _, v := range state.Variables {
		if id, ok := match[v.object]; ok && v.object != 0 {
			if key := valueKey(stored[id]); key != "" {
				keys[v] = key
			}
		}
		holdsAssetPath := v.object == 0 && v.DType == dense.String // and is set by the init op
		complete = complete && (keys[v] != "" || holdsAssetPath)
	}
	return keys, complete
}
