package conv

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/gemm/gemmtest"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

var relu6 = vec.Activation{Kind: vec.KindClamp, Beta: 6}

// measure reports the speed of run in the operations of the direct method.
func measure(b *testing.B, s *Shape, run func()) {
	gemmtest.Measure(b, s.Batch*s.outSize()*s.filterRows(), run)
}

// BenchmarkLayer times layers of common models. As in a whole model, a large filter comes from memory, not from cache.
func BenchmarkLayer(b *testing.B) {
	for _, c := range []struct {
		name string
		*Shape
	}{
		{"resnet/stem", square(1, 224, 7, 2, 3, 64, 1)},
		{"resnet/3x3_56", square(1, 56, 3, 1, 64, 64, 1)},
		{"resnet/3x3_28", square(1, 28, 3, 1, 128, 128, 1)},
		{"resnet/3x3_14", square(1, 14, 3, 1, 256, 256, 1)},
		{"resnet/3x3_7", square(1, 7, 3, 1, 512, 512, 1)},
		{"resnet/1x1_14", square(1, 14, 1, 1, 1024, 256, 1)},
		{"resnet/1x1_7", square(1, 7, 1, 1, 2048, 512, 1)},
		{"resnet/1x1_28_stride2", square(1, 28, 1, 2, 512, 1024, 1)},
		{"narrow/16_16", square(1, 160, 3, 1, 16, 16, 1)},
		{"narrow/32_16", square(1, 160, 3, 1, 32, 16, 1)},
		{"narrow/32_32", square(1, 80, 3, 1, 32, 32, 1)},
		{"narrow/64_32", square(1, 80, 3, 1, 64, 32, 1)},
		{"narrow/64_64", square(1, 40, 3, 1, 64, 64, 1)},
		{"narrow/128_32", square(1, 40, 3, 1, 128, 32, 1)},
		{"narrow/128_64", square(1, 40, 3, 1, 128, 64, 1)},
		{"narrow/64_3", square(1, 128, 3, 1, 64, 3, 1)},
		{"narrow/5x5", square(4, 32, 5, 1, 48, 64, 1)},
		{"mobilenet/stem", square(1, 224, 3, 2, 3, 32, 1)},
		{"depthwise/3x3_112", square(1, 112, 3, 1, 32, 32, 32)},
		{"depthwise/3x3_112_stride2", square(1, 112, 3, 2, 96, 96, 96)},
		{"depthwise/3x3_56", square(1, 56, 3, 1, 144, 144, 144)},
		{"depthwise/3x3_14", square(1, 14, 3, 1, 384, 384, 384)},
		{"depthwise/3x3_7", square(1, 7, 3, 1, 960, 960, 960)},
		{"depthwise/5x5_28", square(1, 28, 5, 1, 240, 240, 240)},
		{"depthwise/5x5_picture", square(1, 224, 5, 1, 3, 3, 3)},
		{"depthwise/5x5_7", square(1, 7, 5, 1, 1152, 1152, 1152)},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, r := c.Shape, rand.New(rand.NewPCG(1, 2))
			x, w := random[float32](r, s.Batch*s.inSize()), random[float32](r, s.filterRows()*s.OutChannels)
			y, e := make([]float32, s.Batch*s.outSize()), gemm.Epilogue[float32]{Bias: w, Activation: relu6}
			if !s.NeedsFilter() {
				measure(b, s, func() { Forward(team.Never, s, y, x, w, e) })
				return
			}
			filters, turn := []*Filter{Prepare(s, w)}, 0
			for size := 4 * filters[0].method.filterLen(s); size > 1<<20 && size*len(filters) < 64<<20; {
				filters = append(filters, Prepare(s, w))
			}
			measure(b, s, func() {
				turn++
				filters[turn%len(filters)].Forward(team.Never, s, y, x, e)
			})
		})
	}
}

func BenchmarkTraining(b *testing.B) {
	for _, c := range []struct {
		name string
		*Shape
		oneIn int // of the output's gradient is not zero
	}{
		{"first", valid(square(64, 28, 3, 1, 1, 32, 1)), 1},
		{"second", valid(square(64, 13, 3, 1, 32, 64, 1)), 1},
		{"second_pooled", valid(square(64, 13, 3, 1, 32, 64, 1)), 8},
		{"wide", square(8, 28, 3, 1, 128, 128, 1), 1},
		{"wide_pooled", square(8, 28, 3, 1, 128, 128, 1), 10},
		{"narrow", square(32, 32, 3, 1, 16, 16, 1), 1},
		{"narrow_stride2", square(32, 32, 3, 2, 16, 32, 1), 1},
		{"small", square(32, 8, 3, 1, 64, 64, 1), 1},
		{"5x5", square(8, 28, 5, 1, 32, 32, 1), 1},
		{"stride2", square(16, 28, 3, 2, 64, 128, 1), 1},
		{"depthwise", square(2, 56, 3, 1, 96, 96, 96), 1},
		{"depthwise_stride2", square(2, 56, 3, 2, 96, 96, 96), 1},
		{"depthwise_small", square(16, 7, 5, 1, 480, 480, 480), 1},
	} {
		s, r := c.Shape, rand.New(rand.NewPCG(1, 2))
		x, y := random[float32](r, s.Batch*s.inSize()), mostlyZeros(r, s.Batch*s.outSize(), c.oneIn)
		w, out := random[float32](r, s.filterRows()*s.OutChannels), make([]float32, max(len(x), len(y)))
		b.Run(c.name+"/forward", func(b *testing.B) {
			measure(b, s, func() { Forward(team.Never, s, out[:len(y)], x, w, gemm.Epilogue[float32]{}) })
		})
		b.Run(c.name+"/input", func(b *testing.B) {
			measure(b, s, func() { InputGradient(team.Never, s, out[:len(x)], w, y) })
		})
		b.Run(c.name+"/filter", func(b *testing.B) {
			measure(b, s, func() { FilterGradient(team.Never, s, out[:len(w)], x, y) })
		})
	}
}

// randomSeparable returns layers around the depthwise convolution s, of which those with 0 channels are absent.
func randomSeparable(r *rand.Rand, s *Shape, in, out int) (layers *Separable, y, x []float32) {
	layer := func(rows, cols int) Layer {
		l := Layer{Weights: gemm.RowMajor(random[float32](r, rows*cols), rows, cols)}
		l.Bias, l.Activation, l.Packed = random[float32](r, cols), relu6, gemm.Pack(l.Weights)
		return l
	}
	layers = &Separable{Shape: *s, Depthwise: layer(s.taps(), s.InChannels)}
	if in > 0 {
		layers.Expand = layer(in, s.InChannels)
	}
	if out > 0 {
		layers.Project = layer(s.InChannels, out)
	}
	y = make([]float32, s.Batch*s.outPixels()*cmp.Or(out, s.InChannels))
	return layers, y, random[float32](r, s.Batch*s.inPixels()*cmp.Or(in, s.InChannels))
}

// BenchmarkSeparable times blocks of MobileNetV2 and EfficientNetB0.
func BenchmarkSeparable(b *testing.B) {
	for _, c := range []struct{ side, window, stride, in, wide, out int }{
		{112, 3, 1, 0, 32, 16}, {112, 3, 2, 16, 96, 24}, {56, 3, 1, 24, 144, 24}, {56, 3, 2, 24, 144, 32},
		{28, 3, 1, 32, 192, 32}, {14, 3, 1, 64, 384, 64}, {14, 3, 1, 96, 576, 96}, {7, 3, 1, 160, 960, 160},
		{56, 5, 2, 24, 144, 0}, {28, 5, 1, 40, 240, 0}, {14, 5, 1, 112, 672, 0},
	} {
		b.Run(fmt.Sprint(c), func(b *testing.B) {
			s := square(1, c.side, c.window, c.stride, c.wide, c.wide, c.wide)
			layers, y, x := randomSeparable(rand.New(rand.NewPCG(1, 2)), s, c.in, c.out)
			gemmtest.Measure(b, s.inSize()*c.in+s.outSize()*(s.taps()+c.out), func() { layers.Forward(y, x) })
		})
	}
}
