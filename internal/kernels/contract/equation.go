package contract

import (
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// ellipsis is the one byte that stands for "..." in parsed subscripts.
const ellipsis = "."

// An equation is the subscripts of Einsum's one or two inputs and of its output. Each byte is a label.
type equation struct {
	inputs []string
	output string
}

func parseEquation(text string) (equation, error) {
	sides := strings.Split(strings.ReplaceAll(text, "...", ellipsis), "->")
	if len(sides) != 2 {
		return equation{}, status.Invalidf("equation %q must have exactly one ->", text)
	}
	e := equation{strings.Split(sides[0], ","), sides[1]}
	if len(e.inputs) > 2 {
		return e, status.Invalidf("equation %q has %d inputs, and may have 1 or 2", text, len(e.inputs))
	}
	for _, subscripts := range append([]string{e.output}, e.inputs...) {
		if strings.Count(subscripts, ellipsis) > 1 {
			return e, status.Invalidf("equation %q has more than one ellipsis in an operand", text)
		}
	}
	for i := range len(e.output) {
		if label := e.output[i : i+1]; label != ellipsis && !strings.Contains(strings.Join(e.inputs, ""), label) {
			return e, status.Invalidf("equation %q has the label %q in its output but in no input", text, label)
		}
	}
	return e, nil
}

func (e equation) String() string {
	return strings.ReplaceAll(strings.Join(e.inputs, ",")+"->"+e.output, ellipsis, "...")
}

// A binding is an equation applied to shapes. The axes under an ellipsis get labels of their own, from firstBroadcast
// for the last one upwards.
type binding struct {
	inputs [][]int // the label of each axis
	output []int
	sizes  map[int]int // by label; may be unknown
}

const firstBroadcast = 256

func labelsOf(subscripts string, broadcast int) []int {
	var labels []int
	for _, label := range []byte(subscripts) {
		if label != ellipsis[0] {
			labels = append(labels, int(label))
			continue
		}
		for i := broadcast - 1; i >= 0; i-- {
			labels = append(labels, firstBroadcast+i)
		}
	}
	return labels
}

func (e equation) bind(shapes [][]int) (*binding, error) {
	b := &binding{sizes: map[int]int{}}
	var batch []int
	for i, dims := range shapes {
		at := strings.Index(e.inputs[i], ellipsis)
		named := len(labelsOf(e.inputs[i], 0))
		if len(dims) < named || len(dims) > named && at < 0 {
			return nil, status.Invalidf("input %d has shape %s, but equation %q gives it %d labels",
				i, dense.FormatShape(dims), e, named)
		}
		if at >= 0 {
			var err error
			if batch, err = op.Broadcast(nil, batch, dims[at:at+len(dims)-named]); err != nil {
				return nil, status.Invalidf("batch %w", err)
			}
		}
		b.inputs = append(b.inputs, labelsOf(e.inputs[i], len(dims)-named))
		for axis, label := range b.inputs[i] {
			size, seen := b.sizes[label]
			if seen && label < firstBroadcast && !op.CompatibleDims(size, dims[axis]) {
				return nil, status.Invalidf("label %q of equation %q has the sizes %d and %d",
					rune(label), e, size, dims[axis])
			}
			if !seen || size == op.Unknown {
				b.sizes[label] = dims[axis]
			}
		}
	}
	if len(batch) > 0 && !strings.Contains(e.output, ellipsis) {
		return nil, status.Invalidf("the output of equation %q needs an ellipsis for the batch dimensions %s",
			e, dense.FormatShape(batch))
	}
	for i, size := range batch {
		b.sizes[firstBroadcast+len(batch)-1-i] = size
	}
	b.output = labelsOf(e.output, len(batch))
	return b, nil
}

func (b *binding) outputDims() []int {
	return xslices.Map(b.output, func(label int) int { return b.sizes[label] })
}

// labelsIn returns the labels of subscripts that occur in others, once each and without the ellipsis.
func labelsIn(subscripts, others string) string {
	var kept []byte
	for i, label := range []byte(subscripts) {
		if label != ellipsis[0] && strings.IndexByte(subscripts, label) == i && strings.IndexByte(others, label) >= 0 {
			kept = append(kept, label)
		}
	}
	return string(kept)
}

// spelledOut replaces an ellipsis that only one of two inputs has by unused letters, if that input's rank is known.
func (e equation) spelledOut(g *op.Backward) equation {
	if len(e.inputs) != 2 || strings.Count(e.inputs[0]+e.inputs[1], ellipsis) != 1 {
		return e
	}
	i := strings.Count(e.inputs[1], ellipsis)
	n := g.Input(i).Shape().Rank() - len(e.inputs[i]) + 1
	unused := strings.Map(func(r rune) rune {
		if strings.ContainsRune(e.inputs[0]+e.inputs[1], r) {
			return -1
		}
		return r
	}, "abcdefghijklmnopqrstuvwxyz")
	if !g.Input(i).Shape().Ranked || n > len(unused) {
		return e
	}
	spell := strings.NewReplacer(ellipsis, unused[:n]).Replace
	return equation{[]string{spell(e.inputs[0]), spell(e.inputs[1])}, spell(e.output)}
}

// grad emits the gradient of each input: the contraction of the output's gradient with the other input.
func (e equation) grad(g *op.Backward) {
	e = e.spelledOut(g)
	einsum := func(e equation, inputs ...op.Value) op.Value {
		return g.OpWith("Einsum", op.Attrs{"equation": e.String()}, inputs...)
	}
	batch := ""
	if strings.Contains(e.output, ellipsis) {
		batch = ellipsis
	}
	for i, own := range e.inputs {
		if !g.Wants(i) {
			continue
		}
		x, known, values := g.Input(i), []string{e.output}, []op.Value{g.Upstream(0)}
		if len(e.inputs) == 2 {
			known, values = append(known, e.inputs[1-i]), append(values, g.Conj(g.Input(1-i)))
		}
		// The gradient is first made with its batch dimensions in front, where they can be summed like any others.
		reached, all := batch+labelsIn(own, strings.Join(known, "")), batch+labelsIn(own, own)
		grad := einsum(equation{known, reached}, values...)
		if reached == own || reached == batch+own {
			if batch == "" {
				g.Set(i, grad)
			} else {
				g.SetBroadcast(i, grad)
			}
			continue
		}
		ones := einsum(equation{[]string{own}, all}, g.Op("OnesLike", x))
		grad = einsum(equation{[]string{reached, all}, all}, grad, ones)
		if batch != "" {
			shape := g.ShapeOf(ones)
			axes := g.Ops("BroadcastGradientArgs", nil, shape, g.ShapeOf(grad))[0]
			grad = g.Op("Reshape", g.Op("Sum", grad, axes), shape)
		}
		g.Set(i, einsum(equation{[]string{all}, own}, grad))
	}
}
