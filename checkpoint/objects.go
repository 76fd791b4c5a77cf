package checkpoint

import (
	"path"
	"strings"

	"github.com/runnel-ml/runnel/internal/format/tfpb"
)

// A key of tf.train.Checkpoint is PATH/.ATTRIBUTES/NAME. An optimizer's slot has the path
// VARIABLE/.OPTIMIZER_SLOT/OPTIMIZER/NAME.
const attributeMark, slotMark = "/.ATTRIBUTES/", "/.OPTIMIZER_SLOT/"

var unescape = strings.NewReplacer("..", ".", ".S", "/").Replace

// objectGraph returns the objects that Python's keys spell out, or nil unless all the keys are such. Without them
// tf.train.Checkpoint.restore would match nothing, and say nothing.
func objectGraph(keys []string) *tfpb.TrackableObjectGraph {
	if len(keys) == 0 {
		return nil
	}
	t := objectTree{nodes: []*object{{}}, ids: map[string]int32{"": 0}}
	for _, key := range keys {
		where, name, ok := strings.Cut(key, attributeMark)
		if !ok {
			return nil
		}
		id := t.find(where)
		t.nodes[id].Attributes = append(t.nodes[id].Attributes,
			&tfpb.TrackableObjectGraph_TrackableObject_SerializedTensor{Name: unescape(name), CheckpointKey: key})
	}
	return &tfpb.TrackableObjectGraph{Nodes: t.nodes}
}

type object = tfpb.TrackableObjectGraph_TrackableObject

type objectTree struct {
	nodes []*object
	ids   map[string]int32 // by path
}

// find returns the number of the object at a path, after adding it and those that lead to it.
func (t *objectTree) find(where string) int32 {
	if id, ok := t.ids[where]; ok {
		return id
	}
	id := int32(len(t.nodes))
	t.ids[where], t.nodes = id, append(t.nodes, new(object))
	variable, rest, isSlot := strings.Cut(where, slotMark)
	if !isSlot {
		rest = where
	}
	parent, name := path.Split(rest)
	ownerID := t.find(strings.TrimSuffix(parent, "/"))
	if owner := t.nodes[ownerID]; isSlot {
		owner.SlotVariables = append(owner.SlotVariables, &tfpb.TrackableObjectGraph_TrackableObject_SlotVariableReference{
			OriginalVariableNodeId: t.find(variable), SlotName: unescape(name), SlotVariableNodeId: id,
		})
	} else {
		owner.Children = append(owner.Children,
			&tfpb.TrackableObjectGraph_TrackableObject_ObjectReference{NodeId: id, LocalName: unescape(name)})
	}
	return id
}
