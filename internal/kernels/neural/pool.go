package neural

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, names := range [][3]string{
		{"MaxPool", "MaxPoolGrad", "MaxPoolGradGrad"},
		{"MaxPoolV2", "MaxPoolGradV2", "MaxPoolGradGradV2"},
		{"MaxPool3D", "MaxPool3DGrad", "MaxPool3DGradGrad"},
	} {
		defineMaxPool(names[0], names[1], names[2])
	}
	defineAvgPool("AvgPool", "AvgPoolGrad")
	defineAvgPool("AvgPool3D", "AvgPool3DGrad")

	op.Define("MaxPoolWithArgmax", op.Def{
		Shape: poolShape("oo", "i"), Widen: op.Halves | op.Ints,
		Kernel: poolKernel(maxPoolWithArgmax[float32], maxPoolWithArgmax[float64], maxPoolWithArgmax[int64],
			maxPoolWithArgmax[uint64]),
		Grad: func(g *op.Backward) {
			g.Set(0, g.OpWith("MaxPoolGradWithArgmax", poolAttrs(g), g.Input(0), g.Upstream(0), g.Output(1)))
		},
	})
	op.Define("MaxPoolGradWithArgmax", op.Def{
		Shape: poolShape("i", "ioo"), Widen: op.Halves | op.Ints,
		Kernel: poolKernel(scatterArgmax[float32], scatterArgmax[float64], scatterArgmax[int64], scatterArgmax[int64]),
		Grad: func(g *op.Backward) {
			g.Set(1, g.OpWith("MaxPoolGradGradWithArgmax", poolAttrs(g), g.Input(0), g.Upstream(0), g.Input(2)))
		},
	})
	op.Define("MaxPoolGradGradWithArgmax", op.Def{
		Shape: poolShape("o", "iio"), Widen: op.Ints,
		Kernel: poolKernel(gatherArgmax),
		Grad: func(g *op.Backward) {
			g.Set(1, g.OpWith("MaxPoolGradWithArgmax", poolAttrs(g), g.Input(0), g.Upstream(0), g.Input(2)))
		},
	})
}

// poolAttrs returns the attributes that a pooling op hands to its gradient. Few of them take explicit_paddings, so it
// is left out where it is empty.
func poolAttrs(g *op.Backward) op.Attrs {
	attrs := g.Only("ksize", "strides", "padding", "data_format", "include_batch_in_index")
	if paddings := g.Ints("explicit_paddings"); len(paddings) > 0 {
		attrs["explicit_paddings"] = paddings
	}
	return attrs
}

func defineMaxPool(forward, backward, twice string) {
	op.Define(forward, op.Def{
		Shape: poolShape("o", "i"),
		Kernel: poolKernel(maxPool[float32], maxPool[float64], maxPool[int64], maxPool[uint64], maxPoolHalves, maxPoolHalves,
			maxPool[int8], maxPool[int16], maxPool[int32], maxPool[uint8], maxPool[uint16], maxPool[uint32]),
		Grad: func(g *op.Backward) {
			inputs := append([]op.Value{g.Input(0), g.Output(0), g.Upstream(0)}, g.Inputs[1:]...)
			g.Set(0, g.OpWith(backward, poolAttrs(g), inputs...))
		},
	})
	// The two gradient ops are linear in their third input, and each is the other's transpose.
	transposed := func(other string) func(*op.Backward) {
		return func(g *op.Backward) {
			for i := range 2 {
				if g.Wants(i) {
					g.Set(i, g.ZerosLike(g.Input(i)))
				}
			}
			inputs := slices.Clone(g.Inputs)
			inputs[2] = g.Upstream(0)
			g.Set(2, g.OpWith(other, poolAttrs(g), inputs...))
		}
	}
	kernel := poolKernel(maxPoolGrad[float32], maxPoolGrad[float64], maxPoolGrad[int64], maxPoolGrad[uint64])
	if strings.Contains(forward, "3D") {
		kernel = poolKernel(maxPool3DGrad)
	}
	op.Define(backward, op.Def{
		Shape: poolShape("i", "ioo"), Widen: op.Halves | op.Ints, Kernel: kernel,
		Saves: op.SavesInputs, Grad: transposed(twice),
	})
	op.Define(twice, op.Def{
		Shape: poolShape("o", "ioi"), Widen: op.Halves | op.Ints,
		Kernel: poolKernel(maxPoolGradGrad[float32], maxPoolGradGrad[float64], maxPoolGradGrad[int64],
			maxPoolGradGrad[int64]),
		Saves: op.SavesInputs, Grad: transposed(backward),
	})
}

func defineAvgPool(forward, backward string) {
	op.Define(forward, op.Def{
		Shape:  poolShape("o", "i"),
		Kernel: poolKernel(avgPool[float32], avgPool[float64], nil, nil, avgPoolHalves, avgPoolHalves),
		Saves:  op.SavesNothing,
		Grad: func(g *op.Backward) {
			g.Set(0, g.OpWith(backward, poolAttrs(g), g.ShapeOf(g.Input(0)), g.Upstream(0)))
		},
	})
	op.Define(backward, op.Def{
		Shape: poolShape("i", "so"), Widen: op.Halves, Kernel: poolKernel(avgPoolGrad[float32], avgPoolGrad[float64]),
		Saves: op.SavesNothing,
		Grad:  func(g *op.Backward) { g.Set(1, g.OpWith(forward, poolAttrs(g), g.Upstream(0))) },
	})
}

// poolShape returns a shape function, given a letter for each output and leading input: i for a tensor shaped like the
// image that is pooled, o for one shaped like the result, and s for a vector that spells out the image's shape.
func poolShape(outputs, inputs string) func(*op.Infer) error {
	return func(s *op.Infer) error {
		p := parsePooling(s.Node)
		for i := range outputs {
			s.Set(i, op.UnknownDims(p.rank)...)
		}
		var in []int
		if inputs[0] != 's' {
			in = s.WithRank(0, p.rank)
		} else if in = s.ShapeValue(0); len(in) != p.rank || s.Input(0).Rank() > 1 {
			return status.Invalidf("%s must be a vector of %d sizes, but has shape %s", s.InputName(0), p.rank,
				s.Input(0))
		}
		if outputs == "i" {
			s.Set(0, in...)
		}
		if p.inputs > 0 {
			p.setWindow(s.IntValues(p.inputs), s.IntValues(p.inputs+1))
		}
		_, out := p.geometry(in)
		shapeOf := func(letter rune) op.Shape {
			if letter == 'o' {
				return op.Dims(out[:p.rank]...)
			}
			return op.Dims(in...)
		}
		for i, letter := range inputs {
			if want := shapeOf(letter); i > 0 && !want.Compatible(s.Input(i)) {
				return status.Invalidf("%s must have shape %s, but has %s", s.InputName(i), want, s.Input(i))
			}
		}
		for i, letter := range outputs {
			s.SetShape(i, shapeOf(letter))
		}
		return nil
	}
}

// A poolFunc computes y, the first output with its channels last.
type poolFunc func(c *op.Call, g geometry, y dense.Tensor)

var poolTypes = []dense.DType{
	dense.Float32, dense.Float64, dense.Int64, dense.Uint64, dense.Float16, dense.BFloat16,
	dense.Int8, dense.Int16, dense.Int32, dense.Uint8, dense.Uint16, dense.Uint32,
}

// poolKernel returns a Def.Kernel from the functions for the first few of poolTypes, or from one for all.
func poolKernel(funcs ...poolFunc) func(*op.Node) (op.Kernel, error) {
	return func(n *op.Node) (op.Kernel, error) {
		i := 0
		if len(funcs) > 1 {
			i = slices.Index(poolTypes[:len(funcs)], n.Type("T"))
		}
		if i < 0 || funcs[i] == nil {
			return nil, n.NoKernel("T")
		}
		parsed := parsePooling(n)
		run, spelled := funcs[i], n.InputName(0) == "orig_input_shape"
		return func(c *op.Call) error {
			p, in := parsed, c.In[0].Shape()
			if spelled {
				in = c.OutputDims(0)
			}
			if p.inputs > 0 {
				p.setWindow(c.In[p.inputs].Ints(), c.In[p.inputs+1].Ints())
			}
			g, _ := p.geometry(in)
			y := g.output(c)
			run(c, g, y)
			g.finish(c, y)
			return nil
		}, nil
	}
}
