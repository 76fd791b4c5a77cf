package gemm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/compute/gemm/gemmtest"
	"github.com/runnel-ml/runnel/internal/compute/nonzero"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// withZeros returns n random numbers, of which about the given percentage is zero.
func withZeros(r *rand.Rand, n, percent int) []float32 {
	s := make([]float32, n)
	for i := range s {
		if r.IntN(100) >= percent {
			s[i] = float32(r.NormFloat64())
		}
	}
	return s
}

func TestSkippingZerosChangesNoBit(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	defer func() { float32s.kernelSet = float32s.runnable[0] }()
	for _, float32s.kernelSet = range float32s.runnable {
		panel := float32s.panel()
		if nonzero.For(float32s.Features, panel) == nil {
			continue
		}
		guardtest.EachEdge(t, func(t *testing.T, g *guardtest.Memory) {
			r := g.Rand()
			for i := range 40 {
				g.Reset()
				runtime.GOMAXPROCS(1 + i%3)
				numbers := func(n, zeros int) []float32 { return guardtest.Copy(g, withZeros(r, n, zeros)) }
				runs, run, n := 1+2*(i%2), 16*(1+r.IntN(9)), (3+r.IntN(8))*panel
				if i%10 < 2 {
					run = 2080 // several chains
				}
				k := runs * run
				m := max(minSparseRows, minSparseWork/k/n+1) + r.IntN(20)
				b := RowMajor(withZeros(r, k*n, 0), k, n)
				p := Product[float32]{C: RowMajor(numbers(m*n, 0), m, n), A: RowMajor(numbers(m*k, 70), m, k), Packed: new(Packed)}
				PackInto(p.Packed, numbers(k*n, 0), b)
				p.A.Data[r.IntN(m*k)], p.A.Data[r.IntN(m*k)] = float32(math.NaN()), float32(math.Inf(1))
				if runs > 1 {
					p.Windows.Runs = []int{0, 4 * m * run, 8 * m * run}
					for row := range m {
						p.Windows.Rows = append(p.Windows.Rows, 4*row*run)
					}
				}
				for _, part := range []*[]float32{&p.Scale, &p.Bias} {
					if r.IntN(2) == 0 {
						*part = numbers(n, 0)
					}
				}
				if r.IntN(2) == 0 {
					p.Residual = numbers(m*n, 0)
				}
				p.Activation = []vec.Activation{{}, {Kind: vec.KindClamp, Beta: 6}, {Kind: vec.KindTanh}}[r.IntN(3)]
				float32s.runBlocked(&p)
				want := slices.Clone(p.C.Data)
				clear(p.C.Data)
				if !runSparse(&p) || !slices.EqualFunc(p.C.Data, want, func(a, b float32) bool { return a == b || a != a && b != b }) {
					t.Errorf("%s: the sparse %dx%dx%d product in %d runs did not give the dense one's bits", float32s, m, k, n, runs)
				}
				b.Data[r.IntN(k*n)] = float32(math.Inf(-1))
				if PackInto(p.Packed, numbers(k*n, 0), b); runSparse(&p) {
					t.Error("zeros were skipped beside an infinite weight")
				}
			}
		})
	}
}

// BenchmarkSparse times pointwise layers after a ReLU, in the operations that a dense product would take.
func BenchmarkSparse(b *testing.B) {
	for _, c := range [][3]int{
		{3136, 64, 256}, {784, 512, 128}, {196, 256, 1024}, {196, 1024, 256}, {49, 512, 2048}, {81, 768, 192},
		{81, 1120, 160}, {196, 576, 96}, {16, 1280, 384},
	} {
		for _, percent := range []int{0, 35, 50, 70} {
			b.Run(fmt.Sprint(c, percent), func(b *testing.B) {
				r, m, k, n := rand.New(rand.NewPCG(1, 2)), c[0], c[1], c[2]
				p := Product[float32]{
					C: RowMajor(make([]float32, m*n), m, n), A: RowMajor(withZeros(r, m*k, percent), m, k),
					Packed: Pack(RowMajor(withZeros(r, k*n, 0), k, n)),
				}
				gemmtest.Measure(b, m*k*n, p.Run)
			})
		}
	}
}
