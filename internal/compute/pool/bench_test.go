package pool

import (
	"math/rand/v2"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/team"
)

func BenchmarkPool(b *testing.B) {
	halve, keep, overlap := Axis{26, 13, 2, 2, 1, 0}, Axis{56, 56, 3, 1, 1, 1}, Axis{112, 56, 3, 2, 1, 0}
	for _, c := range []struct {
		name string
		Shape
	}{
		{"2x2", Shape{64, Flat, halve, halve, 32}},
		{"3x3", Shape{2, Flat, keep, keep, 96}},
		{"3x3_stride2", Shape{1, Flat, overlap, overlap, 64}},
		{"2x2x2", Shape{1, halve, halve, halve, 32}},
	} {
		s, r := &c.Shape, rand.New(rand.NewPCG(1, 2))
		x, dy := make([]float32, s.Images*s.InSize()), make([]float32, s.Images*s.OutSize())
		for i := range x {
			x[i] = r.Float32()
		}
		dx, y := make([]float32, len(x)), make([]float32, len(dy))
		run := func(name string, f func()) {
			b.Run(c.name+"/"+name, func(b *testing.B) {
				for b.Loop() {
					f()
				}
			})
		}
		run("max", func() { Max(team.Never, s, y, x) })
		run("mean", func() { Mean(team.Never, s, y, x) })
		run("maxGradient", func() { MaxGradient(team.Never, s, dx, x, dy, nil) })
		run("meanGradient", func() { MeanGradient(team.Never, s, dx, dy) })
	}
}
