package list

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// TestItemsMatchSlices derives versions from random older ones, and checks at the end that none was disturbed.
func TestItemsMatchSlices(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	versions, models := []items{{}}, [][]int{nil} // 0 in a model is unset
	for step := 1; step <= 1500; step++ {
		from := max(len(versions)-1-r.IntN(3), 0)
		s, model := versions[from], slices.Clone(models[from])
		switch choice := r.IntN(10); {
		case choice == 0 || len(model) == 0:
			n := []int{0, 1, 15, 16, 17, 256, 257, 700}[r.IntN(8)]
			s, model = s.resize(n), append(model, make([]int, n)...)[:n]
		case choice == 1:
			tensors := make([]dense.Tensor, len(model))
			s.each(func(i int, item dense.Tensor) { tensors[i] = item })
			s = s.merge(itemsOf(tensors), func(a, b dense.Tensor) dense.Tensor {
				return dense.Scalar(int64(max(a.Int(0), b.Int(0)) + 1))
			})
			for i, v := range model {
				model[i] += min(v, 1)
			}
		default:
			i := r.IntN(len(model))
			s, model[i] = s.with(i, dense.Scalar(int64(step))), step
		}
		versions, models = append(versions, s), append(models, model)
	}
	for v, s := range versions {
		got := make([]int, s.length)
		for i := range got {
			if item := s.at(i); item.Valid() {
				got[i] = item.Int(0)
			}
		}
		if !slices.Equal(got, models[v]) {
			t.Fatalf("version %d is %v, want %v", v, got, models[v])
		}
	}
}

func TestChangingALongListCopiesLittle(t *testing.T) {
	s, item := itemsOf(slices.Repeat([]dense.Tensor{dense.Scalar(1.0)}, 60000)), dense.Scalar(2.0)
	if n := testing.AllocsPerRun(10, func() { s = s.with(12345, item) }); n > 5 {
		t.Errorf("replacing one item allocated %v times, want at most 5", n)
	}
}
