package vec

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

func TestSequenceKernelsMatchTheirTwins(t *testing.T) {
	r := rand.New(rand.NewPCG(8, 8))
	whole := func(n int) (x []float32) { // whose sums are exact
		for range n {
			x = append(x, float32(1+r.IntN(500)))
		}
		return x
	}
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		// agree calls f with guarded copies of the operands, which must then match those of the portable kernel.
		agree := func(b bound, f func(k *sequenceKernels, x [][]float32), operands ...[]float32) {
			t.Helper()
			run := func(k *sequenceKernels) []float32 {
				m.Reset()
				var guarded [][]float32
				for _, x := range operands {
					guarded = append(guarded, guardtest.Copy(m, x))
				}
				f(k, guarded)
				return slices.Concat(guarded...)
			}
			want := run(&sequencePortable)
			for _, k := range cpu.Runnable(sequenceSets) {
				for i, got := range run(k) {
					if !b.holds(got, want[i]) {
						t.Fatalf("%s, length %d, element %d: got %g, want %g", k, len(operands[0]), i, got, want[i])
					}
				}
			}
		}
		for n := 1; n < 150; n++ {
			agree(bound{8, 4e-6}, func(k *sequenceKernels, x [][]float32) { k.gruCell(x[0], x[1], x[2], x[3]) },
				normal(r, n), normal(r, n), normal(r, 3*n), normal(r, 3*n))
			columns := 2*n - n%3
			agree(bound{}, func(k *sequenceKernels, x [][]float32) {
				k.addProduct(x[0], x[3], x[4])
				k.addProductPair(x[0], x[1], x[2], x[3], x[4])
			}, whole(columns), whole(3), whole(columns), whole(3), whole(3*columns))
			for i := range 4 {
				agree(bound{16, 1e-6}, func(k *sequenceKernels, x [][]float32) {
					[]gate{k.tanhBySigmoid, k.bySigmoid, k.bySwish, k.byGelu}[i](x[0], x[1], x[2], 2, n, n+1)
				}, normal(r, 2*n+1), slices.Repeat([]float32{0.3, -0.2, 0.1}, n+1)[:3*n+2], normal(r, 3*n+2))
			}
			softmax := func(k *sequenceKernels, x [][]float32) {
				k.softmaxBlock(x[0], x[1], x[2], n, n+3)
				clear(x[2])
			}
			agree(bound{32, 2e-38}, softmax, normal(r, 3*n+6), normal(r, 3), normal(r, 3))
			agree(bound{32, 2e-38}, func(k *sequenceKernels, x [][]float32) {
				softmax(k, x)
				clear(x[1]) // which says nothing of a row with NaN
			}, awkward(r, 2*n+3, n), normal(r, 2), normal(r, 2))
		}
	})
}

func TestSoftmaxBlockTakesRowsOfAnyLength(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 9))
	for _, size := range [][2]int{{37, 5}, {3, 3000}, {2, maxCall + 1}} {
		rows, cols := size[0], size[1]
		x, tops := normal(r, rows*(cols+1)), make([]float32, rows)
		want := slices.Clone(x)
		SoftmaxBlock(x, tops, cols, cols+1)
		for i := range rows {
			row := want[i*(cols+1):][:cols]
			if top := Max(row); top != tops[i] {
				t.Errorf("%v: the greatest of row %d is %g, not %g", size, i, top, tops[i])
			}
			Softmax(row, row)
		}
		for i := range x {
			if !(bound{32, 2e-38}).holds(x[i], want[i]) {
				t.Fatalf("%v, element %d: got %g, want %g", size, i, x[i], want[i])
			}
		}
	}
}
