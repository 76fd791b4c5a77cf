package cpu

import (
	"slices"
	"testing"
)

func TestRunnableKeepsOnlySetsWithAllTheirFeatures(t *testing.T) {
	saved := table
	defer func() { table = saved }()
	table[0].present, table[1].present, table[2].present = true, false, false
	got := Runnable([]Features{AVX512, AVX2 | NEON, AVX2, 0})
	if want := []Features{AVX2, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNames(t *testing.T) {
	for f, want := range map[Features]string{0: "portable", AVX512: "avx512", AVX2 | NEON: "avx2+neon"} {
		if f.String() != want {
			t.Errorf("got %s, want %s", f, want)
		}
	}
}
