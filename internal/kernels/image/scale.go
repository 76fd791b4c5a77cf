package image

import (
	"math"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("ScaleAndTranslate", op.Def{
		Shape: withScale(resizeShape), Kernel: scaleKernel(resample), Saves: op.SavesInputs,
		Grad: func(g *op.Backward) {
			if dtype := g.Type("T"); dtype.IsFloat() {
				d := g.OpWith("ScaleAndTranslateGrad", g.Only("kernel_type", "antialias"),
					g.Upstream(0), g.Cast(g.Input(0), dense.Float32), g.Input(2), g.Input(3))
				g.Set(0, g.Cast(d, dtype))
			}
		},
	})
	op.Define("ScaleAndTranslateGrad", op.Def{Shape: withScale(resizeGradShape), Kernel: scaleKernel(resampleGradient)})
}

func withScale(shape func(*op.Infer) error) func(*op.Infer) error {
	return func(s *op.Infer) error {
		if pair := s.SameShape(2, 3); !pair.Compatible(op.Dims(2)) {
			return status.Invalidf("scale and translation must have shape [2], not %s", pair)
		}
		return shape(s)
	}
}

// samplingKernel gives the weight of a pixel from its distance. It is zero beyond the radius.
type samplingKernel struct {
	radius float32
	weight func(x float64) float64
}

func samplingKernelNamed(name string) (samplingKernel, error) {
	switch name := strings.ToLower(name); name {
	case "lanczos1", "lanczos3", "lanczos5":
		radius := float64(name[len(name)-1] - '0')
		return samplingKernel{float32(radius), func(x float64) float64 { return lanczos(x, radius) }}, nil
	case "gaussian":
		return samplingKernel{1.5, gaussian}, nil
	case "box":
		return samplingKernel{1, boxWeight}, nil
	case "triangle":
		return samplingKernel{1, func(x float64) float64 { return max(0, 1-x) }}, nil
	case "keyscubic":
		return samplingKernel{2, func(x float64) float64 { return keysCubic(x, -0.5) }}, nil
	case "mitchellcubic":
		return samplingKernel{2, mitchellCubic}, nil
	}
	return samplingKernel{}, status.Invalidf("kernel_type is %q, and must be lanczos1, lanczos3, lanczos5, gaussian, "+
		"box, triangle, keyscubic or mitchellcubic", name)
}

func lanczos(x, radius float64) float64 {
	switch {
	case x > radius:
		return 0
	case x <= 1e-3:
		return 1
	}
	angle := float32(math.Pi) * float32(x)
	return radius * math.Sin(float64(angle)) * math.Sin(float64(angle/float32(radius))) / float64(angle*angle)
}

func gaussian(x float64) float64 {
	if x >= 1.5 {
		return 0
	}
	return math.Exp(-2 * x * x)
}

func boxWeight(x float64) float64 {
	switch {
	case x < 0.5:
		return 1
	case x == 0.5:
		return 0.5
	}
	return 0
}

func mitchellCubic(x float64) float64 {
	switch {
	case x < 1:
		return (7.0/6*x-2)*x*x + 8.0/9
	case x < 2:
		return ((-7.0/18*x+2)*x-10.0/3)*x + 16.0/9
	}
	return 0
}

func scaleKernel(apply func(*op.Call, design) error) func(*op.Node) (op.Kernel, error) {
	return func(n *op.Node) (op.Kernel, error) {
		kernel, err := samplingKernelNamed(n.Str("kernel_type"))
		antialias := n.Bool("antialias")
		return func(c *op.Call) error {
			scale, shift := dense.Data[float32](c.In[2]), dense.Data[float32](c.In[3])
			if positive := scale[0] > 0 && scale[1] > 0; !positive {
				return status.Invalidf("scale is %v, but must be positive", scale)
			}
			return apply(c, func(taps []tap, axis, in, _, o int) []tap {
				return kernel.taps(taps, in, o, scale[axis], shift[axis], antialias)
			})
		}, err
	}
}

// taps gives none to an output pixel whose centre is outside the input.
func (k samplingKernel) taps(taps []tap, in, o int, scale, shift float32, antialias bool) []tap {
	step, blur := 1/scale, float32(1)
	if antialias {
		blur = max(step, 1)
	}
	reach := min(float32(k.radius*blur), float32(2*in+8))
	center := float32((float32(o)+0.5)*step) - float32(step*shift)
	if inside := center >= 0 && center <= float32(in); !inside {
		return nil
	}
	for i := clampIndex(ceil(center-reach-0.5), in); i <= clampIndex(floor(center+reach-0.5), in); i++ {
		// A pixel without weight is left out, or its NaN would spread.
		if weight := k.weight(math.Abs(float64((float32(i) + 0.5 - center) * (1 / blur)))); weight != 0 {
			taps = append(taps, tap{Index: i, Weight: float32(weight)})
		}
	}
	if !normalize(taps) {
		return nil
	}
	return taps
}
