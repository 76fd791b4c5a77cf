package move

import (
	"bytes"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// eachSet runs f as if each runnable implementation were the best, with operands flush against guard pages.
func eachSet(t *testing.T, f func(t *testing.T, m *guardtest.Memory)) {
	defer func(best *kernels) { active = best }(active)
	for _, active = range runnable() {
		t.Run(active.String(), func(t *testing.T) { guardtest.EachEdge(t, f) })
	}
}

// noise returns a guarded vector of random bits.
func noise(m *guardtest.Memory, dtype dense.DType, n int) dense.Tensor {
	data, state := make([]byte, n*dtype.Size()), m.Rand().Uint32()+uint32(n)
	for i := range data {
		state = state*1664525 + 1013904223
		data[i] = byte(state >> 24)
	}
	return dense.Of(guardtest.Copy(m, data)).Bitcast(dtype, []int{n})
}

// checkCopy copies between tensors that are as short as the axes allow.
func checkCopy(t *testing.T, m *guardtest.Memory, dtype dense.DType, axes ...Axis) {
	t.Helper()
	m.Reset()
	var writes, reads reach
	for _, a := range axes {
		writes.extend(a.N, a.Dst)
		reads.extend(a.N, a.Src)
	}
	got, src := noise(m, dtype, writes.hi-writes.lo+1), noise(m, dtype, reads.hi-reads.lo+1)
	clear(got.Bytes())
	want := dense.New(dtype, got.Len())
	Copy(got, -writes.lo, src, -reads.lo, axes)
	copyOneByOne(want, -writes.lo, src, -reads.lo, axes)
	if !bytes.Equal(got.Bytes(), want.Bytes()) {
		t.Fatalf("%s by %v:\n got %s\nwant %s", dtype, axes, got, want)
	}
}

var unboxed = widths[:5]

func TestRowsOfEverySize(t *testing.T) {
	eachSet(t, func(t *testing.T, m *guardtest.Memory) {
		for n := 1; n < 270; n++ {
			checkCopy(t, m, dense.Uint8, Axis{3, n + 1, n + 5}, Axis{n, 1, 1})
			for _, dtype := range unboxed {
				checkCopy(t, m, dtype, Axis{3, n + 1, 2}, Axis{n, 1, 0})
			}
		}
	})
}

func TestTransposesOfEveryTail(t *testing.T) {
	eachSet(t, func(t *testing.T, m *guardtest.Memory) {
		for _, dtype := range unboxed {
			size := dtype.Size()
			for rows := 1; rows*size < 140; rows += 1 + rows/20 {
				for _, cols := range []int{2, 16 / size, 16/size + 1, 48/size - 1, 512/size + 1} {
					checkCopy(t, m, dtype, Axis{cols, rows + 1, 1}, Axis{rows, 1, cols + 2})
				}
			}
		}
	})
}

func TestPatterns(t *testing.T) {
	eachSet(t, func(t *testing.T, m *guardtest.Memory) {
		for _, dtype := range unboxed[:4] {
			for k := 1; k <= 9; k++ {
				n := minPicked + 7*k
				checkCopy(t, m, dtype, Axis{n, 1, k})                                      // thinned
				checkCopy(t, m, dtype, Axis{n, k, -k}, Axis{k, 1, 1})                      // reversed pixels
				checkCopy(t, m, dtype, Axis{n, k, k}, Axis{k, 1, -1})                      // reversed channels
				checkCopy(t, m, dtype, Axis{n, k, 1}, Axis{k, 1, n})                       // interleaved
				checkCopy(t, m, dtype, Axis{n, k, 1}, Axis{k, 1, 0})                       // repeated
				checkCopy(t, m, dtype, Axis{30, 71 * k, 1}, Axis{70, k, 0}, Axis{k, 1, 1}) // tiled
			}
		}
	})
}

func TestJoinAndSplit(t *testing.T) {
	eachSet(t, func(t *testing.T, m *guardtest.Memory) {
		for _, dtype := range unboxed {
			for _, sizes := range [][]int{{1, 1, 1}, {3, 0, 1}, {1, 1, 1, 1, 1, 1, 1, 1}, {5, 24}, {9000, 1}} {
				pitch := 0
				for _, width := range sizes {
					pitch += width
				}
				for _, rows := range []int{1, 3, 70001 / pitch / dtype.Size()} {
					m.Reset()
					got, want, at := noise(m, dtype, rows*pitch), dense.New(dtype, rows*pitch), 0
					var parts, back []dense.Tensor
					for _, width := range sizes {
						parts, back = append(parts, noise(m, dtype, rows*width)), append(back, dense.New(dtype, rows*width))
						copyOneByOne(want, at, parts[len(parts)-1], 0, []Axis{{rows, pitch, width}, {width, 1, 1}})
						at += width
					}
					Join(team.Never, got, parts, rows)
					Split(team.Never, back, got, rows)
					for i := range parts {
						if !dense.Equal(got, want) || !dense.Equal(back[i], parts[i]) {
							t.Fatalf("%d rows of %v of %s differ", rows, sizes, dtype)
						}
					}
				}
			}
		}
	})
}

func TestIndexedRowsOfEverySize(t *testing.T) {
	eachSet(t, func(t *testing.T, m *guardtest.Memory) {
		for size := 1; size < 270; size++ {
			m.Reset()
			rows := guardtest.Copy(m, make([]int64, 40))
			for i := range rows {
				rows[i] = int64((i*size+i/3)%8 - 1)
			}
			table, got, want := noise(m, dense.Uint8, 7*size), noise(m, dense.Uint8, 40*size), make([]byte, 40*size)
			gatherEach(want, table.Bytes(), rows, size)
			if GatherRows(got, table, rows); !bytes.Equal(got.Bytes(), want) {
				t.Fatalf("gathered rows of %d bytes differ", size)
			}
			got, want = noise(m, dense.Uint8, 40*size), bytes.Clone(table.Bytes())
			for i, row := range rows {
				if row >= 0 {
					copy(want[int(row)*size:][:size], got.Bytes()[i*size:])
				}
			}
			if err := Scatter(Assign, table, got, rows, size); err != nil || !bytes.Equal(table.Bytes(), want) {
				t.Fatalf("scattered rows of %d bytes differ (%v)", size, err)
			}
		}
	})
}

func TestTranspose(t *testing.T) {
	sides := []int{0, 1, 3, 4, 7, 8, 9, 16, 21, 64, 67, 130, 509, 1021}
	for _, rows := range sides {
		for _, cols := range sides {
			x := dense.Data[float32](numbered(dense.Float32, rows*(cols+3)))
			got, want := make([]float32, cols*(rows+3)), make([]float32, cols*(rows+3))
			for i := range rows * cols {
				want[i%cols*(rows+3)+i/cols] = x[i/cols*(cols+3)+i%cols]
			}
			if Transpose(got, x, rows, cols, rows+3, cols+3); !slices.Equal(got, want) {
				t.Fatalf("wrong transpose of %d by %d", rows, cols)
			}
		}
	}
	defer func() {
		if recover() == nil {
			t.Error("a short destination does not panic")
		}
	}()
	Transpose(make([]float32, 15, 16), make([]float32, 16), 4, 4, 4, 4)
}
