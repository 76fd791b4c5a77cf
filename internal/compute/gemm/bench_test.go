package gemm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/compute/gemm/gemmtest"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// BenchmarkProduct times layers of common models. In a form, "packed" is B packed beforehand, with a bias and a
// clamp, and "ta" and "tb" transpose an operand.
func BenchmarkProduct(b *testing.B) {
	for _, c := range []struct {
		group, forms string
		m, k, n      int
	}{
		{"square", "plain", 4, 4, 4},
		{"square", "plain packed", 256, 256, 256},
		{"square", "plain packed", 1024, 1024, 1024},
		{"vector", "plain packed tb", 1, 4096, 4096},
		{"vector", "packed", 1, 256, 1024},
		{"vector", "packed", 1, 128, 64},
		{"vector", "packed", 4, 64, 100000},
		{"small", "plain tb", 27, 32, 27},
		{"narrow", "packed", 1, 64, 4},
		{"narrow", "packed", 4096, 576, 3},
		{"narrow", "plain", 4096, 256, 1},
		{"tabular", "packed", 256, 32, 128},
		{"tabular", "packed", 256, 128, 64},
		{"tabular", "plain", 256, 64, 4},
		{"bert", "plain packed", 128, 768, 3072},
		{"bert", "packed", 128, 1536, 384},
		{"bert", "tb", 128, 32, 128},
		{"bert", "plain", 128, 128, 32},
		{"resnet", "packed", 3136, 64, 256},
		{"resnet", "packed", 784, 512, 128},
		{"resnet", "packed", 196, 1024, 256},
		{"resnet", "packed", 49, 512, 2048},
		{"mobilenet", "packed", 12544, 32, 16},
		{"mobilenet", "packed", 12544, 16, 96},
		{"mobilenet", "packed", 3136, 144, 24},
		{"mobilenet", "packed", 196, 64, 384},
		{"train", "plain", 128, 784, 512},
		{"train", "tb", 128, 512, 512},
		{"train", "ta", 784, 128, 512},
		{"train", "plain", 128, 512, 10},
		{"train", "plain", 64, 1600, 128},
		{"train", "tb", 64, 128, 1600},
		{"train", "ta", 1600, 64, 128},
		{"train", "ta", 512, 128, 10},
		{"train", "tb", 128, 10, 512},
	} {
		for form := range strings.FieldsSeq(c.forms) {
			b.Run(fmt.Sprintf("%s/%dx%dx%d/%s", c.group, c.m, c.k, c.n, form), func(b *testing.B) {
				p := randomProduct(c.m, c.k, c.n)
				switch form {
				case "packed":
					p.Packed, p.Bias = Pack(p.B), p.B.Data
					p.Activation = vec.Activation{Kind: vec.KindClamp, Beta: 6}
				case "ta":
					p.A = RowMajor(p.A.Data, c.k, c.m).Transposed()
				case "tb":
					p.B = RowMajor(p.B.Data, c.n, c.k).Transposed()
				}
				gemmtest.Measure(b, c.m*c.k*c.n, p.Run)
			})
		}
	}
}

// BenchmarkBatch times batches of small products whose right operands are transposed.
func BenchmarkBatch(b *testing.B) {
	for _, s := range [][4]int{{512, 27, 32, 27}, {256, 26, 16, 26}, {4000, 8, 8, 8}, {200, 49, 20, 49}} {
		count, m, k, n := s[0], s[1], s[2], s[3]
		b.Run(fmt.Sprintf("%dx%dx%dx%d", count, m, k, n), func(b *testing.B) {
			room := func(rows, cols int) Matrix[float32] {
				return RowMajor(randomProduct(count, rows*cols, 1).A.Data, rows, cols)
			}
			p := Product[float32]{C: room(m, n), A: room(m, k), B: room(n, k).Transposed()}
			gemmtest.Measure(b, count*m*k*n, func() { p.RunBatch(Batch{count, m * k, k * n, m * n}) })
		})
	}
}
