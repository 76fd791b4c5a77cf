package ragged

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

// A variant holds a *tensor, which is how loops and lists carry ragged tensors.
func init() {
	op.Define("RaggedTensorToVariant", op.Def{Shape: toVariantShape, Kernel: op.Always(toVariant), Grad: toVariantGrad})
	op.Define("RaggedTensorFromVariant", op.Def{
		Shape: unknownSplits, Kernel: op.Always(fromVariant), Grad: fromVariantGrad,
	})
	op.Define("RaggedTensorToVariantGradient", op.Def{
		Shape: func(s *op.Infer) error {
			s.Set(0, s.ShapeValue(2)...)
			return nil
		},
		Kernel: op.Always(variantGradient),
	})
}

func (t *tensor) String() string {
	return fmt.Sprintf("ragged tensor of rank %d with values %s", len(t.splits), t.values.Type())
}

// ZerosLike returns a tensor with the same rows, full of zeros.
func (t *tensor) ZerosLike(*op.Env) (any, error) {
	return &tensor{t.splits, dense.New(t.values.DType(), t.values.Shape()...)}, nil
}

// AddVariant returns the sum of two tensors with the same rows.
func (t *tensor) AddVariant(env *op.Env, other any) (any, error) {
	u, ok := other.(*tensor)
	if !ok || !slices.EqualFunc(t.splits, u.splits, slices.Equal) {
		return nil, status.Invalidf("cannot add a %s and %v, whose rows differ", t, other)
	}
	sum, err := op.Eval(env, "AddN", nil, t.values, u.values)
	if err != nil {
		return nil, err
	}
	return &tensor{t.splits, sum[0]}, nil
}

func toVariantShape(s *op.Infer) error {
	switch values := s.NumInputs() - 1; {
	case !s.Bool("batched_input"):
		s.Set(0)
		s.AtLeastRank(values, min(values, 1))
	case values == 0:
		s.Set(0, s.AtLeastRank(0, 1)[0])
	default:
		s.Set(0, rows.Plus(s.WithRank(0, 1)[0], -1))
		s.AtLeastRank(values, 1)
	}
	return nil
}

func toVariant(c *op.Call) error {
	t, out := input(c, len(c.In)-1), dense.Data[any](c.Output(0))
	t.values.Retain()
	for i := range out {
		part := t
		switch {
		case !c.Node.Bool("batched_input"):
		case len(t.splits) == 0:
			part.values = t.values.Row(i)
		default:
			part = t.cut(1, t.splits[0][i], t.splits[0][i+1])
		}
		out[i] = &part
	}
	return nil
}

// unbox returns element i of a tensor of variants, after checking that it has values of the given dtype.
func unbox(variants dense.Tensor, i int, dtype dense.DType) *tensor {
	t := op.Must(op.Unbox[*tensor](variants.Slice(i, nil), "ragged tensor"))
	if t.values.DType() != dtype {
		op.Failf("element %d is a %s, want dtype %s", i, t, dtype)
	}
	return t
}

func fromVariant(c *op.Call) error {
	variants, last := c.In[0], len(c.Out)-1
	parts, rank := make([]*tensor, variants.Len()), max(last-variants.Rank(), 0)
	if given := c.Node.Int("input_ragged_rank"); given >= 0 && given != rank {
		return status.Invalidf("%s of ragged rank %d cannot make ragged rank %d", variants.Type(), given, last)
	}
	for i := range parts {
		if parts[i] = unbox(variants, i, c.Node.OutTypes[last]); len(parts[i].splits) != rank {
			return status.Invalidf("element %d is a %s, want ragged rank %d", i, parts[i], rank)
		}
	}
	switch {
	case variants.Rank() == 0:
		c.SetOutput(last, parts[0].values)
		return setSplits(c, parts[0].splits)
	case last == 0: // dense parts of one shape are stacked
		for i, part := range parts {
			parts[i] = &tensor{values: part.values.Reshape(append([]int{1}, part.values.Shape()...))}
		}
		concatValues(c, parts)
		return nil
	}
	concatValues(c, parts)
	nested := make([][]int, 1+rank)
	for level := range nested {
		nested[level] = []int{0}
	}
	for _, part := range parts {
		for level, splits := range append([][]int{{0, part.rows(0)}}, part.splits...) {
			nested[level] = appendRows(nested[level], splits)
		}
	}
	return setSplits(c, append(uniformSplits(variants.Shape()), nested...))
}

// concatValues makes the last output the values of all the parts.
func concatValues(c *op.Call, parts []*tensor) {
	shape := []int{0}
	for i, part := range parts {
		if i == 0 && part.values.Rank() > 0 {
			shape = withRows(part.values, 0)
		}
		if part.values.Rank() == 0 || !slices.Equal(part.values.Shape()[1:], shape[1:]) {
			op.Failf("cannot join the values %s and %s", parts[0].values.Type(), part.values.Type())
		}
		shape[0] += part.values.Dim(0)
	}
	out, at := c.NewOutput(len(c.Out)-1, shape...), 0
	for _, part := range parts {
		dense.Copy(out, at, part.values, 0, part.values.Len())
		at += part.values.Len()
	}
}

func toVariantGrad(g *op.Backward) {
	values := len(g.Inputs) - 1
	splits := g.Const(dense.New(g.Type("Tsplits"))) // a scalar stands for none
	if values > 0 {
		splits = g.Input(0)
		for _, inner := range g.Inputs[1:values] {
			splits = g.Op("GatherV2", inner, splits, g.Int32(0))
		}
	}
	g.Set(values, g.OpWith("RaggedTensorToVariantGradient", g.Only("Tvalues"),
		g.Upstream(0), splits, g.ShapeOf(g.Input(values))))
}

func fromVariantGrad(g *op.Backward) {
	last, rank := len(g.Outputs)-1, g.Input(0).Shape().Rank()
	if given := g.Int("input_ragged_rank"); rank == op.Unknown && given >= 0 {
		rank = last - given
	}
	if rank != 0 && rank != 1 {
		op.Fail(status.Errorf(status.Unimplemented, "the variants must be known to have rank 0 or 1"))
	}
	inputs := append(slices.Clone(g.Outputs[:last]), g.Upstream(last))
	g.Set(0, g.OpWith("RaggedTensorToVariant", op.Attrs{"batched_input": rank == 1, "Tsplits": g.Type("Tsplits")},
		inputs...))
}

// variantGradient joins the values of its variants. One that is empty stands for zeros.
func variantGradient(c *op.Call) error {
	variants, out := c.In[0], c.ZeroOutput(0)
	splits, width := []int{0, 1}, out.Len()
	if variants.Rank() > 0 && out.Rank() > 0 {
		if splits, width = rows.Uniform(out.Dim(0), 1), rowSize(out); c.In[1].Rank() > 0 {
			splits = op.Must(rows.Splits(c.In[1], out.Dim(0)))
		}
	}
	if variants.Len() != len(splits)-1 {
		return status.Invalidf("there are %d gradients for %d rows", variants.Len(), len(splits)-1)
	}
	for i, object := range dense.Data[any](variants) {
		if object == nil {
			continue
		}
		values, n := unbox(variants, i, out.DType()).values, (splits[i+1]-splits[i])*width
		if values.Len() != n {
			return status.Invalidf("gradient %d is %s, want %d elements", i, values.Type(), n)
		}
		dense.Copy(out, splits[i]*width, values, 0, n)
	}
	return nil
}
