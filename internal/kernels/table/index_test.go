package table_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

func TestATableActsAsAMap(t *testing.T) {
	t.Run("int32", func(t *testing.T) { actAsMap(t, func(n int) int32 { return int32(n - 100) }) })
	t.Run("int64", func(t *testing.T) { actAsMap(t, func(n int) int64 { return int64(n) << 52 }) })
	t.Run("string", func(t *testing.T) {
		actAsMap(t, func(n int) string { return fmt.Sprint(n/10, "\x00\x00\x00\x00\x00\x00\x00\x00\x00")[:n%10] })
	})
}

func actAsMap[K int32 | int64 | string](t *testing.T, key func(int) K) {
	r, h, want := rand.New(rand.NewPCG(1, 2)), create(t, "MutableHashTableV2", dense.DTypeOf[K](), nil), map[K]int64{}
	for round := range 300 {
		keys := xslices.Map(make([]int, r.IntN(700)), func(int) K { return key(r.IntN(1 + 10*round)) })
		values := xslices.Map(keys, func(K) int64 { return r.Int64() })
		found := op.Must(op.Eval(h.env, "LookupTableFindV2", nil, h.table, dense.Of(keys), dense.Scalar[int64](0)))[0]
		for i, k := range keys {
			if got := dense.Data[int64](found)[i]; got != want[k] {
				t.Fatalf("round %d, key %v: got %d, want %d", round, k, got, want[k])
			}
		}
		if r.IntN(2) == 0 {
			op.Must(op.Eval(h.env, "LookupTableInsertV2", nil, h.table, dense.Of(keys), dense.Of(values)))
			for i, k := range keys {
				want[k] = values[i]
			}
		} else {
			op.Must(op.Eval(h.env, "LookupTableRemoveV2", nil, h.table, dense.Of(keys)))
			for _, k := range keys {
				delete(want, k)
			}
		}
		h.expect(fmt.Sprint(len(want)), "LookupTableSizeV2", nil)
	}
}
