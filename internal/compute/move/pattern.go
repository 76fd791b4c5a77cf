package move

import (
	"sync"

	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// minPicked is the fewest pieces in a job that repay compiling a pattern.
const minPicked = 2048

// A pattern copies cells that are made of a few short pieces, such as the channels of a pixel. The cells are neighbours
// in the destination, and evenly spaced in each source. It picks the bytes of several cells at once from whole vectors.
type pattern struct {
	pieces [16]piece
	n      int           // pieces in a cell
	size   int           // of a cell
	steps  [maxLoads]int // from cell to cell, in each source

	// What compile finds.
	kernels   *kernels
	cells     int // in a vector
	loads     []load
	loadRoom  [maxLoads]load
	loadSteps [maxLoads]int
	tables    [maxLoads][maxPickSize]byte
}

// A piece is size bytes of a source, at an offset from the place of its cell there.
type piece struct{ source, offset, size int }

// A load is a vector of a source, at an offset from the place of the first cell that it serves.
type load struct{ source, offset int }

var patterns = sync.Pool{New: func() any { return new(pattern) }}

func newPattern() *pattern {
	p, _ := patterns.Get().(*pattern)
	p.n, p.size = 0, 0
	return p
}

func (p *pattern) release() { patterns.Put(p) }

// add appends a piece to the cell.
func (p *pattern) add(source, offset, size int) {
	p.pieces[p.n] = piece{source, offset, size}
	p.n, p.size = p.n+1, p.size+size
}

// repeat makes the cell n of itself, step bytes apart in the sources, and reports whether that fits.
func (p *pattern) repeat(n, step int) bool {
	if n > len(p.pieces)/p.n || n*p.size > active.pickSize {
		return false
	}
	for i, pieces := 1, p.pieces[:p.n]; i < n; i++ {
		for _, first := range pieces {
			p.add(first.source, first.offset+i*step, first.size)
		}
	}
	return true
}

// compile prepares the pattern for runs of n cells, and reports whether picking beats moving piece by piece.
func (p *pattern) compile(k *kernels, n int) bool {
	p.kernels = k
	for p.cells = k.pickSize / p.size; p.cells > 0 && n >= 2*p.cells && p.cells*p.n > 2; p.cells /= 2 {
		if p.fillTables() {
			return len(p.loads) < p.cells*p.n
		}
	}
	return false
}

// fillTables reports whether there are loads enough for a vector of p.cells.
func (p *pattern) fillTables() bool {
	var lowest [maxLoads]int // the offset of each source's first byte, from which its vectors are counted
	for _, piece := range p.pieces[:p.n] {
		lowest[piece.source] = min(lowest[piece.source], piece.offset+min((p.cells-1)*p.steps[piece.source], 0))
	}
	p.loads = p.loadRoom[:0]
	at := 0
	for cell := range p.cells {
		for _, piece := range p.pieces[:p.n] {
			for i := range piece.size {
				offset := cell*p.steps[piece.source] + piece.offset + i
				within := (offset - lowest[piece.source]) & (p.kernels.pickSize - 1)
				table := p.tableOf(load{piece.source, offset - within})
				if table == nil {
					return false
				}
				table[at] = byte(within)
				at++
			}
		}
	}
	return true
}

// tableOf returns the table of a load, which it adds if it is new, or nil if there is no room.
func (p *pattern) tableOf(l load) *[maxPickSize]byte {
	for i, known := range p.loads {
		if known == l {
			return &p.tables[i]
		}
	}
	i := len(p.loads)
	if i == maxLoads {
		return nil
	}
	p.loads, p.loadSteps[i] = append(p.loads, l), p.cells*p.steps[l.source]
	for j := range p.tables[i] {
		p.tables[i][j] = noPick
	}
	return &p.tables[i]
}

// copy writes n cells. It moves those piece by piece for which a whole vector would reach past the end of a source, or
// of the n cells.
func (p *pattern) copy(dst *byte, sources []span, n int) {
	vector := p.kernels.pickSize
	first, last := 0, n-(vector+p.size-1)/p.size // the cells at which a vector may begin
	for _, l := range p.loads {
		switch room, step := sources[l.source].room-l.offset-vector, p.steps[l.source]; {
		case room < 0 && step < 0:
			first = max(first, (room+step+1)/step)
		case room < 0:
			last = -1
		case room < last*step:
			last = room / step
		}
	}
	if last < first {
		p.copyPieces(dst, sources, 0, n)
		return
	}
	var starts [maxLoads]*byte
	for i, l := range p.loads {
		starts[i] = add(sources[l.source].first, first*p.steps[l.source]+l.offset)
	}
	count := (last-first)/p.cells + 1
	p.kernels.pick[len(p.loads)-1](add(dst, first*p.size), scratch.OnStack(&starts[0]), &p.loadSteps[0], &p.tables[0][0],
		p.cells*p.size, count)
	p.copyPieces(dst, sources, 0, first)
	p.copyPieces(dst, sources, first+count*p.cells, n)
}

func (p *pattern) copyPieces(dst *byte, sources []span, lo, hi int) {
	if lo == hi {
		return
	}
	to := lo * p.size
	for _, piece := range p.pieces[:p.n] {
		step := p.steps[piece.source]
		p.kernels.copyRows(add(dst, to), add(sources[piece.source].first, lo*step+piece.offset), p.size, step, hi-lo,
			piece.size)
		to += piece.size
	}
}
