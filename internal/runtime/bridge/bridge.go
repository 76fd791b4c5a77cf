// Package bridge lends the module's other public packages what the root package can do but does not export. The root
// package sets these variables as it is initialized.
package bridge

import "github.com/runnel-ml/runnel/internal/op"

var (
	// InternalAttrs converts the values of a runnel.Attrs, and waits for any tensors among them.
	InternalAttrs func(map[string]any) (op.Attrs, error)

	// PublicAttrs returns a copy of attributes with the types that runnel.Attrs lists.
	PublicAttrs func(op.Attrs) map[string]any
)
