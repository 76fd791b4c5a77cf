package sparse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

// A serialized sparse tensor is its three parts, each a serialized TensorProto or a variant that holds a *dense.Tensor.
func init() {
	op.Define("SerializeSparse", op.Def{
		Shape: func(s *op.Infer) error {
			triple(s, 0, 1, 2)
			s.Set(0, 3)
			return nil
		},
		Kernel: op.Always(func(c *op.Call) error {
			store(c.Output(0), c.In...)
			return nil
		}),
		Grad: op.NoGradient,
	})
	op.Define("SerializeManySparse", op.Def{
		Shape: func(s *op.Infer) error {
			triple(s, 0, 1, 2)
			s.Set(0, op.Unknown, 3)
			s.Set(0, leading(s.ShapeValue(2))[0], 3)
			return nil
		},
		Kernel: op.Always(serializeRows),
		Grad:   op.NoGradient,
	})
	deserializer := op.Def{
		Shape: func(s *op.Infer) error {
			setTriple(s, op.Unknown, op.Unknown)
			dims := s.AtLeastRank(0, 1)
			s.Same("the last dimension and the number of parts of a sparse tensor", dims[len(dims)-1], 3)
			return nil
		},
		Kernel: op.Always(deserialize),
		Grad:   op.NoGradient,
	}
	op.Define("DeserializeSparse", deserializer)
	op.Define("DeserializeManySparse", deserializer)
}

func store(out dense.Tensor, parts ...dense.Tensor) {
	for i, part := range parts {
		if out.DType() == dense.String {
			dense.Data[string](out)[i] = op.Must(wire.Serialize(part, wire.Packed))
		} else {
			kept := part.Retain()
			dense.Data[any](out)[i] = &kept
		}
	}
}

func serializeRows(c *op.Call) error {
	t, out := bounded(c, 0, 1, 2), c.Output(0)
	t.checkOrder()
	inner, shape := t.only(func(axis int) bool { return axis > 0 }), dense.OfInts(dense.Int64, t.shape[1:])
	for row, end := 0, 0; row < t.shape[0]; row++ {
		start := end
		for end < t.n && t.flat[end*t.rank] == int64(row) {
			end++
		}
		indices := dense.Of(inner.flat[start*inner.rank:end*inner.rank], end-start, inner.rank)
		store(out.Row(row), indices, t.values.Slice(start, []int{end - start}), shape)
	}
	return nil
}

// load returns the sparse tensor whose parts start at a flat index of serialized.
func load(serialized dense.Tensor, at int, dtype dense.DType) (tensor, error) {
	var parts [3]dense.Tensor
	for i, want := range [...]dense.DType{dense.Int64, dtype, dense.Int64} {
		if serialized.DType() == dense.String {
			parts[i] = op.Must(wire.Parse(dense.Data[string](serialized)[at+i], want))
		} else {
			parts[i] = *op.Must(op.Unbox[*dense.Tensor](serialized.Slice(at+i, nil), "tensor"))
		}
		if parts[i].DType() != want {
			return tensor{}, status.Invalidf("a part of a sparse tensor is %s, want dtype %s", parts[i].Type(), want)
		}
	}
	if parts[1].Rank() != 1 || parts[2].Rank() != 1 ||
		!slices.Equal(parts[0].Shape(), []int{parts[1].Len(), parts[2].Len()}) {
		return tensor{}, status.Invalidf("%s are not the parts of a sparse tensor", dense.Types(parts[:]))
	}
	return tensor{pointsOf(parts[0]), parts[1], parts[2].Ints()}, nil
}

// deserialize stacks the tensors along new leading axes, in a shape that holds the largest.
func deserialize(c *op.Call) error {
	batch := c.In[0].Shape()[:c.In[0].Rank()-1]
	all, total := make([]tensor, c.In[0].Len()/3), 0
	if len(all) == 0 {
		return status.Invalidf("there is no sparse tensor in %s", c.In[0].Type())
	}
	for i := range all {
		all[i] = op.Must(load(c.In[0], 3*i, c.Node.OutTypes[1]))
		if total += all[i].n; all[i].rank != all[0].rank {
			return status.Invalidf("sparse tensors 0 and %d have ranks %d and %d", i, all[0].rank, all[i].rank)
		}
	}
	shape := slices.Concat(batch, all[0].shape)
	indices, values, at := pointsOf(c.NewOutput(0, total, len(shape))), c.NewOutput(1, total), 0
	index := make([]int64, len(shape))
	for i, t := range all {
		for axis, size := range t.shape {
			shape[len(batch)+axis] = max(shape[len(batch)+axis], size)
		}
		dense.Copy(values, at, t.values, 0, t.n)
		unravel(index, batch, i)
		for j := range t.n {
			for axis, x := range t.at(j) {
				index[len(batch)+axis] = x
			}
			for axis, x := range index {
				indices.flat[at*len(index)+axis] = x
			}
			at++
		}
	}
	rows.SetInts(c, 2, shape)
	return nil
}
