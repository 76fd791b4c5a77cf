package conv

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/base/team"
)

func eachGradientSet(t *testing.T, f func(*testing.T, *guardtest.Memory)) {
	defer func() { gradients = gradientKernelSets[0] }()
	for _, gradients = range gradientKernelSets {
		t.Run(gradients.String(), func(t *testing.T) { guardtest.EachEdge(t, f) })
	}
}

func TestGradientKernelsOnEveryTail(t *testing.T) {
	eachGradientSet(t, func(t *testing.T, m *guardtest.Memory) {
		r := m.Rand()
		for channels := 2; channels <= 130; channels++ {
			window := 1 + channels%5
			for _, s := range []*Shape{
				square(1, 5, window, 1, channels, channels, channels), square(1, 5, window, 2, channels, channels, channels),
				square(1, 3, 1, 2, channels-1, 2, 1),
			} {
				checkShape[float32](t, m, r, s)
				checkShape[float64](t, m, r, s)
			}
		}
	})
}

func TestSquaresOfTapsAcrossBands(t *testing.T) {
	eachGradientSet(t, func(t *testing.T, m *guardtest.Memory) {
		for _, s := range []*Shape{
			square(2, 2*squareRows+1, 3, 1, 61, 61, 61), square(1, 11, 7, 1, 3, 6, 3),
			{1, Flat, Axis{15, 8, 4, 2, 1, 1}, Axis{9, 9, 3, 1, 1, 1}, 5, 5, 5},
			{1, Flat, Axis{9, 9, 3, 1, 2, 2}, Axis{13, 7, 3, 2, 2, 2}, 5, 5, 5},
		} {
			checkShape[float32](t, m, m.Rand(), s)
		}
	})
}

// mostlyZeros returns numbers of which about one in so many is not zero.
func mostlyZeros(r *rand.Rand, n, oneIn int) []float32 {
	s := random[float32](r, n)
	for i := range s {
		if r.IntN(oneIn) > 0 {
			s[i] *= 0
		}
	}
	return s
}

func TestSparseGradients(t *testing.T) {
	eachGradientSet(t, func(t *testing.T, m *guardtest.Memory) {
		r := m.Rand()
		shapes := []*Shape{square(2, 23, 1, 1, 16, 70, 1)}
		for i := range 40 {
			s := &Shape{1 + r.IntN(3), Flat, randomAxis(r, 6, 3), randomAxis(r, 9, 3), sparseUnit * (1 + i%9), 1 + r.IntN(9), 1}
			if shapes = append(shapes, s); i%3 == 0 {
				s.Depth = randomAxis(r, 3, 2)
			}
		}
		for _, s := range shapes {
			m.Reset()
			guarded := func(n int) []float32 { return guardtest.Copy(m, random[float32](r, n)) }
			x, w := guarded(s.Batch*s.inSize()), guarded(s.filterRows()*s.OutChannels)
			dy := guardtest.Copy(m, mostlyZeros(r, s.Batch*s.outSize(), 4))
			wantDX, wantDW := make([]float64, len(x)), make([]float64, len(w))
			eachTerm(s, func(i, j, k int) {
				wantDX[j] += float64(dy[i]) * float64(w[k])
				wantDW[k] += float64(dy[i]) * float64(x[j])
			})
			dx, dw := guarded(len(x)), guarded(len(w))
			sparseInputGradient(team.Never, s, dx, w, dy)
			checkClose(t, "the input's gradient", s, dx, wantDX)
			sparseFilterGradient(team.Never, s, dw, x, dy)
			checkClose(t, "the filter's gradient", s, dw, wantDW)
		}
	})
}

func TestZerosOfASparseGradientMeetAnInfinity(t *testing.T) {
	r, s := rand.New(rand.NewPCG(1, 2)), valid(square(8, 14, 3, 1, 16, 16, 1))
	x, w, dy := random[float32](r, 8*s.inSize()), random[float32](r, 9*16*16), mostlyZeros(r, 8*s.outSize(), 50)
	if !s.isSparse(dy, s.cost(s.filterGradientMethod())) || s.isSparse(random[float32](r, len(dy)), s.cost(methodDirect)) {
		t.Fatal("the gradient with few values is not the one that counts as sparse")
	}
	x[0], w[0], dy[0] = float32(math.Inf(1)), float32(math.Inf(1)), 0
	dx, dw := make([]float32, len(x)), make([]float32, len(w))
	InputGradient(team.Never, s, dx, w, dy)
	if FilterGradient(team.Never, s, dw, x, dy); dx[0] == dx[0] || dw[0] == dw[0] {
		t.Errorf("got %v and %v, want NaN", dx[0], dw[0])
	}
}

func TestPaddingMeetsAnInfiniteGradientUnlessItIsDropped(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for _, groups := range []int{1, 2, 4} {
		s := square(2, 5, 3, 2, 4, 4, groups)
		x, dy, dw := random[float32](r, 2*s.inSize()), random[float32](r, 2*s.outSize()), make([]float32, 4*s.filterRows())
		dy[0] = float32(math.Inf(1))
		if FilterGradient(team.Never, s, dw, x, dy); dw[0] == dw[0] {
			t.Errorf("with %d groups, got %v, want NaN", groups, dw[0])
		}
		want := make([]tally, len(dw))
		eachTerm(s, func(i, j, k int) { want[k].add(x[j], dy[i]) })
		DropPadding(team.Never, s, dw, x, dy)
		checkSums(t, "the filter's gradient", dw, want, 1e-6, false)
	}
}
