package random

import (
	"sync"

	"github.com/runnel-ml/runnel/internal/compute/vmath"
)

// sheafWidth is how many streams are made together, and sheafDepth how many blocks of each at most.
const sheafWidth, sheafDepth = 64, 12

// A sheaf is the streams of some neighbouring samples. When one of them first needs a block, or the normal numbers or
// the logarithms of one, that is made in vectors for it and for all that follow. Past the depth, each makes its own.
type sheaf struct {
	philox
	count   int
	starts  [sheafWidth]uint64 // of the streams
	offsets [sheafWidth]uint64
	rows    [sheafDepth]row
	spare   row
}

// A row is one block of each stream, and the pair of numbers of each kind that it makes.
type row struct {
	made    [kinds]bool
	blocks  [sheafWidth]vmath.Block
	numbers [kinds][sheafWidth]vmath.Block
}

type kind int

const (
	uniforms   kind = iota
	logarithms      // of those
	gaussians
	kinds
)

var sheaves = sync.Pool{New: func() any { return new(sheaf) }}

// reset begins count streams, whose starts the caller sets.
func (s *sheaf) reset(p philox, count int) {
	s.philox, s.count = p, count
	for i := range s.rows {
		s.rows[i].made = [kinds]bool{}
	}
}

// pair returns the numbers that a block of a stream makes. The streams must be used in order.
func (s *sheaf) pair(k kind, stream, block int) [2]float64 {
	r, end := &s.spare, stream+1
	if block < sheafDepth {
		r, end = &s.rows[block], s.count
	} else {
		r.made = [kinds]bool{}
	}
	if !r.made[k] {
		s.make(r, k, stream, end, block)
	}
	return view[[2]float64](r.numbers[k][:])[stream]
}

func (s *sheaf) make(r *row, k kind, from, to, block int) {
	blocks, numbers := r.blocks[from:to], r.numbers[k][from:to]
	if r.made == [kinds]bool{} {
		for i, start := range s.starts[from:to] {
			s.offsets[i] = start + uint64(block)
		}
		s.Blocks(blocks, s.offsets[:])
	}
	if r.made[k] = true; k == gaussians {
		vmath.Normal.Wide(view[[2]float64](numbers), blocks)
		return
	}
	if vmath.Uniform.Wide(view[float64](numbers), view[uint64](blocks)); k == logarithms {
		vmath.Log.Wide(view[float64](numbers), view[float64](numbers))
	}
}

// stream hands out the numbers of one stream of a sheaf. A block makes two of one distribution, and the second is used
// first.
type stream struct {
	*sheaf
	index, used           int
	uniformAt, normalAt   int // the blocks whose first numbers wait
	hasUniform, hasNormal bool
}

func (s *stream) take(k kind, at *int, waits *bool) float64 {
	if *waits = !*waits; !*waits {
		return s.pair(k, s.index, *at)[0]
	}
	*at = s.used
	s.used++
	return s.pair(k, s.index, *at)[1]
}

func (s *stream) uniform() float64 { return s.take(uniforms, &s.uniformAt, &s.hasUniform) }
func (s *stream) normal() float64  { return s.take(gaussians, &s.normalAt, &s.hasNormal) }

// logUniform is the logarithm of uniform.
func (s *stream) logUniform() float64 { return s.take(logarithms, &s.uniformAt, &s.hasUniform) }
