//go:build linux || darwin

package libtf

import (
	"context"

	"github.com/runnel-ml/runnel/internal/backend/tfclient"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// backend is a library as a fallback.Backend. An op that has started there cannot be cancelled.
type backend struct{ *tfclient.Library }

func (b backend) Run(_ context.Context, n *op.Node, in []dense.Tensor) ([]dense.Tensor, error) {
	return b.Library.Run(n, in)
}

func (b backend) AddFunction(_ context.Context, def []byte) error { return b.Library.AddFunction(def) }
