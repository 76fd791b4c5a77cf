package contract_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/gemm/gemmtest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// BenchmarkEinsum times contractions of awkward shapes. The sizes are those of the letters a, b, c and d.
func BenchmarkEinsum(b *testing.B) {
	for _, c := range []struct {
		equation string
		sizes    []int
	}{
		{"abc,acd->abd", []int{20000, 3, 3, 3}},
		{"abc,acd->abd", []int{20000, 4, 4, 1}},
		{"abc,adc->abd", []int{4000, 8, 8, 8}},
		{"acb,acd->abd", []int{1000, 16, 16, 16}},
		{"abc,acd->abd", []int{96, 1, 200, 64}},
		{"abc,adc->abd", []int{96, 1, 64, 200}},
		{"abc,adc->abd", []int{24, 100, 48, 100}},
		{"ab,ab->a", []int{10000, 64}},
		{"ab,ab->b", []int{10000, 64}},
		{"ab,ac->abc", []int{2000, 16, 16}},
		{"ab,ab->ab", []int{1000, 500}},
		{"ab,b->ab", []int{1000, 500}},
		{"a,b->ab", []int{1000, 500}},
		{"abc->acb", []int{10, 200, 300}},
		{"abc->b", []int{10, 200, 300}},
		{"abc,cbd->ad", []int{100, 20, 30, 100}},
		{"abc,bd->adc", []int{100, 20, 30, 100}},
		{"ab,bc->ac", []int{1, 1000, 1000}},
		{"ab,cb->ac", []int{4, 1000, 1000}},
		{"ab,bc->ac", []int{1000, 1000, 1}},
		{"ab,bc->ac", []int{100000, 3, 3}},
		{"ba,bc->ac", []int{3, 100000, 3}},
		{"ba,bc->ac", []int{32, 20000, 32}},
		{"ab,cb->ac", []int{1, 500000, 1}},
	} {
		for _, dtype := range []dense.DType{dense.Float32, dense.Float64, dense.BFloat16, dense.Complex64} {
			name := strings.ReplaceAll(fmt.Sprint(c.equation, c.sizes, "/", dtype), " ", "x")
			b.Run(name, func(b *testing.B) {
				var in []dense.Tensor
				for letters := range strings.SplitSeq(strings.Split(c.equation, "->")[0], ",") {
					var dims []int
					for _, letter := range letters {
						dims = append(dims, c.sizes[letter-'a'])
					}
					in = append(in, f32(dims...).As(dtype))
				}
				gemmtest.Measure(b, dense.Count(c.sizes), optest.Warm(b, "Einsum", op.Attrs{"equation": c.equation}, in...))
			})
		}
	}
}
