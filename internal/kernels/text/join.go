package text

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/kernels/internal/short"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define("StringJoin", joinShape, separated(stringJoin))
	define("ReduceJoin", reduceJoinShape, separated(reduceJoin))
	define("UnsortedSegmentJoin", segmentJoinShape, separated(segmentJoin))
	define("StringNGrams", func(s *op.Infer) error {
		s.WithRank(0, 1)
		s.Set(0, op.Unknown)
		s.Set(1, s.WithRank(1, 1)...)
		return nil
	}, stringNGrams)
}

func separated(run func(c *op.Call, separator string) error) func(*op.Node) (op.Kernel, error) {
	return func(n *op.Node) (op.Kernel, error) {
		separator := n.Str("separator")
		return func(c *op.Call) error { return run(c, separator) }, nil
	}
}

func joinShape(s *op.Infer) error {
	shape := op.Dims()
	for i := range s.NumInputs() {
		switch {
		case len(s.Dims(i)) == 0:
		case shape.Rank() == 0:
			shape = s.Input(i)
		case shape.Compatible(s.Input(i)):
			shape = shape.Merge(s.Input(i))
		default:
			return status.Invalidf("inputs must be scalars or have one shape, but have %s and %s", shape, s.Input(i))
		}
	}
	s.SetShape(0, shape)
	return nil
}

func stringJoin(c *op.Call, separator string) error {
	cost := 0
	for _, t := range c.In {
		cost += costOf(strs(t))
	}
	return write(c, strs(c.Output(0)), cost, func(w *writer, lo, hi int) error {
		var room [8][]string
		columns := room[:0]
		for _, t := range c.In {
			columns = append(columns, strs(t))
		}
		for i := lo; i < hi; i++ {
			size := len(columns) * len(separator)
			for _, in := range columns {
				size += len(in[min(i, len(in)-1)])
			}
			w.grow(size + short.Slack)
			text, n := w.text[:cap(w.text)], len(w.text)
			for _, in := range columns {
				n += short.Copy(text[n:], in[min(i, len(in)-1)])
				n += short.Copy(text[n:], separator)
			}
			w.text = w.text[:n-min(size, len(separator))]
			w.end()
		}
		return nil
	})
}

// joinedAxes returns the given axes, none of them negative.
func joinedAxes(axes []int, rank int) ([]int, error) {
	for i, given := range axes {
		axis, err := op.Axis(given, rank)
		if err != nil {
			return nil, status.Errorf(status.OutOfRange, "%w", err)
		}
		if axes[i] = axis; slices.Contains(axes[:i], axis) {
			return nil, status.Invalidf("axis %d is given twice", axis)
		}
	}
	return axes, nil
}

func reduceJoinShape(s *op.Infer) error {
	in, out := s.Dims(0), []int{}
	axes := op.Must(joinedAxes(s.IntValues(1), len(in)))
	for axis, size := range in {
		if !slices.Contains(axes, axis) {
			out = append(out, size)
		} else if s.Bool("keep_dims") {
			out = append(out, 1)
		}
	}
	s.Set(0, out...)
	return nil
}

func reduceJoin(c *op.Call, separator string) error {
	out := c.Output(0)
	if c.In[0].Len() == 0 {
		out.Zero()
		return nil
	}
	shape := c.In[0].Shape()
	joined := op.Must(joinedAxes(c.In[1].Ints(), len(shape)))
	var kept []int
	for axis := range slices.Backward(shape) {
		if !slices.Contains(joined, axis) {
			kept = append(kept, axis)
		}
	}
	in, starts, steps := strs(c.In[0]), offsets(shape, kept), offsets(shape, joined)
	adjacent := steps[len(steps)-1] == len(steps)-1 && slices.IsSorted(steps)
	return write(c, strs(out), len(steps)*costOf(in), func(w *writer, lo, hi int) error {
		for _, start := range starts[lo:hi] {
			parts := in[start:][:len(steps)]
			if !adjacent {
				parts = w.someParts(len(steps))
				for j, step := range steps {
					parts[j] = in[start+step]
				}
			}
			w.join(parts, separator)
		}
		return nil
	})
}

// offsets returns the flat index of every position along the given axes, the first of which varies fastest.
func offsets(shape, axes []int) []int {
	all, strides := []int{0}, dense.Strides(shape)
	for _, axis := range axes {
		inner := all
		for i := 1; i < shape[axis]; i++ {
			for _, at := range inner {
				all = append(all, at+i*strides[axis])
			}
		}
	}
	return all
}

func segmentJoinShape(s *op.Infer) error {
	s.Scalars(2)
	in, ids := s.Dims(0), s.Dims(1)
	if len(ids) > len(in) || !op.Dims(in[:len(ids)]...).Compatible(s.Input(1)) {
		return status.Invalidf("the shape of segment_ids, %s, must start that of inputs, %s", s.Input(1), s.Input(0))
	}
	s.Set(0, slices.Concat(s.ShapeValue(2), in[len(ids):])...)
	return nil
}

func segmentJoin(c *op.Call, separator string) error {
	out := c.Output(0)
	checkSize(c.In[0].TextSize() + c.In[0].Len()*len(separator))
	in, ids, width := strs(c.In[0]), c.In[1].Ints(), dense.Count(out.Shape()[1:])
	for i, id := range ids {
		if id < 0 || id >= out.Dim(0) {
			return status.Invalidf("segment_ids[%d] is %d, out of the range [0, %d)", i, id, out.Dim(0))
		}
	}
	if out.Len() == 0 {
		return nil
	}
	starts, members := limit.Make[int](out.Dim(0)+1), make([]int, len(ids)) // a counting sort by segment
	for _, id := range ids {
		starts[id]++
	}
	for id := range out.Dim(0) {
		starts[id+1] += starts[id]
	}
	for i := len(ids) - 1; i >= 0; i-- {
		starts[ids[i]]--
		members[starts[ids[i]]] = i
	}
	return write(c, strs(out), (1+len(ids)/out.Dim(0))*costOf(in), func(w *writer, lo, hi int) error {
		for i := lo; i < hi; i++ {
			segment, column := members[starts[i/width]:starts[i/width+1]], i%width
			parts := w.someParts(len(segment))
			for j, row := range segment {
				parts[j] = in[row*width+column]
			}
			for len(parts) > 0 && parts[0] == "" { // no separator comes before the first text
				parts = parts[1:]
			}
			w.join(parts, separator)
		}
		return nil
	})
}

type nGrams struct {
	separator, left, right string
	widths                 []int
	pad                    int // negative for as much as each width can use
	keepShort              bool
}

func stringNGrams(n *op.Node) (op.Kernel, error) {
	g := nGrams{
		n.Str("separator"), n.Str("left_pad"), n.Str("right_pad"),
		n.Ints("ngram_widths"), n.Int("pad_width"), n.Bool("preserve_short_sequences"),
	}
	if g.pad > maxWidth || slices.ContainsFunc(g.widths, func(w int) bool { return w < 1 || w > maxWidth }) {
		return nil, status.Invalidf("ngram_widths %v must be positive, and like pad_width %d at most %d",
			g.widths, g.pad, maxWidth)
	}
	return g.run, nil
}

func (g nGrams) run(c *op.Call) error {
	tokens, ends := strs(c.In[0]), make([]int, c.In[1].Len())
	var splits []int
	if len(ends) > 0 {
		splits = op.Must(rows.Splits(c.In[1], len(tokens)))
	}
	total, meter := 0, c.Stop().Meter()
	for i := 1; i < len(splits) && len(tokens) > 0; i++ {
		meter.Add(len(g.widths))
		length := splits[i] - splits[i-1]
		for _, width := range g.widths {
			count := max(length+2*g.padding(width)-width+1, 0)
			if size := 1 + len(g.separator) + max(len(g.left), len(g.right)); count > blockBytes/size/width {
				checkSize(count, width, size)
			}
			total += count
		}
		if g.keepShort && length > 0 && total == ends[i-1] {
			if g.pad < 0 {
				return status.Invalidf("pad_width is %d, but without ngram_widths it cannot be negative", g.pad)
			}
			total++
		}
		ends[i] = total
	}
	grams := strs(c.NewOutput(0, total))
	rows.SetInts(c, 1, ends)
	if total == 0 {
		return nil
	}
	c.For(len(ends)-1, team.Grain((1+total/len(ends))*2*costOf(tokens)), func(lo, hi int) {
		w := newWriter(c, grams[ends[lo]:ends[hi]])
		for i := lo; i < hi; i++ {
			if ends[i+1] > ends[i] {
				g.write(w, tokens[splits[i]:splits[i+1]])
			}
		}
		w.close()
	})
	return nil
}

func (g nGrams) padding(width int) int {
	if g.pad < 0 {
		return width - 1
	}
	return min(width-1, g.pad)
}

// write writes the n-grams of a row that has some: its windows, or else all of it.
func (g nGrams) write(w *writer, row []string) {
	short, meter := true, w.stop.Meter()
	for _, width := range g.widths {
		meter.Add(len(row))
		for rest := g.padded(w, row, g.padding(width)); len(rest) >= width; rest, short = rest[1:], false {
			meter.Add(width)
			w.join(rest[:width], g.separator)
		}
	}
	if short {
		w.join(g.padded(w, row, g.pad), g.separator)
	}
}

func (g nGrams) padded(w *writer, row []string, pad int) []string {
	if pad == 0 {
		return row
	}
	parts := w.someParts(len(row) + 2*pad)
	for i := range pad {
		parts[i], parts[len(parts)-1-i] = g.left, g.right
	}
	copy(parts[pad:], row)
	return parts
}
