package conv

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/gemm/gemmtest"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// eachKernelSet runs f with every set of kernels that this processor can run.
func eachKernelSet(t *testing.T, f func(*testing.T)) {
	defer func() { kernels = kernelSets[0] }()
	for _, kernels = range kernelSets {
		t.Run(kernels.String(), f)
	}
}

func random[T Number](r *rand.Rand, n int) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = T(r.NormFloat64() * 3)
	}
	return s
}

// eachTerm calls f with the indexes of the output, input and weight of every term of a convolution.
func eachTerm(s *Shape, f func(y, x, w int)) {
	axes, in, out := []Axis{s.Depth, s.Height, s.Width}, s.InChannels/s.Groups, s.OutChannels/s.Groups
	var visit func(axis, y, x, w int)
	visit = func(axis, y, x, w int) {
		if axis == len(axes) {
			for o := range s.OutChannels {
				for i := range in {
					f(y*s.OutChannels+o, x*s.InChannels+o/out*in+i, (w*in+i)*s.OutChannels+o)
				}
			}
			return
		}
		a := axes[axis]
		for o := range a.Out {
			for t := range a.Window {
				if i := o*a.Stride + t*a.Dilation - a.Pad; 0 <= i && i < a.In {
					visit(axis+1, y*a.Out+o, x*a.In+i, w*a.Window+t)
				}
			}
		}
	}
	for n := range s.Batch {
		visit(0, n, n, 0)
	}
}

func checkClose[T Number](t *testing.T, what string, s *Shape, got []T, want []float64) {
	t.Helper()
	var squares float64
	for _, v := range want {
		squares += v * v
	}
	for i, v := range want {
		if !(math.Abs(float64(got[i])-v) <= 3e-5*(math.Abs(v)+math.Sqrt(squares/float64(len(want))))+1e-5) {
			t.Errorf("%s of %+v: element %d is %v, want %v", what, *s, i, got[i], v)
			return
		}
	}
}

// checkShape compares the convolution and both gradients with their definitions.
func checkShape[T Number](t *testing.T, g *guardtest.Memory, r *rand.Rand, s *Shape) {
	t.Helper()
	g.Reset()
	guarded := func(n int) []T { return guardtest.Copy(g, random[T](r, n)) }
	x, w := guarded(s.Batch*s.inSize()), guarded(s.filterRows()*s.OutChannels)
	dy := guarded(s.Batch * s.outSize())
	wantY, wantDX, wantDW := make([]float64, len(dy)), make([]float64, len(x)), make([]float64, len(w))
	eachTerm(s, func(i, j, k int) {
		wantY[i] += float64(x[j]) * float64(w[k])
		wantDX[j] += float64(dy[i]) * float64(w[k])
		wantDW[k] += float64(dy[i]) * float64(x[j])
	})
	var e gemm.Epilogue[T]
	if r.IntN(2) == 0 {
		e.Bias, e.Residual = guarded(s.OutChannels), dy
		for i := range wantY {
			wantY[i] += float64(e.Bias[i%s.OutChannels]) + float64(dy[i])
		}
	}
	if as32(x) != nil {
		e.Activation = []vec.Activation{
			{}, {Kind: vec.KindClamp, Alpha: -50, Beta: 300}, {Kind: vec.KindLeakyRelu, Alpha: 0.5},
		}[r.IntN(3)]
		for i, v := range wantY {
			y := []float32{float32(v)}
			e.Activation.Apply(y, y)
			wantY[i] = float64(y[0])
		}
	}
	y, dx, dw := guarded(len(dy)), guarded(len(x)), guarded(len(w))
	Forward(team.Never, s, y, x, w, e)
	checkClose(t, "Forward", s, y, wantY)
	InputGradient(team.Never, s, dx, w, dy)
	checkClose(t, "InputGradient", s, dx, wantDX)
	FilterGradient(team.Never, s, dw, x, dy)
	checkClose(t, "FilterGradient", s, dw, wantDW)
	if e, ok := any(e).(gemm.Epilogue[float32]); ok && s.NeedsFilter() {
		unprepared := slices.Clone(y)
		clear(y)
		if Prepare(s, as32(w)).Forward(team.Never, s, as32(y), as32(x), e); !slices.Equal(y, unprepared) {
			t.Errorf("%+v: a prepared filter gave other bits", *s)
		}
	}
}

func randomAxis(r *rand.Rand, maxIn, maxWindow int) Axis {
	a := Axis{In: 1 + r.IntN(maxIn), Window: 1 + r.IntN(maxWindow), Stride: 1 + r.IntN(3), Dilation: 1 + r.IntN(4)/3}
	extent := (a.Window-1)*a.Dilation + 1
	a.Pad = r.IntN(2) * r.IntN(extent+2)
	a.Out = max(0, a.In+a.Pad+r.IntN(extent+1)-extent)/a.Stride + 1
	return a
}

func TestRandomShapes(t *testing.T) {
	eachGuardedSet(t, func(t *testing.T, g *guardtest.Memory) {
		r := g.Rand()
		for i := range 300 {
			s := &Shape{Batch: 1 + r.IntN(3), Depth: Flat, Height: randomAxis(r, 6, 3), Width: randomAxis(r, 9, 3)}
			s.Groups = 1 + r.IntN(4)/2*r.IntN(3)
			s.InChannels, s.OutChannels = s.Groups*(1+r.IntN(5)), s.Groups*(1+r.IntN(20))
			switch i % 3 {
			case 0:
				s.Width, s.Groups = randomAxis(r, 60, 9), 2+r.IntN(24)
				s.InChannels, s.OutChannels = s.Groups, s.Groups*(1+r.IntN(4)/3)
				if i%4 == 0 { // a picture
					s.Height, s.Groups = randomAxis(r, 20, 7), 1+r.IntN(4)
					s.Width.In, s.Width.Out, s.Width.Stride = s.Width.In+32, s.Width.Out+32, 1
					s.InChannels, s.OutChannels = s.Groups, s.Groups*(1+r.IntN(4)/3)
				}
			case 1:
				s.Depth = randomAxis(r, 3, 2)
			}
			checkShape[float32](t, g, r, s)
			if i%7 == 0 {
				checkShape[float64](t, g, r, s)
				checkShape[int64](t, g, r, s)
			}
		}
	})
}

// square returns a convolution of square images, padded as TensorFlow's SAME pads.
func square(batch, side, window, stride, in, out, groups int) *Shape {
	a := Axis{In: side, Out: ints.CeilDiv(side, stride), Window: window, Stride: stride, Dilation: 1}
	a.Pad = max(0, a.reach()-side) / 2
	return &Shape{batch, Flat, a, a, in, out, groups}
}

func valid(s *Shape) *Shape {
	s.Height.Pad, s.Height.Out = 0, (s.Height.In-s.Height.Window)/s.Height.Stride+1
	s.Width = s.Height
	return s
}

func dilated(s *Shape, down, across int) *Shape {
	s.Height.Dilation, s.Height.Pad, s.Width.Dilation, s.Width.Pad = down, down*s.Height.Pad, across, across*s.Width.Pad
	return s
}

func deep(s *Shape, depth Axis) *Shape {
	s.Depth = depth
	return s
}

func TestPaddedPointwiseGroups(t *testing.T) {
	eachGuardedSet(t, func(t *testing.T, g *guardtest.Memory) {
		a := Axis{In: 9, Out: 12, Window: 1, Stride: 1, Dilation: 1, Pad: 2}
		for _, groups := range []int{2, 3, 6} {
			checkShape[float32](t, g, g.Rand(), &Shape{1, Flat, a, a, 12, 18, groups})
		}
	})
}

func TestLargeShapes(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	eachGuardedSet(t, func(t *testing.T, g *guardtest.Memory) {
		r, methods := g.Rand(), map[Method]bool{}
		for _, s := range []*Shape{
			square(1, 6, 3, 1, 64, 48, 1), square(1, 14, 3, 1, 32, 40, 1), valid(square(30, 13, 3, 1, 16, 24, 1)),
			square(2, 85, 3, 1, 16, 16, 1), square(9, 60, 3, 2, 5, 7, 1), square(3, 30, 1, 1, 40, 24, 2),
			square(5, 56, 3, 2, 16, 16, 16), square(1, 6, 3, 1, 67, 51, 1), square(9, 18, 3, 1, 17, 37, 1),
			square(1, 40, 3, 1, 64, 8, 4), square(1, 21, 5, 1, 77, 77, 77), square(1, 37, 3, 2, 72, 72, 72),
			square(1, 13, 5, 1, 24, 16, 1), square(1, 30, 3, 1, 32, 3, 1), dilated(square(2, 21, 3, 1, 16, 24, 1), 2, 3),
			deep(square(2, 11, 3, 1, 16, 16, 1), Axis{In: 5, Out: 3, Window: 3, Stride: 2, Dilation: 1, Pad: 1}),
		} {
			methods[s.Method()] = true
			checkShape[float32](t, g, r, s)
		}
		if len(methods) != 5 {
			t.Errorf("the shapes reach the methods %v, want all five", methods)
		}
	})
}

func TestStripsEqualWholeImages(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	r := rand.New(rand.NewPCG(7, 8))
	for i := range 150 {
		runtime.GOMAXPROCS(1 + i%3)
		channels := 2 + r.IntN(150)
		s := &Shape{1 + r.IntN(2), Flat, randomAxis(r, 60, 5), randomAxis(r, 60, 5), channels, channels, channels}
		layers, got, x := randomSeparable(r, s, r.IntN(4), r.IntN(4))
		last := &layers.Depthwise
		if layers.Project.present() {
			last = &layers.Project
		}
		last.Residual, last.Activation = random[float32](r, len(got)), vec.Activation{}
		want := slices.Clone(got)
		layers.wholeImages(want, x)
		if layers.Forward(got, x); !slices.Equal(got, want) {
			t.Errorf("%+v: strips and whole images gave different results", *s)
		}
	}
}

func TestWarmForwardIsRepeatableAndAllocatesNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	r := rand.New(rand.NewPCG(5, 6))
	for _, s := range []*Shape{
		square(1, 30, 3, 1, 32, 32, 1), square(1, 40, 3, 2, 3, 32, 1), square(1, 30, 3, 1, 20, 20, 20),
	} {
		x, w := random[float32](r, s.inSize()), random[float32](r, s.filterRows()*s.OutChannels)
		y := make([]float32, s.outSize())
		run := func() { Forward(team.Never, s, y, x, w, gemm.Epilogue[float32]{}) }
		run()
		want := slices.Clone(y)
		gemmtest.CheckNoAllocations(t, run)
		if !slices.Equal(y, want) {
			t.Errorf("%+v: one thread and three threads gave different results", *s)
		}
	}
}
