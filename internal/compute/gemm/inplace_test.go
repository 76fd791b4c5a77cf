package gemm

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestPackingInPlaceEqualsPackingACopy(t *testing.T) {
	eachKernelSet[float32](t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(9, 10))
		for i := range 300 {
			rows, cols := r.IntN(40), r.IntN(90)
			if i%10 == 0 { // several bands
				rows, cols = r.IntN(200), r.IntN(1500)
			}
			original, memory := make([]float32, rows*cols), make([]float32, PackedLen[float32](rows, cols))
			for i := range original {
				original[i], memory[i] = float32(i), float32(i)
			}
			for _, p := range []*Packed{PackInPlace(memory, rows, cols), Pack(RowMajor(original, rows, cols))} {
				got := make([]float32, rows*cols)
				if Unpack(got, p); !slices.Equal(got, original) {
					t.Fatalf("a %dx%d matrix does not unpack to itself", rows, cols)
				}
			}
		}
	})
}
