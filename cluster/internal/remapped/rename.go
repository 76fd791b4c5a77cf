// Package remapped understands the private ops that TensorFlow's runtime and optimizers leave in the functions that
// they send. Which ones depends on the sender's processor: most appear only where it turns on oneDNN.
//
// An op that is a standard one under another name gets that name back. One that fuses several is imported as a function
// of those, which Runnel's optimizer may then fuse in its own way.
package remapped

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

// Name returns the name by which an op is known here.
func Name(name string) string {
	switch name {
	case "_EagerConst":
		return "Identity"
	case "_HostCast":
		return "Cast"
	}
	if rest, ok := strings.CutPrefix(name, "_Mkl"); ok && op.Lookup(name) == nil {
		rest = strings.TrimPrefix(rest, "Native")
		for _, known := range []string{rest, "_" + rest} {
			if op.Lookup(known) != nil {
				return known
			}
		}
	}
	return name
}

// Restore gives a node the op that [Name] returns, and takes away what only oneDNN's kernels need.
func Restore(n *tfpb.NodeDef) {
	if strings.HasPrefix(n.Op, "_Mkl") {
		delete(n.Attr, "is_filter_const")
		delete(n.Attr, "workspace_enabled")
	}
	if (n.Op == "_MklQuantizeV2" || n.Op == "_MklDequantize") && n.Attr != nil && n.Attr["mode"] == nil {
		n.Attr["mode"] = &tfpb.AttrValue{Value: &tfpb.AttrValue_S{S: []byte("SCALED")}} // their default, unlike ours
	}
	const workspace = 3 // a second output of the pooling, which no other node reads
	if (n.Op == "_MklNativeMaxPoolGrad" || n.Op == "_MklNativeMaxPool3DGrad") && len(n.Input) > workspace {
		n.Input = slices.Delete(n.Input, workspace, workspace+1)
	}
	n.Op = Name(n.Op)
}
