package fold

import (
	"fmt"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/scratch"
)

func BenchmarkReductions(b *testing.B) {
	for _, c := range [][2]int{{60000, 10}, {6272, 96}, {768, 1000}, {1024, 1024}} {
		rows, cols := c[0], c[1]
		x, dst := scratch.Aligned[float32](rows*cols), scratch.Aligned[float32](max(rows, cols))
		for i := range x {
			x[i] = float32(i % 7)
		}
		for name, op := range map[string]Op{"Sum": Sum, "Max": Max} {
			b.Run(fmt.Sprint(name, "/rows", c), func(b *testing.B) {
				for b.Loop() {
					Rows(op, dst[:rows], x, cols)
				}
			})
			b.Run(fmt.Sprint(name, "/columns", c), func(b *testing.B) {
				for b.Loop() {
					Columns(op, dst[:cols], x, rows, cols)
				}
			})
		}
	}
}
