package saved

import "github.com/runnel-ml/runnel/internal/format/tfpb"

// Field numbers in TrackableObject. SavedObject has the same for children and slots.
const (
	childrenField, attributesField, slotsField     = 1, 2, 3
	childField, childNameField                     = 1, 2
	attributeNameField, checkpointKeyField         = 1, 3
	slotOwnerField, slotNameField, slotObjectField = 1, 2, 3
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
		for child := range stored[match[order[i]]].All(childrenField) {
			children[string(child.Get(childNameField))] = child.Int(childField)
		}
		for child := range saved[order[i]].All(childrenField) {
			if b, ok := children[string(child.Get(childNameField))]; ok {
				pair(child.Int(childField), b)
			}
		}
	}
	// An optimizer refers to each of its slots by the variable that it is for, and a name.
	type slotKey struct {
		owner int
		name  string
	}
	for _, a := range order {
		slots := map[slotKey]int{}
		for slot := range stored[match[a]].All(slotsField) {
			slots[slotKey{slot.Int(slotOwnerField), string(slot.Get(slotNameField))}] = slot.Int(slotObjectField)
		}
		for slot := range saved[a].All(slotsField) {
			owner, known := match[slot.Int(slotOwnerField)]
			if b, ok := slots[slotKey{owner, string(slot.Get(slotNameField))}]; ok && known {
				pair(slot.Int(slotObjectField), b)
			}
		}
	}
	return match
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
