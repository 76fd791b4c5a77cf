package loop

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/reduce"
	"github.com/runnel-ml/runnel/internal/op"
)

// A program reduces in one of two ways.
//
// By rows: the axes are the last ones and hold few elements, so that a block is made of whole rows. A reduction then
// gives a narrow value, of one number for each row, which later steps may compute with and spread over the rows again.
//
// By tiles: each tile of blocks accumulates a partial result, and those are combined at the end. Tiles depend on the
// shape alone, so the result does not depend on the number of threads. No step can use it.

const (
	// maxRow is the longest row that is reduced in one block. A few of them fit in the second cache.
	maxRow = 1 << 14
	// foldLength is the length of a block, which is longer than usual to repay what a reduction costs for each.
	foldLength = 2048
	// minScalarRow is the shortest row that is quicker with a call of its own than with its number spread over it.
	minScalarRow = 32
	// minDirectRow is the shortest row that is quicker added to a partial result on its own than with its neighbours.
	minDirectRow = 256
	// A tile takes so many indices along the axes, which keeps the partial results a small part of the data.
	minTileRows, maxTileRows = 8, 64
)

// A reduction is what an instruction has in place of a loop if it reduces.
type reduction struct {
	reduce.Loops[float32]
	how        fold.Op
	mean, keep bool
}

// newReduction returns nil if the op is not a reduction that programs take.
func newReduction(name string, keep bool) *reduction {
	how, ok := map[string]fold.Op{"Sum": fold.Sum, "Mean": fold.Sum, "Prod": fold.Prod, "Max": fold.Max, "Min": fold.Min}[name]
	if !ok {
		return nil
	}
	return &reduction{reduce.RealLoops[float32](how), how, name == "Mean", keep}
}

// finish turns the combinations of count elements each into results.
func (r *reduction) finish(results []float32, count int) {
	if r.mean {
		vec.DivScalar(results, results, float32(count))
	}
}

// Axes is the run of axes, From up to To, over which a chain reduces.
type Axes struct{ From, To int }

func (a Axes) list() []int {
	axes := make([]int, a.To-a.From)
	for i := range axes {
		axes[i] = a.From + i
	}
	return axes
}

// split returns the number of elements before, along and after the axes.
func (a Axes) split(shape []int) (before, count, after int) {
	return dense.Count(shape[:a.From]), dense.Count(shape[a.From:a.To]), dense.Count(shape[a.To:])
}

// ByRows reports whether a program may go on to use a reduction of the given shape.
func (a Axes) ByRows(shape []int) bool {
	_, count, after := a.split(shape)
	return after == 1 && count <= maxRow
}

// Suit reports whether a reduction of the given shape is at least as quick in a program as on its own.
func (a Axes) Suit(shape []int) bool {
	before, count, after := a.split(shape)
	return before > 0 && count > 0 && (a.ByRows(shape) || count >= 2*minTileRows && count*after >= minRun)
}

// appendReduced appends shape without the axes, or with them as 1.
func (a Axes) appendReduced(dst, shape []int, keep bool) []int {
	dst = append(dst, shape[:a.From]...)
	for i := a.From; i < a.To && keep; i++ {
		dst = append(dst, 1)
	}
	return append(dst, shape[a.To:]...)
}

// checkReduced returns an error unless the program can reduce a tensor of the given shape.
func (ch *Chain) checkReduced(shape []int) error {
	n, err := dense.CheckShape(dense.Float32, shape)
	if err == nil && (n == 0 || ch.axes.To > len(shape) || ch.continues && !ch.axes.ByRows(shape)) {
		err = status.Invalidf("the program cannot reduce axes %v of shape %s", ch.axes.list(), dense.FormatShape(shape))
	}
	return err
}

// folding is how a sweep reduces. Its zero value stands for a sweep that does not.
type folding struct {
	Axes
	before, count, after int
	byRows               bool

	blocks       int // for each index before the axes
	tiles, grain int // how many tiles those make, and the blocks in each
}

func newFolding(a Axes, shape []int) folding {
	f := folding{Axes: a, byRows: a.ByRows(shape)}
	f.before, f.count, f.after = a.split(shape)
	return f
}

func (f *folding) byTiles() bool { return f.count > 0 && !f.byRows }

// runTiles runs a sweep of so many blocks that reduces by tiles, where grain blocks are worth a thread's while.
func (s *sweep) runTiles(c *op.Call, out []dense.Tensor, blocks, grain int) {
	f, p := &s.fold, s.program
	f.blocks = blocks / f.before
	rows := min(max(f.count/minTileRows, minTileRows), maxTileRows)
	f.grain = max(grain, team.Tiles(f.blocks*rows, f.count))
	f.tiles = team.Tiles(f.blocks, f.grain)
	for o := range out {
		if results := &s.operands[p.inputs+o]; results.narrow && f.tiles > 1 {
			results.data = unsafe.Pointer(unsafe.SliceData(op.Scratch[float32](c, f.tiles*out[o].Len())))
		}
	}
	c.Stop().Run(f.before*f.tiles, max(1, grain/f.blocks), s)
	for o := range out {
		r := p.steps[p.written[o]].reduction
		if r == nil {
			continue
		}
		results := dense.Data[float32](out[o])
		switch partial := slice[float32](s.operands[p.inputs+o].data, f.tiles*len(results)); {
		case f.tiles == 1:
		case f.after == 1:
			r.Rows(results, partial, f.tiles)
		default:
			for i := 0; i < len(results); i += f.after {
				r.Columns(results[i:i+f.after], partial[i*f.tiles:], f.tiles, f.after)
			}
		}
		r.finish(results, f.count)
	}
}

// runTile computes the partial results of one tile.
func (w *worker) runTile(s *sweep, tile int) {
	f, p := &s.fold, s.program
	for o, written := range p.written {
		if r := p.steps[written].reduction; r != nil {
			results := slice[float32](s.operands[p.inputs+o].data, (tile+1)*f.after)[tile*f.after:]
			move.Fill(move.FlatOf(results), dense.At(dense.Float32, unsafe.Pointer(&r.Identity), nil, 1))
		}
	}
	base, first := tile/f.tiles*f.blocks, tile%f.tiles*f.grain
	w.tile = tile
	w.run(s, base+first, base+min(first+f.grain, f.blocks))
}

// narrowOffset returns where the block that starts at the given element has its place in a narrow output.
func (w *worker) narrowOffset(f *folding, start int) int {
	if f.byRows {
		return start / f.count
	}
	return w.tile*f.after + start%f.after
}

// fold runs a step that reads or writes a narrow value, on count indices along the sweep's axis.
func (w *worker) fold(s *sweep, step *step, count int) {
	f, n, r := &s.fold, count*s.inner, step.reduction
	if r == nil {
		if step.narrow {
			w.apply(s, step, count, n/f.count)
		} else {
			w.applySpread(s, step, count)
		}
		return
	}
	x, dst := slice[float32](w.widened(s, step, 0, count), n), w.slots[step.dst].at
	if f.byRows {
		results := slice[float32](dst, n/f.count)
		r.Rows(results, x, f.count)
		r.finish(results, f.count)
		return
	}
	width := min(n, f.after) // a block may be a part of one row
	if width < minDirectRow && n > width {
		rows := x
		if x = slice[float32](w.spare[0].room(4*width), width); width == 1 {
			r.Rows(x, rows, n)
		} else {
			r.Columns(x, rows, n/width, width)
		}
	}
	fold.Accumulate(r.how, slice[float32](dst, width), x, len(x)/width, width)
}

// applySpread runs a step in which each number of a narrow operand stands for its whole row.
func (w *worker) applySpread(s *sweep, step *step, count int) {
	l, n, width := step.loop, count*s.inner, s.fold.count
	var at [3]unsafe.Pointer
	if width < minScalarRow || step.spread&^l.scalars != 0 {
		for i := range step.arity {
			at[i] = w.widened(s, step, i, count)
		}
		l.call(w.slots[step.dst].at, at[0], at[1], at[2], n, 0)
		return
	}
	var strides [3]int
	for i := range step.arity {
		if at[i], strides[i] = w.vector(s, step.args[i], count), step.types[i].Size(); step.spread>>i&1 == 0 {
			strides[i] *= width
		}
	}
	for row, dst := 0, w.slots[step.dst].at; row < n/width; row++ {
		l.run(unsafe.Add(dst, row*width*step.types[3].Size()), unsafe.Add(at[0], row*strides[0]),
			unsafe.Add(at[1], row*strides[1]), unsafe.Add(at[2], row*strides[2]), width, step.spread)
	}
}

// widened returns the block of a step's operand i at full width.
func (w *worker) widened(s *sweep, step *step, i, count int) unsafe.Pointer {
	x, n := w.vector(s, step.args[i], count), count*s.inner
	if step.spread>>i&1 == 0 {
		return x
	}
	dst := w.spare[i].room(step.types[i].Size() * n)
	spread(dst, x, step.types[i], n/s.fold.count, s.fold.count)
	return dst
}
