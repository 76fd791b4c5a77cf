package text

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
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

// join is strings.Join within the limits.
func join(parts []string, separator string) string {
	size := 0
	for _, part := range parts {
		size += len(part) + len(separator)
	}
	checkSize(size)
	return strings.Join(parts, separator)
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
	out, parts := strs(c.Output(0)), make([]string, len(c.In))
	for i := range out {
		for j, t := range c.In {
			parts[j] = strs(t)[min(i, t.Len()-1)]
		}
		out[i] = join(parts, separator)
		checkAt(c, i, out[i])
	}
	return nil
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
	steps := offsets(shape, joined)
	in, parts := strs(c.In[0]), make([]string, len(steps))
	for i, start := range offsets(shape, kept) {
		c.Check()
		for j, step := range steps {
			parts[j] = in[start+step]
		}
		strs(out)[i] = join(parts, separator)
	}
	return nil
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
	joined, width := limit.Make[[]byte](out.Len()), dense.Count(out.Shape()[1:])
	for i, id := range c.In[1].Ints() {
		if id < 0 || id >= out.Dim(0) {
			return status.Invalidf("segment_ids[%d] is %d, out of the range [0, %d)", i, id, out.Dim(0))
		}
		for j, s := range strs(c.In[0])[i*width:][:width] {
			text := &joined[id*width+j]
			if len(*text) > 0 {
				*text = append(*text, separator...)
			}
			*text = append(*text, s...)
		}
	}
	for i, text := range joined {
		strs(out)[i] = string(text)
	}
	return nil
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
	tokens, grams := strs(c.In[0]), []string{}
	ends := make([]int, c.In[1].Len())
	if len(ends) > 0 {
		splits := op.Must(rows.Splits(c.In[1], len(tokens)))
		for i := 1; i < len(splits) && len(tokens) > 0; i++ {
			row := tokens[splits[i-1]:splits[i]]
			for _, width := range g.widths {
				grams = g.appendWindows(c, grams, row, width)
			}
			if g.keepShort && len(row) > 0 && len(grams) == ends[i-1] {
				if g.pad < 0 {
					return status.Invalidf("pad_width is %d, but without ngram_widths it cannot be negative", g.pad)
				}
				grams = append(grams, join(g.padded(row, g.pad), g.separator))
			}
			ends[i] = len(grams)
		}
	}
	c.SetOutput(0, dense.Of(grams))
	rows.SetInts(c, 1, ends)
	return nil
}

func (g nGrams) appendWindows(c *op.Call, grams, row []string, width int) []string {
	c.Check()
	pad := width - 1
	if g.pad >= 0 {
		pad = min(pad, g.pad)
	}
	row = g.padded(row, pad)
	count := max(len(row)-width+1, 0)
	checkSize(count, width, 1+len(g.separator)+max(len(g.left), len(g.right)))
	grams = limit.Grow(grams, count)
	for ; len(row) >= width; row = row[1:] {
		c.Check()
		grams = append(grams, join(row[:width], g.separator))
	}
	return grams
}

func (g nGrams) padded(row []string, pad int) []string {
	if pad == 0 {
		return row
	}
	checkSize(2*pad+len(row), dense.String.Size())
	return slices.Concat(slices.Repeat([]string{g.left}, pad), row, slices.Repeat([]string{g.right}, pad))
}
