package fused

import (
	"slices"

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

// The operands and the result have rank 4. For each, an attribute says which of its axes are these four.
const (
	batch = iota
	head
	position
	depth
)

var axesAttrs = [...]string{"q_axes", "k_axes", "v_axes", "y_axes"}

func init() {
	sig := &op.Signature{
		Inputs: []op.Arg{
			{Name: "q", Type: dense.Float32}, {Name: "k", Type: dense.Float32}, {Name: "v", Type: dense.Float32},
			{Name: "mask", Type: dense.Float32, NumberAttr: "N"}, // none, or one that broadcasts over the scores
		},
		Outputs: []op.Arg{{Name: "y", Type: dense.Float32}},
		Attrs: []op.AttrDef{
			{Name: "N", Kind: "int"}, {Name: "scale", Kind: "float"},
			{Name: "divide", Kind: "bool", Default: false}, // by the scale
		},
	}
	for _, name := range axesAttrs {
		sig.Attrs = append(sig.Attrs, op.AttrDef{Name: name, Kind: "list(int)"})
	}
	op.Define("_Attention", op.Def{Signature: sig, Shape: attentionShape, Kernel: attentionKernel})
}

func attentionShape(s *op.Infer) error {
	var sizes [3][4]int
	for i, name := range axesAttrs {
		axes := s.Ints(name)
		if !slices.Equal(slices.Sorted(slices.Values(axes)), []int{0, 1, 2, 3}) || (i == 3 && axes[depth] != 3) {
			return status.Invalidf("%s cannot be %v", name, axes)
		}
		for role := 0; i < 3 && role < 4; role++ {
			sizes[i][role] = s.WithRank(i, 4)[axes[role]]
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
	for role, axis := range s.Ints("y_axes") {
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
	qAxes, kAxes, vAxes, yAxes := n.Ints("q_axes"), n.Ints("k_axes"), n.Ints("v_axes"), n.Ints("y_axes")
	scale, divide := n.Float("scale"), n.Bool("divide")
	return func(c *op.Call) error {
		y := c.Output(0)
		if c.In[0].Len() == 0 || c.In[2].Len() == 0 {
			return withoutScores(c, y)
		}
		j := attentionJob{
			q: newOperand(c.In[0], qAxes), k: newOperand(c.In[1], kAxes), v: newOperand(c.In[2], vAxes),
			y: newOperand(y, yAxes), scale: scale, divide: divide, stop: c.Stop(),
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
