package image

import (
	"math"
	"math/rand/v2"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, name := range []string{"ExtractGlimpse", "ExtractGlimpseV2"} {
		op.Define(name, op.Def{
			Shape: func(s *op.Infer) error {
				images, size, offsets := s.WithRank(0, 4), sizeValue(s, 1, 2), s.WithRank(2, 2)
				s.Same("the coordinates given and needed for an offset", offsets[1], 2)
				s.Set(0, s.Same("the numbers of images and offsets", images[0], offsets[0]), size[0], size[1],
					images[3])
				return nil
			},
			Kernel: glimpseKernel, Grad: op.NoGradient, Saves: op.SavesNothing,
		})
	}
}

func glimpseKernel(n *op.Node) (op.Kernel, error) {
	noise, uniform := n.Str("noise"), n.Bool("uniform_noise")
	switch {
	case noise == "" && uniform:
		noise = "uniform"
	case noise == "":
		noise = "gaussian"
	case noise != "uniform" && (uniform || (noise != "gaussian" && noise != "zero")):
		return nil, status.Invalidf("noise is %q, and must be uniform or, without uniform_noise, gaussian or zero",
			noise)
	}
	return func(c *op.Call) error {
		in, out := c.In[0], c.ZeroOutput(0)
		if in.Len() == 0 || out.Len() == 0 {
			return nil
		}
		offsets, channels, r := dense.Data[float32](c.In[2]), in.Dim(3), rand.New(rand.NewPCG(rand.Uint64(), 0))
		for image := range in.Dim(0) {
			c.Check()
			x, y := dense.Data[float32](in.Row(image)), dense.Data[float32](out.Row(image))
			top := glimpseStart(n, offsets[2*image], in.Dim(1), out.Dim(1))
			left := glimpseStart(n, offsets[2*image+1], in.Dim(2), out.Dim(2))
			if noise != "zero" && (top < 0 || left < 0 || top+out.Dim(1) > in.Dim(1) || left+out.Dim(2) > in.Dim(2)) {
				fillNoise(c, y, x, channels, noise == "uniform", r)
			}
			from, to := max(left, 0), min(left+out.Dim(2), in.Dim(2))
			for row := max(top, 0); from < to && row < min(top+out.Dim(1), in.Dim(1)); row++ {
				copy(y[((row-top)*out.Dim(2)+from-left)*channels:],
					x[(row*in.Dim(2)+from)*channels:][:(to-from)*channels])
			}
		}
		return nil
	}, nil
}

// glimpseStart returns the first pixel of a glimpse along an axis.
func glimpseStart(n *op.Node, offset float32, image, glimpse int) int {
	normalized, centered := n.Bool("normalized"), n.Bool("centered")
	namesCenter := n.Op == "ExtractGlimpse" || (normalized && centered)
	if normalized {
		offset = float32(offset * float32(image))
	}
	if centered && namesCenter {
		offset /= 2
	}
	if centered {
		offset += float32(image) / 2
	}
	if namesCenter {
		offset -= float32(glimpse) / 2
	}
	if overlaps := offset > -float32(glimpse) && offset < float32(image); !overlaps {
		return image
	}
	return int(offset)
}

// fillNoise fills dst with noise like the image: uniform over its range, or normal with the moments of each channel and
// clamped to that channel's range.
func fillNoise(c *op.Call, dst, image []float32, channels int, uniform bool, r *rand.Rand) {
	if uniform {
		low, high := vec.Min(image), vec.Max(image)
		for i := range dst {
			if i%4096 == 0 {
				c.Check()
			}
			dst[i] = low + r.Float32()*(high-low)
		}
		return
	}
	plane := make([]float32, len(image)/channels)
	for ch := range channels {
		for i := range plane {
			plane[i] = image[i*channels+ch]
		}
		low, high, mean := vec.Min(plane), vec.Max(plane), vec.Sum(plane)/float32(len(plane))
		vec.SubScalar(plane, plane, mean)
		deviation := math.Sqrt(float64(vec.Dot(plane, plane)) / float64(len(plane)))
		for i := ch; i < len(dst); i += channels {
			if i/channels%4096 == 0 {
				c.Check()
			}
			dst[i] = max(low, min(mean+float32(r.NormFloat64()*deviation), high))
		}
	}
}
