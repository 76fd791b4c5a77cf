package gemm

import "github.com/runnel-ml/runnel/internal/scratch"

// The shapes of tiles. A panel is two vectors wide.
const (
	tileRows = 6
	wideRows = 3 // tiles up to this height also come several panels wide
)

// widePanels is the width of the wide tiles, by height-1.
var widePanels = [wideRows]int{4, 2, 2}

// A kernelSet holds the float32 kernels of one instruction set.
type kernelSet struct {
	name  string
	lanes int
	// tiles is indexed by height-1, then by: one vector, one partial vector, two vectors, the second one partial.
	tiles [tileRows][4]func(*tileArgs)
	wide  [wideRows]func(*tileArgs)
	dots  func(*dotArgs)
	pack  func(*packArgs)
}

// kernelSets lists what this processor can run, best first, and kernels is the set in use.
var (
	kernelSets = append(simdKernels(), portableKernels())
	kernels    = kernelSets[0]
)

// panel returns the number of columns in a panel of B.
func (s *kernelSet) panel() int { return 2 * s.lanes }

// run computes the tiles that t describes.
func (s *kernelSet) run(t *tileArgs) {
	if t.width > s.panel() {
		s.wide[t.height-1](scratch.OnStack(t))
		return
	}
	shape := 0
	if t.tail = t.width; t.tail > s.lanes {
		shape, t.tail = 2, t.tail-s.lanes
	}
	if t.tail < s.lanes {
		shape++
	}
	s.tiles[t.height-1][shape](scratch.OnStack(t))
}
