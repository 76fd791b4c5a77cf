package fused

import (
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// lineFloats fill a cache line.
const lineFloats = 16

// A part is a slice that is to be cut from borrowed memory.
type part struct {
	to   *[]float32
	size int
}

// borrow sets the parts from one loan, each at the start of a cache line.
func borrow(parts ...part) *scratch.Buffer {
	total := 0
	for _, p := range parts {
		total += ints.RoundUp(p.size, lineFloats)
	}
	memory, loan := scratch.Get[float32](total)
	for _, p := range parts {
		*p.to, memory = memory[:p.size:p.size], memory[ints.RoundUp(p.size, lineFloats):]
	}
	return loan
}
