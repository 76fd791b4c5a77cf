package fused

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/op"
)

// _Attention is softmax(where(keep, scale * q·kᵀ + mask, fill))·v. Keys and values may be shared by batches or heads.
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
			// Each of the lists has no tensor, or one that broadcasts over the scores.
			Inputs:  append(float32s("q", "k", "v"), list("mask", "N"), op.Arg{Name: "keep", Type: dense.Bool, NumberAttr: "M"}),
			Outputs: float32s("y"),
			Attrs: []op.AttrDef{
				{Name: "N", Kind: "int"}, {Name: "M", Kind: "int"}, structAttr[AttentionAxes]("axes"), {Name: "scale", Kind: "float"},
				{Name: "divide", Kind: "bool", Default: false}, // by the scale
				{Name: "fill", Kind: "float", Default: float32(0)},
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
		for _, size := range []int{k[role], v[role]} {
			if size != 1 && size != op.Unknown {
				q[role] = s.Same("batches or heads", q[role], size)
			}
		}
	}
	s.Same("depths of queries and keys", q[depth], k[depth])
	scores := []int{q[batch], q[head], q[position], s.Same("numbers of keys and values", k[position], v[position])}
	for i := 3; i < s.NumInputs(); i++ {
		if !op.Dims(s.Broadcast(s.WithRank(i, 4), scores)...).Compatible(op.Dims(scores...)) {
			return status.Invalidf("a mask of shape %s does not fit scores of shape %s", s.Input(i), op.Dims(scores...))
		}
	}
	q[depth] = v[depth]
	y := make([]int, 4)
	for role, axis := range a.Y {
		y[axis] = q[role]
	}
	s.Set(0, y...)
	return nil
}

// layout is the sizes and strides of a tensor, in the order batch, head, position, depth.
type layout struct{ size, stride [4]int }

func newLayout(t dense.Tensor, axes []int) (l layout) {
	for role, axis := range axes {
		if l.size[role] = t.Dim(axis); l.size[role] > 1 || role == depth {
			l.stride[role] = dense.Count(t.Shape()[axis+1:])
		}
	}
	return l
}

// offset returns where a position of a head begins.
func (l *layout) offset(b, h, at int) int {
	return b*l.stride[batch] + h*l.stride[head] + at*l.stride[position]
}

type operand struct {
	layout
	data []float32
}

func newOperand(t dense.Tensor, axes []int) operand { return operand{newLayout(t, axes), data(t)} }

// rows returns n positions of one head, starting at the given one.
func (o *operand) rows(b, h, first, n int) gemm.Matrix[float32] {
	return gemm.Matrix[float32]{
		Data: o.data[o.offset(b, h, first):],
		Rows: n, Cols: o.size[depth], RowStride: o.stride[position], ColStride: o.stride[depth],
	}
}

type attentionJob struct {
	q, k, v, y, mask operand // the depth of a mask is the keys
	keep             []bool
	keeps            layout
	scale, fill      float32
	divide           bool
	blocks           int // of queries, in each head
	stop             team.Stop
}

var attentionLoop = team.Loop[attentionJob]{Body: (*attentionJob).run}

func attentionKernel(n *op.Node) (op.Kernel, error) {
	axes, inOrder := op.Get[AttentionAxes](n.Attrs, "axes"), []int{batch, head, position, depth}
	masks, keeps := n.Int("N"), n.Int("M")
	if masks > 1 || keeps > 1 {
		return nil, status.Invalidf("there may be one mask of each kind, not %d and %d", masks, keeps)
	}
	scale, fill, divide := n.Float("scale"), n.Float("fill"), n.Bool("divide")
	return func(c *op.Call) error {
		y := c.Output(0)
		if c.In[0].Len() == 0 || c.In[2].Len() == 0 {
			return withoutScores(c, y)
		}
		j := attentionJob{
			q: newOperand(c.In[0], axes.Q), k: newOperand(c.In[1], axes.K), v: newOperand(c.In[2], axes.V),
			y: newOperand(y, axes.Y), scale: scale, fill: fill, divide: divide, stop: c.Stop(),
		}
		if masks > 0 {
			j.mask = newOperand(c.In[3], inOrder)
		}
		if keeps > 0 {
			j.keep, j.keeps = dense.Data[bool](c.In[3+masks]), newLayout(c.In[3+masks], inOrder)
		}
		j.blocks = team.Tiles(j.q.size[position], blockRows)
		attentionLoop.Run(j.stop, j.q.size[batch]*j.q.size[head]*j.blocks, j.grain(), j)
		return nil
	}, nil
}

// grain gives a thread whole heads, whose keys it then packs once, unless there are too few to share evenly.
func (j *attentionJob) grain() int {
	heads, threads := j.q.size[batch]*j.q.size[head], team.Size()
	blocks := j.blocks
	if heads%threads != 0 && heads < 4*threads {
		blocks = max(1, blocks/(2*threads))
	}
	work := min(blocks*blockRows, j.q.size[position]) * j.k.size[position] * j.q.size[depth]
	return blocks * team.Grain(work/8)
}

func withoutScores(c *op.Call, y dense.Tensor) error {
	if y.Len() > 0 && c.In[2].Len() > 0 {
		return status.Invalidf("queries have a depth of zero")
	}
	y.Zero()
	return nil
}
