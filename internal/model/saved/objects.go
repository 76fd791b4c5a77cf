package saved

import (
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
)

// matchObjects pairs the objects of a model with those of a checkpoint, as Python does: by following the same names
// from both roots. The numbers need not agree, since the checkpoint may have been written later.
func matchObjects(saved, stored []tfpb.Raw) map[int]int {
	match := make(map[int]int, len(stored))
	var order []int
	pair := func(a, b int) {
		if _, done := match[a]; !done && 0 <= a && a < len(saved) && 0 <= b && b < len(stored) {
			match[a], order = b, append(order, a)
		}
	}
	pair(0, 0)
	children := map[string]int{}
	for i := 0; i < len(order); i++ {
		clear(children)
		for child := range stored[match[order[i]]].All(fieldnum.TrackableObject_Children) {
			children[string(child.Get(fieldnum.ObjectReference_LocalName))] = child.Int(fieldnum.ObjectReference_NodeId)
		}
		for child := range saved[order[i]].All(fieldnum.SavedObject_Children) {
			if b, ok := children[string(child.Get(fieldnum.ObjectReference_LocalName))]; ok {
				pair(child.Int(fieldnum.ObjectReference_NodeId), b)
			}
		}
	}
	for _, a := range order {
		slots := map[slotKey]int{}
		for slot := range stored[match[a]].All(fieldnum.TrackableObject_SlotVariables) {
			key, object := readSlot(slot)
			slots[key] = object
		}
		for slot := range saved[a].All(fieldnum.SavedObject_SlotVariables) {
			key, object := readSlot(slot)
			owner, known := match[key.owner]
			if b, ok := slots[slotKey{owner, key.name}]; ok && known {
				pair(object, b)
			}
		}
	}
	return match
}

// slotKey is how an optimizer refers to one of its slots: by the variable that it is for, and a name.
type slotKey struct {
	owner int
	name  string
}

func readSlot(slot tfpb.Raw) (key slotKey, object int) {
	key.owner = slot.Int(fieldnum.SlotVariableReference_OriginalVariableNodeId)
	key.name = string(slot.Get(fieldnum.SlotVariableReference_SlotName))
	return key, slot.Int(fieldnum.SlotVariableReference_SlotVariableNodeId)
}

// valueKey returns the checkpoint key of a stored object, if it is a variable.
func valueKey(object tfpb.Raw) string {
	for attribute := range object.All(fieldnum.TrackableObject_Attributes) {
		if string(attribute.Get(fieldnum.SerializedTensor_Name)) == "VARIABLE_VALUE" {
			return string(attribute.Get(fieldnum.SerializedTensor_CheckpointKey))
		}
	}
	return ""
}
