package op

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// maxEmptyRows is the most rows without elements that a kernel is left to walk. Such rows take no memory, so no limit
// refuses 2^60 of them. Below it kernels still run, since some have errors to give for an empty input.
const maxEmptyRows = 1 << 20

// vastAndEmpty reports whether all inputs and outputs are empty, and an input has more than maxEmptyRows.
func (c *Call) vastAndEmpty() bool {
	vast := func(t dense.Tensor) bool {
		rows := 1.0
		for _, d := range t.Shape() {
			rows *= float64(max(d, 1))
		}
		return rows > maxEmptyRows
	}
	holdsData := func(t dense.Tensor) bool { return t.Len() > 0 }
	mayHoldData := func(s Shape) bool { return !s.Known() || !slices.Contains(s.Dims, 0) }
	return !slices.ContainsFunc(c.In, holdsData) && slices.ContainsFunc(c.In, vast) && !c.Node.IsEffect() &&
		len(c.shapes) > 0 && !slices.ContainsFunc(c.shapes, mayHoldData)
}

func emptyOutputs(c *Call) error {
	for i := range c.Out {
		c.Output(i)
	}
	return nil
}
