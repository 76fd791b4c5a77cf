package fused

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// _Attention is softmax(scale * q·kᵀ + mask)·v.
//
// Each head is read where it lies, by strides, and its scores are made, normalised and used while they are in cache.
// So nothing is transposed, and the scores of a long sequence never exist whole.

// The roles of the axes.
const (
	batch = iota
	head
	position
	depth
)

// AttentionAxes lists, for each operand and for the result, its axes of the batch, the head, the position and the depth.
type AttentionAxes struct{ Q, K, V, Y []int }

func init() {
	op.Define("_Attention", op.Def{
		Signature: &op.Signature{
			Inputs:  append(float32s("q", "k", "v"), list("mask", "N")), // none, or one that broadcasts over the scores
			Outputs: float32s("y"),
			Attrs: []op.AttrDef{
				{Name: "N", Kind: "int"}, structAttr[AttentionAxes]("axes"), {Name: "scale", Kind: "float"},
				{Name: "divide", Kind: "bool", Default: false}, // by the scale
			},
		},
		Shape: attentionShape, Kernel: attentionKernel,
	})
}

func attentionShape(s *op.Infer) error {
	var sizes [3][4]int
	a := op.Get[AttentionAxes](s.Attrs, "axes")
	for i, axes := range [][]int{a.Q, a.K, a.V} {
		if !isPermutation(axes) || !isPermutation(a.Y) || a.Y[depth] != 3 {
			return status.Invalidf("the axes cannot be %s", op.FormatAttr(a))
		}
		for role, axis := range axes {
			sizes[i][role] = s.WithRank(i, 4)[axis]
		}
	}
	q, k, v := sizes[0], sizes[1], sizes[2]
	for _, role := range []int{batch, head} {
		q[role] = s.Same("batches or heads", q[role], s.Same("batches or heads", k[role], v[role]))
	}
	s.Same("depths of queries and keys", q[depth], k[depth])
	scores := []int{q[batch], q[head], q[position], s.Same("numbers of keys and values", k[position], v[position])}
	if s.NumInputs() > 3 && !op.Dims(s.Broadcast(s.WithRank(3, 4), scores)...).Compatible(op.Dims(scores...)) {
		return status.Invalidf("a mask of shape %s does not fit scores of shape %s", s.Input(3), op.Dims(scores...))
	}
	q[depth] = v[depth]
	y := make([]int, 4)
	for role, axis := range a.Y {
		y[axis] = q[role]
	}
	s.Set(0, y...)
	return nil
}

// operand is a tensor with its sizes and strides in the order batch, head, position, depth.
type operand struct {
	data         []float32
	size, stride [4]int
}

func newOperand(t dense.Tensor, axes []int) operand {
	o := operand{data: data(t)}
	for role, axis := range axes {
		if o.size[role] = t.Dim(axis); o.size[role] > 1 || role == depth {
			o.stride[role] = dense.Count(t.Shape()[axis+1:])
		}
	}
	return o
}

// rows returns n positions of one head, starting at the given one.
func (o *operand) rows(b, h, first, n int) gemm.Matrix[float32] {
	return gemm.Matrix[float32]{
		Data: o.data[b*o.stride[batch]+h*o.stride[head]+first*o.stride[position]:],
		Rows: n, Cols: o.size[depth], RowStride: o.stride[position], ColStride: o.stride[depth],
	}
}

type attentionJob struct {
	q, k, v, y, mask operand
	scale            float32
	divide           bool
	blocks           int // of queries, in each head
	stop             team.Stop
}

// blockRows is the number of queries whose scores exist at once.
const blockRows = 144

var attentionLoop = team.Loop[attentionJob]{Body: (*attentionJob).run}

func attentionKernel(n *op.Node) (op.Kernel, error) {
	axes, scale, divide := op.Get[AttentionAxes](n.Attrs, "axes"), n.Float("scale"), n.Bool("divide")
	return func(c *op.Call) error {
		y := c.Output(0)
		if c.In[0].Len() == 0 || c.In[2].Len() == 0 {
			return withoutScores(c, y)
		}
		j := attentionJob{
			q: newOperand(c.In[0], axes.Q), k: newOperand(c.In[1], axes.K), v: newOperand(c.In[2], axes.V),
			y: newOperand(y, axes.Y), scale: scale, divide: divide, stop: c.Stop(),
		}
		if len(c.In) > 3 {
			j.mask = newOperand(c.In[3], []int{batch, head, position, depth})
		}
		j.blocks = team.Tiles(j.q.size[position], blockRows)
		work := min(blockRows, j.q.size[position]) * j.k.size[position] * j.q.size[depth]
		attentionLoop.Run(j.stop, j.q.size[batch]*j.q.size[head]*j.blocks, team.Grain(work/8), j)
		return nil
	}, nil
}

func withoutScores(c *op.Call, y dense.Tensor) error {
	if y.Len() > 0 && c.In[2].Len() > 0 {
		return status.Invalidf("queries have a depth of zero")
	}
	y.Zero()
	return nil
}

func (j *attentionJob) run(lo, hi int) {
	queries, keys := j.q.size[position], j.k.size[position]
	memory, loan := scratch.Get[float32](min(blockRows, queries) * keys)
	defer loan.Release()
	p := gemm.Product[float32]{Serial: true, Stop: j.stop}
	for item := lo; item < hi; item++ {
		b, h, first := item/j.blocks/j.q.size[head], item/j.blocks%j.q.size[head], item%j.blocks*blockRows
		n := min(blockRows, queries-first)
		scores := gemm.RowMajor(memory, n, keys)
		p.C, p.A, p.B = scores, j.q.rows(b, h, first, n), j.k.rows(b, h, 0, keys).Transposed()
		p.Run()
		for i := range n {
			row := memory[i*keys : (i+1)*keys]
			if j.divide {
				vec.DivScalar(row, row, j.scale)
			} else if j.scale != 1 {
				vec.MulScalar(row, row, j.scale)
			}
			if j.mask.size[depth] == 1 {
				vec.AddScalar(row, row, j.mask.rows(b, h, first+i, 1).Data[0])
			} else if j.mask.data != nil {
				vec.Add(row, row, j.mask.rows(b, h, first+i, 1).Data[:keys])
			}
			vec.Softmax(row, row)
		}
		p.C, p.A, p.B = j.y.rows(b, h, first, n), scores, j.v.rows(b, h, 0, keys)
		p.Run()
	}
}
