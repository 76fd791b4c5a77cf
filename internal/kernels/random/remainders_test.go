package random

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestRemainders(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range 64 * 60 {
		span := max(1, []uint64{1<<(i%64) - 1, 1 << (i % 64), 1<<(i%64) + 1, r.Uint64() >> (i % 64), -uint64(i % 64)}[i%5])
		top := math.MaxUint64 / span * span
		words := []uint64{0, 1, span - 1, span, span + 1, top - 1, top, top + 1, math.MaxUint64, r.Uint64(), r.Uint64()}
		got := make([]uint64, len(words))
		remainders(got, words, 7, span)
		for j, w := range words {
			if got[j] != 7+w%span {
				t.Fatalf("7 + %d %% %d is not %d", w, span, got[j])
			}
		}
	}
}
