package move

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
)

func filled(dtype dense.DType, dims ...int) dense.Tensor {
	t := (*dense.Pool)(nil).New(dtype, dims)
	Fill(t, dense.Scalar(1.0).As(dtype))
	return t
}

func BenchmarkTranspose(b *testing.B) {
	for _, c := range []struct{ shape, perm []int }{
		{[]int{8, 8}, []int{1, 0}}, {[]int{1024, 1024}, []int{1, 0}}, {[]int{768, 1000}, []int{1, 0}},
		{[]int{2, 120000, 3}, []int{0, 2, 1}}, {[]int{2, 3, 120000}, []int{0, 2, 1}}, {[]int{2, 3136, 96}, []int{0, 2, 1}},
		{[]int{8, 128, 12, 64}, []int{0, 2, 1, 3}}, {[]int{180, 320, 2, 6}, []int{0, 2, 1, 3}}, {[]int{768000}, []int{0}},
	} {
		for _, dtype := range []dense.DType{dense.Uint8, dense.Float32, dense.Float64} {
			src, dst := filled(dtype, c.shape...), filled(dtype, c.shape...)
			var axes []Axis
			for _, axis := range c.perm {
				axes = append(axes, Axes(nil, c.shape)[axis])
			}
			PackDst(axes)
			b.Run(fmt.Sprint(dtype, c.shape), func(b *testing.B) {
				b.SetBytes(int64(len(dst.Bytes())))
				for b.Loop() {
					Copy(dst, 0, src, 0, axes)
				}
			})
		}
	}
}

func BenchmarkJoinAndSplit(b *testing.B) {
	for _, c := range []struct{ rows, width, parts int }{{8, 8, 2}, {6272, 24, 4}, {6272, 32, 3}, {250000, 1, 3}} {
		whole, parts := filled(dense.Float32, c.rows, c.parts*c.width), make([]dense.Tensor, c.parts)
		for i := range parts {
			parts[i] = filled(dense.Float32, c.rows, c.width)
		}
		b.Run(fmt.Sprint("join", c), func(b *testing.B) {
			for b.Loop() {
				Join(team.Never, whole, parts, c.rows)
			}
		})
		b.Run(fmt.Sprint("split", c), func(b *testing.B) {
			for b.Loop() {
				Split(team.Never, parts, whole, c.rows)
			}
		})
	}
}

func BenchmarkGather(b *testing.B) {
	for _, c := range []struct{ outer, limit, width, n int }{
		{1, 30000, 64, 8192}, {768, 1000, 1, 500}, {1, 490000, 1, 100000},
	} {
		src, dst := filled(dense.Float32, c.outer, c.limit, c.width), filled(dense.Float32, c.outer, c.n, c.width)
		rows := make([]int64, c.n)
		for i := range rows {
			rows[i] = rand.Int64N(int64(c.limit))
		}
		b.Run(fmt.Sprint(c), func(b *testing.B) {
			for b.Loop() {
				Gather(dst, src, rows, Gathering{1, c.outer, c.limit, c.width, team.Never})
			}
		})
	}
}
