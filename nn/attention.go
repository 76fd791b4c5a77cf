package nn

import (
	"math"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

// Attention is multi-head attention by scaled dot products.
type Attention struct {
	Query, Key, Value             *runnel.Variable // [width, heads, size]
	QueryBias, KeyBias, ValueBias *runnel.Variable // [heads, size]
	Output                        *runnel.Variable // [heads, size, width]
	OutputBias                    *runnel.Variable // [width]
}

// NewAttention returns a layer for vectors of the given width, with so many heads of the given size.
func NewAttention(p *Params, width, heads, size int) *Attention {
	init := glorot(width, heads*size)
	project := func(p *Params) (kernel, bias *runnel.Variable) {
		return p.New("kernel", init, width, heads, size), p.New("bias", Fill(0), heads, size)
	}
	l := new(Attention)
	l.Query, l.QueryBias = project(p.In("query"))
	l.Key, l.KeyBias = project(p.In("key"))
	l.Value, l.ValueBias = project(p.In("value"))
	l.Output, l.OutputBias = p.New("output/kernel", init, heads, size, width), p.New("output/bias", Fill(0), width)
	return l
}

// Call lets each step of x, [batch, steps, width], attend to memory, [batch, memory steps, width], which may be x.
// The mask is nil, or true where a step may look: it broadcasts to [batch, heads, steps, memory steps].
func (l *Attention) Call(s *runnel.Scope, x, memory, mask *runnel.Tensor) *runnel.Tensor {
	project := func(x *runnel.Tensor, kernel, bias *runnel.Variable) *runnel.Tensor {
		return ops.Add(s, ops.Einsum(s, "btw,whd->bthd", x, kernel.Read(s)), bias)
	}
	query := ops.Mul(s, project(x, l.Query, l.QueryBias), 1/math.Sqrt(float64(l.Query.Shape().Dim(-1))))
	scores := ops.Einsum(s, "bthd,bmhd->bhtm", query, project(memory, l.Key, l.KeyBias))
	if mask != nil {
		hidden := -1e9 // finite, so that a step that may see nothing gives no NaN
		if scores.DType() == runnel.Float16 {
			hidden = -65504
		}
		scores = ops.Where(s, mask, scores, hidden)
	}
	mixed := ops.Einsum(s, "bhtm,bmhd->bthd", ops.Softmax(s, scores), project(memory, l.Value, l.ValueBias))
	return ops.Add(s, ops.Einsum(s, "bthd,hdw->btw", mixed, l.Output.Read(s)), l.OutputBias)
}

// CausalMask returns the mask by which each step of x, [batch, steps, width], sees only itself and those before it.
func CausalMask(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
	steps := ops.Range(s, 0, dim(s, x, 1), 1)
	return ops.GreaterEqual(s, ops.ExpandDims(s, steps, 1), steps)
}

// dim returns the size of an axis as an int32 scalar, which works where a trace leaves it open.
func dim(s *runnel.Scope, x *runnel.Tensor, axis int32) *runnel.Tensor {
	return ops.Gather(s, ops.Shape(s, x), runnel.Scalar(axis), 0)
}
