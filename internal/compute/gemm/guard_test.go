package gemm

import (
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
)

// eachGuardedSet runs f with every set of kernels, and guard pages on either side of the operands.
func eachGuardedSet[T realNumber](t *testing.T, f func(*testing.T, *guardtest.Memory)) {
	eachKernelSet[T](t, func(t *testing.T) { guardtest.EachEdge(t, f) })
}

func guardedInts(m *guardtest.Memory, r *rand.Rand, n int) []float32 {
	return guardtest.Copy(m, smallInts[float32](r, n))
}

// checkTile compares one kernel with its twin, with every part of the epilogue and no gaps in any operand.
func checkTile(t *testing.T, m *guardtest.Memory, r *rand.Rand, height, depth, width int, transposed bool) {
	m.Reset()
	numbers := func(n int) unsafe.Pointer { return unsafe.Pointer(&guardedInts(m, r, n)[0]) }
	aStep, rowStep := 4, 4*depth
	if transposed {
		aStep, rowStep = 4*height, 4
	}
	rows := guardtest.Copy(m, make([]int, height))
	for i := range rows {
		rows[i] = i * rowStep
	}
	got, want := guardedInts(m, r, height*width), make([]float32, height*width)
	args := tileArgs{
		a: numbers(height * depth), rows: unsafe.Pointer(&rows[0]), b: numbers(depth * width),
		c: unsafe.Pointer(&got[0]), residual: numbers(height * width),
		bias: numbers(width), scale: numbers(width), shift: numbers(width),
		runs: &guardtest.Copy(m, oneRun[:])[0], runCount: 1, runLength: depth, count: 1, height: height, width: width,
		aStep: aStep, bStep: 4 * width, cStep: 4 * width, panelStep: 4 * float32s.panel(), clamp: 1, lo: -50, hi: 50,
	}
	if depth%2 == 0 {
		args.bias, args.biasStep = numbers(height*width), 4*width
	}
	float32s.run(&args)
	args.c, args.panelStep = unsafe.Pointer(&want[0]), 4*portableKernels[float32]().panel()
	if tilePortable[float32](&args); !slices.Equal(got, want) {
		t.Errorf("%dx%dx%d, transposed %t: got %v, want %v", height, depth, width, transposed, got, want)
	}
}

func TestTilesStayInsideTheirOperands(t *testing.T) {
	eachGuardedSet[float32](t, func(t *testing.T, m *guardtest.Memory) {
		r := m.Rand()
		for height := 1; height <= tileRows; height++ {
			for depth := 1; depth <= 9; depth++ {
				for _, transposed := range []bool{false, true} {
					for width := 1; width <= float32s.panel(); width++ {
						checkTile(t, m, r, height, depth, width, transposed)
					}
					if height <= len(float32s.wide) {
						checkTile(t, m, r, height, depth, float32s.span(height)*float32s.panel(), transposed)
					}
				}
			}
		}
	})
}

func TestDotsStayInsideTheirOperands(t *testing.T) {
	eachGuardedSet[float32](t, func(t *testing.T, m *guardtest.Memory) {
		r := m.Rand()
		for n := 1; n <= 3*float32s.lanes; n++ {
			m.Reset()
			x, want := guardedInts(m, r, n), [dotRows]float32{}
			args := dotArgs{x: unsafe.Pointer(&x[0]), n: n}
			for i := range args.rows {
				row := guardedInts(m, r, n)
				args.rows[i] = unsafe.Pointer(&row[0])
				for k, v := range row {
					want[i] += v * x[k]
				}
			}
			float32s.dots(&args)
			if got := *(*[dotRows]float32)(unsafe.Pointer(&args.sums)); got != want {
				t.Errorf("length %d: got %v, want %v", n, got, want)
			}
		}
	})
}

func TestPackingStaysInsideItsOperands(t *testing.T) {
	eachGuardedSet[float32](t, func(t *testing.T, m *guardtest.Memory) {
		r, panel := m.Rand(), float32s.panel()
		for rows := 1; rows <= 3; rows++ {
			for cols := 1; cols <= 3*panel; cols++ {
				m.Reset()
				b, dst := guardedInts(m, r, rows*cols), guardedInts(m, r, PackedLen[float32](rows, cols))
				pack(float32s.kernelSet, dst, RowMajor(b, rows, cols))
				for i, want := range b {
					if row, col := i/cols, i%cols; dst[(col/panel*rows+row)*panel+col%panel] != want {
						t.Fatalf("%dx%d: row %d, column %d is misplaced", rows, cols, row, col)
					}
				}
			}
		}
	})
}
