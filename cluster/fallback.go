package cluster

import (
	"context"
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/backend/fallback"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Fallback returns the option by which another runtime than the client's hands a remote device the ops that have no
// native kernel, and also the named ones. The device is meant to be a TensorFlow worker's. See docs/guides/fallback.md.
func (c *Client) Fallback(device string, prefer ...string) runnel.Option {
	if scope := c.runtime.Scope(context.Background()).On(device); scope.Err() == nil { // else each op says why not
		device = scope.Device()
	}
	prefer = slices.Clone(prefer)
	handler := fallback.New("worker", fallback.Device{Runtime: c.runtime, Name: device, Define: c.context.Define})
	return func(config *eager.Config) { handler.Install(config, prefer) }
}
