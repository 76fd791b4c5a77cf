package saved

import (
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
)

// listedAsTrainable returns what Keras's lists say of each object: freezing a layer takes its weights off the list
// trainable_variables, and leaves their own flags set. If the root has that list, it speaks for every object. Else the
// outermost model or layer that lists an object does.
func listedAsTrainable(objects []tfpb.Raw) func(id int) (trainable, listed bool) {
	verdicts, whole := map[int]bool{}, false
	for i := 0; i < len(objects) && !whole; i++ { // they are numbered breadth first
		lists := map[string]int{}
		for child := range objects[i].All(fieldnum.SavedObject_Children) {
			name := child.Get(fieldnum.ObjectReference_LocalName)
			if string(name) == "trainable_variables" || string(name) == "variables" {
				lists[string(name)] = child.Int(fieldnum.ObjectReference_NodeId)
			}
		}
		if lists["trainable_variables"] == 0 {
			continue
		}
		whole = i == 0
		for _, name := range []string{"trainable_variables", "variables"} {
			if list := lists[name]; 0 < list && list < len(objects) {
				for member := range objects[list].All(fieldnum.SavedObject_Children) {
					if _, done := verdicts[member.Int(fieldnum.ObjectReference_NodeId)]; !done {
						verdicts[member.Int(fieldnum.ObjectReference_NodeId)] = name == "trainable_variables"
					}
				}
			}
		}
	}
	return func(id int) (trainable, listed bool) {
		trainable, listed = verdicts[id]
		return trainable, listed || whole
	}
}
