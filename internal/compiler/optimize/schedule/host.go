package schedule

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
)

// maxHostElements is the size of the largest integer tensor that counts as shape arithmetic.
const maxHostElements = 64

// PinToHost moves arithmetic on small integer tensors from a GPU to the CPU of its task. Such values steer other ops,
// so they would have to be copied back at once.
func PinToHost(g *graph.Graph) {
	large := func(e edge) bool {
		return (e.DType() != dense.Int32 && e.DType() != dense.Int64) || !e.Shape().Known() ||
			dense.Count(e.Shape().Dims) > maxHostElements
	}
	for _, n := range g.Nodes {
		at := strings.LastIndex(strings.ToUpper(n.Device), "GPU:")
		if at >= 0 && n.Pure() && !slices.ContainsFunc(n.In, large) && !slices.ContainsFunc(n.Outs(), large) {
			n.Device = n.Device[:at] + "CPU:0"
		}
	}
}
