package gemm

import (
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

// The shapes of tiles.
const (
	tileRows   = 6
	tileShapes = 8 // of one height: a panel is up to four vectors wide, and the last may be partial
)

// A wideTile is the kernel for a tile that is several whole panels wide.
type wideTile struct {
	panels int
	kernel func(*tileArgs)
}

// A kernelSet holds the kernels of one instruction set, for one type.
type kernelSet struct {
	cpu.Features     // that it needs
	element      any // a zero of the type of its operands
	lanes        int
	columns      int // of a panel
	// tiles is indexed by height-1, then by: one vector, one partial vector, two vectors, and so on.
	tiles [tileRows][tileShapes]func(*tileArgs)
	wide  []wideTile // by height-1, for the heights that have one
	dots  func(*dotArgs)
	pack  func(*packArgs)

	// These may be absent.
	narrow  [tileRows][narrowVectors]func(*tileArgs) // by height-1, then by vectors-1
	toQuads func(*quadArgs)
	toPairs func(*pairArgs)
}

// panel returns the number of columns in a panel of B.
func (s *kernelSet) panel() int { return s.columns }

// span returns the number of panels that the widest tile of a height covers.
func (s *kernelSet) span(height int) int {
	if height > len(s.wide) {
		return 1
	}
	return s.wide[height-1].panels
}

// run computes the tiles that t describes.
func (s *kernelSet) run(t *tileArgs) {
	if t.width > s.panel() {
		s.wide[t.height-1].kernel(scratch.OnStack(t))
		return
	}
	shape := 0
	for t.tail = t.width; t.tail > s.lanes; t.tail -= s.lanes {
		shape += 2
	}
	if t.tail < s.lanes {
		shape++
	}
	s.tiles[t.height-1][shape](scratch.OnStack(t))
}
