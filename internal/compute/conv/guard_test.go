package conv

import (
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// A pattern gives the element of an image or a filter, from its place and a normal random number.
type pattern func(row, col, channel int, v float32) float32

func when(holds bool, yes, no float32) float32 {
	if holds {
		return yes
	}
	return no
}

func plain(_, _, _ int, v float32) float32 { return v }

// spot returns the pattern of one odd value.
func spot(value float32) pattern {
	return func(i, j, c int, v float32) float32 { return when(i == 5 && j == 4 && c == 3, value, v) }
}

var awkwardImages = map[string]pattern{
	"plain":     plain,
	"NaN":       spot(float32(math.NaN())),
	"infinite":  spot(float32(math.Inf(-1))),
	"vast":      spot(1e20),
	"large":     spot(3000),
	"corner":    func(i, j, _ int, v float32) float32 { return when(i+j == 0, 1e12*v, v) },
	"blob":      func(i, j, _ int, v float32) float32 { return when(i > 4 && i < 7 && j > 2, v*v, 0) },
	"fading":    func(i, j, _ int, v float32) float32 { return v * float32(math.Exp(float64(-i-2*j))) },
	"sparse":    func(_, _, _ int, v float32) float32 { return max(v-2.3, 0) },
	"whole":     func(_, _, _ int, v float32) float32 { return float32(int(4 * v)) },
	"loud half": func(i, _, c int, v float32) float32 { return v * when(c%2 == 0, 1e6, when(i == 5, 1e5, 1)) },
	"near max":  func(i, j, _ int, v float32) float32 { return when(i == 5 && j == 4, 3e38, 0) * when(v > 1.5, 1, 0) },
}

// awkwardFilters are patterns of the tap, the input channel and the output channel.
var awkwardFilters = map[string]pattern{
	"plain":      plain,
	"whole":      func(_, _, _ int, v float32) float32 { return float32(int(4*v)) + when(v > 0, 1, -1) },
	"positive":   func(_, _, _ int, v float32) float32 { return 1 + v*v },
	"causal":     func(t, _, _ int, v float32) float32 { return when(t < 4, v, 0) },
	"faint taps": func(t, _, _ int, v float32) float32 { return when(t == 4, v, 1e-6*v) },
	"blocks":     func(_, c, o int, v float32) float32 { return when(c%2 == o%2, v, 0) },
	"one hole":   func(_, c, o int, v float32) float32 { return when(c%2 == 0 && o == 1, 0, v) },
	"quiet half": func(_, c, _ int, v float32) float32 { return v * when(c%2 == 0, 1e-6, 1) },
	"dead":       func(_, c, o int, v float32) float32 { return when(c == 3 || o == 3, 0, v) },
	"NaN":        spot(float32(math.NaN())),
	"one whole":  func(_, _, o int, v float32) float32 { return when(o == 2, when(v > 0, 1, -1), v) },
}

// draw returns the elements of an array of the given sizes, the first of which the pattern does not see.
func (p pattern) draw(r *rand.Rand, n, rows, cols, channels int) []float32 {
	s := make([]float32, n*rows*cols*channels)
	for i := range s {
		s[i] = p(i/channels/cols%rows, i/channels%cols, i%channels, float32(r.NormFloat64()))
	}
	return s
}

// A tally is the terms of one sum.
type tally struct {
	sum, magnitude float64
	fraction       bool
}

func (t *tally) add(a, b float32) {
	term := float64(a) * float64(b)
	t.sum, t.magnitude = t.sum+term, t.magnitude+math.Abs(term)
	t.fraction = t.fraction || float64(a) != math.Trunc(float64(a)) || float64(b) != math.Trunc(float64(b))
}

// checkSums fails unless each sum is within a share of its own terms, and so zero if it has none. If exact is set,
// a sum of small whole numbers must be exact.
func checkSums(t *testing.T, what string, got []float32, want []tally, share float64, exact bool) {
	t.Helper()
	for i, w := range want {
		v, tolerance := float64(got[i]), share*w.magnitude
		if exact && !w.fraction && w.magnitude < 1<<24 && w.magnitude > 0 {
			tolerance = 0
		}
		var right bool
		switch {
		case math.IsNaN(w.sum):
			right = math.IsNaN(v)
		case math.IsInf(w.sum, 0):
			right = v == w.sum
		default:
			right = math.Abs(v-w.sum) <= tolerance || w.magnitude > math.MaxFloat32
		}
		if !right {
			t.Errorf("%s: element %d is %v, want %v, from terms of size %.3g", what, i, v, w.sum, w.magnitude)
			return
		}
	}
}

func TestWinogradErrsOnlyByAWindowsOwnTerms(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for n, s := range []*Shape{square(1, 6, 3, 1, 48, 40, 1), square(1, 11, 3, 1, 16, 24, 1), square(1, 12, 5, 1, 16, 24, 1)} {
		if want := methodWinograd2 + Method(n); s.Method() != want {
			t.Fatalf("%+v has the method %d, want %d", *s, s.Method(), want)
		}
		for _, image := range slices.Sorted(maps.Keys(awkwardImages)) {
			for _, filter := range slices.Sorted(maps.Keys(awkwardFilters)) {
				if filter == "NaN" { // which the padding's zeros are multiplied by, as in TensorFlow
					continue
				}
				x := awkwardImages[image].draw(r, 1, s.Height.In, s.Width.In, s.InChannels)
				w := awkwardFilters[filter].draw(r, 1, s.taps(), s.InChannels, s.OutChannels)
				y, want := make([]float32, s.outSize()), make([]tally, s.outSize())
				eachTerm(s, func(i, j, k int) { want[i].add(x[j], w[k]) })
				for _, kernels = range slices.Backward(kernelSets) {
					Forward(team.Never, s, y, x, w, gemm.Epilogue[float32]{})
					checkSums(t, kernels.String()+", "+image+" image, "+filter+" filter", y, want, 1e-5, true)
				}
			}
		}
	}
}

func TestWinogradGradientsErrOnlyByTheirOwnTerms(t *testing.T) {
	s := square(8, 8, 3, 1, 16, 16, 1)
	partners := map[string]string{"plain": "plain", "blob": "NaN", "whole": "whole", "sparse": "dead"}
	if _, m := s.backwards(); m == methodDirect || s.filterGradientMethod() == methodDirect {
		t.Fatal("the shape does not reach a Winograd method")
	}
	for _, name := range slices.Sorted(maps.Keys(awkwardImages)) {
		for other, filter := range partners {
			r := rand.New(rand.NewPCG(3, 4))
			x := awkwardImages[name].draw(r, s.Batch, 8, 8, 16)
			dy := awkwardImages[other].draw(r, s.Batch, 8, 8, 16)
			w := awkwardFilters[filter].draw(r, 1, 9, 16, 16)
			wantDX, wantDW := make([]tally, len(x)), make([]tally, len(w))
			eachTerm(s, func(i, j, k int) {
				wantDX[j].add(x[i], w[k])
				wantDW[k].add(x[j], dy[i])
			})
			dx, dw := make([]float32, len(x)), make([]float32, len(w))
			InputGradient(team.Never, s, dx, w, x)
			checkSums(t, "the input's gradient from a "+name+" image", dx, wantDX, 1e-5, true)
			FilterGradient(team.Never, s, dw, x, dy)
			checkSums(t, "the filter's gradient from "+name+" and "+other, dw, wantDW, 1e-3, other == "whole")
		}
	}
}

func TestRefusedPixelsGetTheEpilogueOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	r, s := rand.New(rand.NewPCG(5, 6)), square(2, 30, 3, 1, 16, 24, 1)
	x := awkwardImages["blob"].draw(r, 2, 30, 30, 16)
	w, residual := random[float32](r, 9*16*24), random[float32](r, 2*s.outSize())
	run := func(m Method, threads int) []float32 {
		runtime.GOMAXPROCS(threads)
		y := slices.Clone(residual)
		forwardOnce(team.Never, m, s, y, x, w, gemm.Epilogue[float32]{
			Scale: w[24:], Bias: w, Residual: y, Activation: vec.Activation{Kind: vec.KindLeakyRelu, Alpha: 0.5},
		})
		return y
	}
	got, want := run(methodWinograd4, 1), make([]float64, len(residual))
	for i, v := range run(methodDirect, 1) {
		want[i] = float64(v)
	}
	checkClose(t, "Forward", s, got, want)
	if !slices.Equal(run(methodWinograd4, 3), got) {
		t.Error("one thread and three threads gave different results")
	}
}

func TestGuardAcceptsOrdinaryLayers(t *testing.T) {
	r, s := rand.New(rand.NewPCG(7, 8)), square(1, 28, 3, 1, 32, 32, 1)
	relu := pattern(func(_, _, c int, v float32) float32 { return max(v, 0) * when(c%2 == 0, 1e6, 1) })
	for _, name := range []string{"plain", "quiet half", "dead"} {
		f := Prepare(s, awkwardFilters[name].draw(r, 1, 9, 32, 32))
		if f.method != methodWinograd4 {
			t.Fatalf("a %s filter has the method %d", name, f.method)
		}
		b := block{Shape: *s, method: f.method, filter: *f, x: relu.draw(r, 1, 28, 28, 32), y: make([]float32, s.outSize())}
		b.begin(0, f.method.tiles(s))
		b.input(0, b.tiles)
		if i := slices.IndexFunc(b.refused, func(bits uint16) bool { return bits != 0 }); i >= 0 {
			t.Errorf("with a %s filter, tile %d is refused", name, i)
		}
	}
}

func TestTapsThatAreSummedAgain(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for range 60 {
		axis := func() Axis {
			a := Axis{In: 3 + r.IntN(6), Window: 3, Stride: 1, Dilation: 1, Pad: r.IntN(4)}
			a.Out = a.In + a.Pad + r.IntN(3) - 2
			return a
		}
		s := &Shape{1 + r.IntN(10), Flat, axis(), axis(), 16, 24, 1}
		x, dy := make([]float32, s.Batch*s.inSize()), make([]float32, s.Batch*s.outPixels()*s.OutChannels)
		for _, numbers := range [][]float32{x, dy} {
			for i := range numbers {
				numbers[i] = float32(1 + r.IntN(5))
			}
			numbers[r.IntN(len(numbers))] = float32(math.Inf(1))
		}
		got := make([]float32, 9*s.InChannels*s.OutChannels)
		redoTaps(team.Never, s, got, x, dy, r.Perm(len(got)))
		for index := range got {
			var want float32
			tap, c, o := index/24/16, index/24%16, index%24
			for pixel := range s.Batch * s.outPixels() {
				n, i, j := pixel/s.outPixels(), pixel/s.Width.Out%s.Height.Out, pixel%s.Width.Out
				if i, j := i+tap/3-s.Height.Pad, j+tap%3-s.Width.Pad; min(i, j) >= 0 && i < s.Height.In && j < s.Width.In {
					want += x[((n*s.Height.In+i)*s.Width.In+j)*16+c] * dy[pixel*24+o]
				}
			}
			if got[index] != want {
				t.Fatalf("%+v: element %d is %v, want %v", s, index, got[index], want)
			}
		}
	}
}
