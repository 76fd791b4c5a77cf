package fallback

import (
	"context"
	"crypto/sha256"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

// prepare gives the backend the functions that a node names, and returns a node that names them as it knows them.
func (h *Handler) prepare(ctx context.Context, n *op.Node, lib graph.Library) (*op.Node, error) {
	named := n.Callees()
	if len(named) == 0 {
		return n, nil
	}
	if known, ok := h.prepared.Get(n); ok {
		return known, nil
	}
	suffix, err := h.send(ctx, lib, named)
	if err != nil {
		return nil, err
	}
	renamed := n.WithCallees(xslices.Map(named, func(f op.Func) op.Func { return op.Func{Name: f.Name + suffix} }))
	h.prepared.Add(n, renamed)
	return renamed, nil
}

// send adds functions, and all that they call, to the backend. Models use the same names for different functions, so
// each name gets a suffix that follows from their contents.
func (h *Handler) send(ctx context.Context, lib graph.Library, functions []op.Func) (suffix string, err error) {
	library, err := graphdef.ExportLibrary(lib, functions...)
	if err != nil {
		return "", err
	}
	encoding := proto.MarshalOptions{Deterministic: true}
	encoded, err := encoding.Marshal(library)
	if err != nil {
		return "", err
	}
	suffix = fmt.Sprintf("_%.8x", sha256.Sum256(encoded))
	for _, def := range library.GetFunction() {
		def.Signature.Name += suffix
		for _, node := range def.GetNodeDef() {
			for _, attr := range node.GetAttr() {
				for _, f := range append([]*tfpb.NameAttrList{attr.GetFunc()}, attr.GetList().GetFunc()...) {
					if f.GetName() != "" {
						f.Name, f.Attr = f.GetName()+suffix, nil
					}
				}
			}
		}
		if encoded, err = encoding.Marshal(def); err == nil {
			err = h.backend.AddFunction(ctx, encoded)
		}
		if err != nil {
			return "", err
		}
	}
	return suffix, nil
}
