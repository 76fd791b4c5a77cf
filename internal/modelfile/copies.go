package modelfile

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/tfpb"
)

// Spares returns, for each variable, the checkpoint keys of the saved variables that have its name and that no function
// uses. Keras 3 saves every weight twice, and the second is what Python shows as the model's variable. Names need not
// be unique, so only the stored values can confirm that a spare is a copy.
func (m *MetaGraph) Spares(state *State, checkpointObjects tfpb.Raw) map[*Variable][]string {
	graph := m.Encoded.Get(objectGraphField)
	used := map[int]bool{}
	for entry := range graph.All(concreteFunctionsField) {
		var f tfpb.SavedConcreteFunction
		if tfpb.Unmarshal(entry.Get(mapValueField).Without(inputSpecField, outputSpecField), &f) != nil {
			return nil
		}
		for _, id := range f.GetBoundInputs() {
			used[int(id)] = true
		}
	}
	saved, stored := slices.Collect(graph.All(objectsField)), slices.Collect(checkpointObjects.All(objectsField))
	name := func(id int) string { return string(saved[id].Get(variableField).Get(variableNameField)) }
	byName := map[string][]string{}
	for id, storedID := range matchObjects(saved, stored) {
		if key := valueKey(stored[storedID]); key != "" && !used[id] && name(id) != "" {
			byName[name(id)] = append(byName[name(id)], key)
		}
	}
	spares := map[*Variable][]string{}
	for _, v := range state.Variables {
		if v.object != 0 {
			spares[v] = byName[name(v.object)]
		}
	}
	return spares
}

// valueKey returns the checkpoint key of a stored object, if it is a variable.
func valueKey(object tfpb.Raw) string {
	for attribute := range object.All(attributesField) {
		if string(attribute.Get(attributeNameField)) == "VARIABLE_VALUE" {
			return string(attribute.Get(checkpointKeyField))
		}
	}
	return ""
}
