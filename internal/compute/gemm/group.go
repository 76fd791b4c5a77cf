package gemm

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/team"
)

// MaxGroup is the most products that RunGroup takes.
const MaxGroup = 4

// A group is the plans of several products, whose tasks are numbered in one series.
type group [MaxGroup]plan[float32]

// RunGroup computes products that do not read each other's results, with the same bits as one by one. Threads share
// them out as the columns of one wide product, and so wait for each other once.
func RunGroup(products []Product[float32]) {
	threads := team.Size()
	alone := func(p Product[float32]) bool {
		return p.Packed == nil || p.Serial || p.A.ColStride != 1 || float32s.isNarrow(&p) ||
			p.C.Rows*p.A.Cols*p.C.Cols <= minTaskWork
	}
	if threads == 1 || slices.ContainsFunc(products, alone) {
		for i := range products {
			products[i].Run()
		}
		return
	}
	var g group
	tasks := 0
	for i := range products {
		products[i].check(float32s.kernelSet)
		g[i].Product, g[i].driver, g[i].threads = products[i], float32s, threads
		g[i].cut()
		tasks += g[i].rowBlocks * g[i].colBlocks
	}
	groupLoop.Run(products[0].Stop, tasks, 1, g)
}

var groupLoop = team.Loop[group]{Body: func(g *group, lo, hi int) {
	for i := 0; hi > 0; i++ {
		tasks := g[i].rowBlocks * g[i].colBlocks
		g[i].tasks(max(lo, 0), min(hi, tasks))
		lo, hi = lo-tasks, hi-tasks
	}
}}
