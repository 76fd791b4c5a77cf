package vec

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// BenchmarkKernels times each kernel on rows of 1024: a few that stay in the first cache, and 4 MiB of them.
func BenchmarkKernels(b *testing.B) {
	const cols = 1024
	byRows := func(f unary) unary {
		return func(dst, x []float32) {
			for i := 0; i < len(dst); i += cols {
				f(dst[i:i+cols], x[i:i+cols])
			}
		}
	}
	r := rand.New(rand.NewPCG(1, 1))
	row := normal(r, cols)
	for _, k := range []struct {
		name string
		run  unary
	}{
		{"copy", func(dst, x []float32) { copy(dst, x) }},
		{"add", byRows(func(dst, x []float32) { Add(dst, x, row) })},
		{"tanh", Tanh}, {"erf", Erf},
		{"swish", Activation{Kind: KindSwish}.Apply}, {"gelu", Activation{Kind: KindGelu}.Apply},
		{"softmax", byRows(Softmax)},
		{"sum", byRows(func(dst, x []float32) { row[0] = Sum(x) })},
	} {
		for _, rows := range []int{2, 1024} {
			dst, x := make([]float32, rows*cols), normal(r, rows*cols)
			b.Run(fmt.Sprintf("%s/%d", k.name, rows), func(b *testing.B) {
				for b.Loop() {
					k.run(dst, x)
				}
			})
		}
	}
}
