package saved

import (
	"cmp"
	"errors"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
)

// GraphDef returns the binary form of a GraphDef that is binary or text, or is inside a binary MetaGraphDef (a
// checkpoint's .meta file). If data is something else, the error says what, and calls it name.
func GraphDef(name string, data tfpb.Raw) (tfpb.Raw, error) {
	cause := data.Check()
	switch {
	case cause != nil:
	case isGraph(data):
		return data, nil
	case isGraph(data.Get(fieldnum.SavedModel_MetaGraphs).Get(fieldnum.MetaGraphDef_GraphDef)):
		return nil, status.Invalidf("%s is a SavedModel, not a GraphDef: load the folder that holds it", name)
	case isGraph(data.Get(fieldnum.MetaGraphDef_GraphDef)):
		return data.Get(fieldnum.MetaGraphDef_GraphDef), nil
	case len(data.Without(fieldnum.GraphDef_Library, fieldnum.GraphDef_Versions)) == 0:
		return data, nil // a graph may be empty, or have only functions
	default:
		cause = errors.New("it has no nodes")
	}
	if err := cmp.Or(sniff.Stub(name, data), sniff.OtherModel(name, data)); err != nil {
		return nil, err
	}
	if utf8.Valid(data) {
		var p tfpb.GraphDef
		if cause = tfpb.UnmarshalText(data, &p); cause == nil && len(p.GetNode())+len(p.GetLibrary().GetFunction()) > 0 {
			return proto.Marshal(&p)
		}
	}
	return nil, status.Errorf(status.DataLoss, "%s is damaged, or is not a GraphDef (%w): copy or export it again",
		name, cmp.Or(cause, errors.New("it has no nodes")))
}

// isGraph reports whether a message starts as a GraphDef with nodes does: with a name, and then the name of an op.
func isGraph(message tfpb.Raw) bool {
	for node := range message.All(fieldnum.GraphDef_Node) {
		op := node.Get(fieldnum.NodeDef_Op)
		return len(op) > 0 && op[0] >= 'A' && utf8.Valid(op)
	}
	return false
}
