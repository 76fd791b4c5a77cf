package bundle

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

func TestOverlapsAreThoseOfTheElements(t *testing.T) {
	random, full := rand.New(rand.NewPCG(1, 2)), []int{5, 4, 3}
	for range 5000 {
		list, owners := make([]*Slice, random.IntN(6)), make([]int, dense.Count(full))
		for i := range list {
			s := all(full)
			for axis, size := range full {
				if start := random.IntN(size + 1); start < size {
					s.extents[axis] = extent{start, random.IntN(size - start + 1)}
				}
			}
			list[i] = s
			s.rows(all(full), s, func(at, _, n int) {
				for j := range n {
					owners[at+j]++
				}
			})
		}
		if err := checkDisjoint(list); (err != nil) != (slices.Max(owners) > 1) {
			t.Fatalf("got %v for slices that cover the elements %v times", err, owners)
		}
	}
}

func TestManySlicesMakeTheRoundTrip(t *testing.T) {
	const n = 20_000
	items, requests := make([]Item, n), make([]Request, n)
	for i := range items {
		s := &Slice{[]int{1, n}, []extent{{0, whole}, {i, 1}}}
		items[i] = Item{"w", s, dense.Of([]int32{int32(i)}).Reshape([]int{1, 1})}
		requests[i] = Request{"w", s}
	}
	for i, got := range must(must(Open(inMemory(t, items...), "c")).Read(t.Context(), requests...)) {
		if got.Len() != 1 || got.Int(0) != i {
			t.Fatalf("slice %d is %s", i, got)
		}
	}
}

func TestSlicesThatAreSlowToCheckAreRefused(t *testing.T) {
	const n = 12_000
	var list []*Slice
	for i := range n { // columns, and below them rows
		full := []int{n + 1, n}
		list = append(list, &Slice{full, []extent{{0, 1}, {i, 1}}}, &Slice{full, []extent{{i + 1, 1}, {0, whole}}})
	}
	if err := checkDisjoint(list); err == nil || !strings.Contains(err.Error(), "too many") {
		t.Errorf("got %v", err)
	}
}
