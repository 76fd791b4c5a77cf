package factor

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

// eachSet runs f with every set of kernels, and guard pages on either side of the operands.
func eachSet(t *testing.T, f func(*testing.T, *guardtest.Memory)) {
	defer func() { active = runnable[0] }()
	for _, active = range runnable {
		t.Run(active.String(), func(t *testing.T) { guardtest.EachEdge(t, f) })
	}
}

// smallInts returns numbers on which the arithmetic is exact.
func smallInts[T Number](r *rand.Rand, n int) []T {
	s := make([]T, n)
	for i := range s {
		for range r.IntN(9) {
			s[i]++
		}
		if z, ok := any(&s[i]).(*complex128); ok {
			*z += complex(0, float64(r.IntN(5)))
		}
		s[i] -= 4
	}
	return s
}

func checkSubstitute[T Number](t *testing.T, m *guardtest.Memory, r *rand.Rand, n, cols int, part Triangle) {
	m.Reset()
	a, want := gemm.RowMajor(guardtest.Copy(m, smallInts[T](r, n*n)), n, n), smallInts[T](r, n*cols)
	if r.IntN(2) == 0 {
		a = a.Transposed()
	}
	x, nan := guardtest.Copy(m, make([]T, n*cols)), T(0)
	nan /= nan
	for i := range n {
		for j := range n {
			stored := &a.Data[i*a.RowStride+j*a.ColStride]
			meant := *stored
			switch {
			case i == j && part.Unit:
				*stored, meant = nan, 1
			case i == j:
				if z, ok := any(stored).(*complex128); ok {
					*z = 2 - 2i // whose reciprocal is exact
				} else {
					*stored += 5
				}
				meant = *stored
			case i > j != part.Lower:
				*stored, meant = nan, 0
			}
			for k := range cols {
				x[i*cols+k] += meant * want[j*cols+k]
			}
		}
	}
	if Substitute(gemm.RowMajor(x, n, cols), a, part); !slices.Equal(x, want) {
		t.Errorf("%dx%d, %+v: got %v, want %v", n, cols, part, x, want)
	}
}

func TestSubstitute(t *testing.T) {
	eachSet(t, func(t *testing.T, m *guardtest.Memory) {
		r := m.Rand()
		for n := 1; n <= MaxOrder; n++ {
			for cols := 1; cols <= 34; cols++ {
				part := Triangle{Lower: r.IntN(2) == 0, Unit: r.IntN(2) == 0}
				checkSubstitute[float32](t, m, r, n, cols, part)
				checkSubstitute[float64](t, m, r, n, cols, part)
				checkSubstitute[complex128](t, m, r, n, cols, part)
			}
		}
	})
}

func TestRotate(t *testing.T) {
	eachSet(t, func(t *testing.T, m *guardtest.Memory) {
		r := m.Rand()
		for count := range 6 {
			want, turns := smallInts[float64](r, (count+1)*Strip), guardtest.Copy(m, smallInts[float64](r, 2*count))
			got := guardtest.Copy(m, want)
			for i := range count * Strip {
				c, s, x, y := turns[i/Strip*2], turns[i/Strip*2+1], want[i], want[i+Strip]
				want[i], want[i+Strip] = c*x+s*y, c*y-s*x
			}
			if Rotate(got, turns); !slices.Equal(got, want) {
				t.Errorf("%d rotations: got %v, want %v", count, got, want)
			}
		}
	})
}

func TestTurn(t *testing.T) {
	eachSet(t, func(t *testing.T, m *guardtest.Memory) {
		r := m.Rand()
		for n := range 3*turnUnit + 1 {
			m.Reset()
			want := make([]complex128, 2*n)
			for i := range want {
				want[i] = complex(float64(r.IntN(9)), float64(r.IntN(9)))
			}
			x, y := guardtest.Copy(m, want[:n]), guardtest.Copy(m, want[n:])
			for i := range n {
				want[i], want[n+i] = 2*x[i]+(3+5i)*y[i], 2*y[i]-(3-5i)*x[i]
			}
			if (Turn{2, 3 + 5i}).Apply(x, y); !slices.Equal(slices.Concat(x, y), want) {
				t.Errorf("length %d: got %v and %v, want %v", n, x, y, want)
			}
		}
	})
}

func TestSweep(t *testing.T) {
	eachSet(t, func(t *testing.T, m *guardtest.Memory) {
		r := m.Rand()
		number := func() complex128 { return complex(float64(r.IntN(5)), float64(r.IntN(5))) }
		for count := 1; count <= 5; count++ {
			m.Reset()
			turns := guardtest.Copy(m, make([]Turn, count))
			for k := range turns {
				turns[k] = Turn{float64(r.IntN(5)), number()}
			}
			var got, want [SweepRows][]complex128
			for i := range got {
				for range count + 1 {
					want[i] = append(want[i], number())
				}
				got[i] = guardtest.Copy(m, want[i])
				for k, turn := range turns {
					want[i][k], want[i][k+1] = turn.Of(want[i][k], want[i][k+1])
				}
			}
			got[SweepRows-1], want[SweepRows-1] = got[0], want[0]
			if Sweep(&got, turns); !slices.EqualFunc(got[:], want[:], slices.Equal) {
				t.Errorf("%d turns: got %v, want %v", count, got, want)
			}
		}
	})
}

func TestCellsMatchTheirTwins(t *testing.T) {
	eachSet(t, func(t *testing.T, m *guardtest.Memory) {
		r, set := m.Rand(), active
		for name, run := range map[string]func(x, y []Cell, a, b *Cell){
			"Deduct": func(x, y []Cell, a, _ *Cell) { Deduct(x, a, y) },
			"Divide": func(x, y []Cell, a, _ *Cell) { Divide(x, y, a) },
			"Dot":    func(x, y []Cell, a, _ *Cell) { Dot(a, x, y) },
			"Mix":    Mix,
			"Pivot":  func(x, _ []Cell, a, _ *Cell) { Pivot(a, x, 3, 1) },
			"Jacobi": func(x, y []Cell, a, b *Cell) {
				if len(x) >= 3 && Jacobi(a, b, (*[3]Cell)(x), (*[2]Cell)(y)) {
					x[0][0]++
				}
			},
		} {
			for n := 0; n <= 12; n += 3 {
				m.Reset()
				want := make([]Cell, 2*n+2)
				for i := range want {
					for l := range Lanes {
						want[i][l] = (float64(r.IntN(8)) - 3.5) / 3
					}
				}
				x, y := guardtest.Copy(m, want[:n]), guardtest.Copy(m, want[n:2*n])
				a, b := guardtest.Copy(m, want[2*n:][:1]), guardtest.Copy(m, want[2*n+1:])
				run(x, y, &a[0], &b[0])
				active = runnable[len(runnable)-1]
				run(want[:n], want[n:2*n], &want[2*n], &want[2*n+1])
				if active = set; !slices.Equal(slices.Concat(x, y, a, b), want) {
					t.Errorf("%s of %d cells differs from its twin", name, n)
				}
			}
		}
	})
}
