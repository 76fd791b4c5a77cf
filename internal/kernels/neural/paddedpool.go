package neural

import (
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// _ZeroPaddedMaxPool is what the optimizer makes of a Pad and a float32 MaxPool. Its explicit padding counts as zeros,
// where MaxPool's counts as nothing.
func init() {
	sig := *op.Must(op.SignatureOf("MaxPool"))
	op.Define("_ZeroPaddedMaxPool", op.Def{
		Signature: &sig, Shape: poolShape("o", "i"),
		Kernel: poolKernel(zeroPaddedMaxPool, nil, nil, nil),
	})
}

func zeroPaddedMaxPool(c *op.Call, g geometry) error {
	if err := maxPool32(c, g); err != nil {
		return err
	}
	padded := func(a *axis, o int) bool {
		lo, hi := a.span(o)
		return hi-lo < a.size
	}
	y := float32s(c.Out[0])
	for row := range g.images * g.height.out {
		wholeRow := padded(&g.height, row%g.height.out)
		for o := range g.width.out {
			if wholeRow || padded(&g.width, o) {
				pixel := y[(row*g.width.out+o)*g.channels:][:g.channels]
				vec.MaximumScalar(pixel, pixel, 0)
			}
		}
	}
	return nil
}
