package neural

import (
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("DataFormatDimMap", op.Def{Shape: op.LikeInput(0), Kernel: withFormats(mapDims)})
	op.Define("DataFormatVecPermute", op.Def{Shape: op.LikeInput(0), Kernel: withFormats(permuteVector)})
}

func withFormats(kernel func(c *op.Call, from, to string) error) func(*op.Node) (op.Kernel, error) {
	return func(n *op.Node) (op.Kernel, error) {
		from, to := n.Str("src_format"), n.Str("dst_format")
		valid := len(from) == len(to) && (len(from) == 4 || len(from) == 5)
		for i := 0; valid && i < len(from); i++ {
			valid = strings.IndexByte(from, from[i]) == i && strings.IndexByte(to, from[i]) >= 0
		}
		if !valid {
			return nil, status.Invalidf("formats %q and %q must be orders of the same 4 or 5 letters", from, to)
		}
		return func(c *op.Call) error { return kernel(c, from, to) }, nil
	}
}

func mapDims(c *op.Call, from, to string) error {
	axes := c.In[0].Ints()
	for i, axis := range axes {
		axes[i] = strings.IndexByte(to, from[(axis%len(from)+len(from))%len(from)])
	}
	c.Output(0).SetInts(axes)
	return nil
}

// permuteVector takes a value or a pair for each dimension, or for the spatial ones only.
func permuteVector(c *op.Call, from, to string) error {
	x := c.In[0]
	if x.Rank() > 0 && x.Dim(0) == len(from)-2 {
		spatial := strings.NewReplacer("N", "", "C", "")
		from, to = spatial.Replace(from), spatial.Replace(to)
	}
	if paired := x.Rank() == 2 && x.Dim(1) == 2; (x.Rank() != 1 && !paired) || x.Dim(0) != len(from) {
		return status.Invalidf("x has shape %s, but needs a value or a pair for each of %q", op.Dims(x.Shape()...),
			from)
	}
	y, width := c.Output(0), x.Len()/len(from)
	for i := range len(from) {
		dense.Copy(y, strings.IndexByte(to, from[i])*width, x, i*width, width)
	}
	return nil
}
