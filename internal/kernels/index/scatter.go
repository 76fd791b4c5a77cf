package index

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("ScatterNd", op.Def{
		Shape: func(s *op.Infer) error {
			s.WithRank(2, 1)
			s.Set(0, s.ShapeValue(2)...)
			return nil
		},
		Kernel: op.Always(func(c *op.Call) error { return ScatterNd(c, move.Add, c.ZeroOutput(0), c.In[0], c.In[1]) }),
		Saves:  op.SavesIndices,
		Grad:   func(g *op.Backward) { g.Set(1, gatherAt(g, g.Upstream(0), 0)) },
	})
	define := func(name string, how move.Update, saves op.Saved, grad func(*op.Backward)) {
		op.Define(name, op.Def{
			Shape:  op.LikeInput(0),
			Kernel: updating(how, func(c *op.Call) error { return ScatterNd(c, how, c.CopyOf(0, 0), c.In[1], c.In[2]) }),
			Saves:  saves, Grad: grad,
		})
	}
	add := func(g *op.Backward) {
		g.Set(0, g.Upstream(0))
		g.Set(2, gatherAt(g, g.Upstream(0), 1))
	}
	define("TensorScatterAdd", move.Add, op.SavesIndices, add)
	define("ScatterNdNonAliasingAdd", move.Add, op.SavesIndices, add)
	define("TensorScatterSub", move.Sub, op.SavesIndices, func(g *op.Backward) {
		g.Set(0, g.Upstream(0))
		g.Set(2, g.Neg(gatherAt(g, g.Upstream(0), 1)))
	})
	define("TensorScatterUpdate", move.Assign, op.SavesIndices, func(g *op.Backward) {
		g.Set(0, g.OpWith(g.Node.Op, g.Only(policy), g.Upstream(0), g.Input(1), g.ZerosLike(g.Input(2))))
		g.Set(2, gatherAt(g, g.Upstream(0), 1))
	})
	define("TensorScatterMin", move.Min, op.SavesAll, extremeGrad)
	define("TensorScatterMax", move.Max, op.SavesAll, extremeGrad)
	for name, how := range map[string]move.Update{
		"InplaceUpdate": move.Assign, "InplaceAdd": move.Add, "InplaceSub": move.Sub,
	} {
		op.Define(name, op.Def{Shape: inplaceShape, Kernel: updating(how, func(c *op.Call) error { return inplace(c, how) })})
	}
}

// updating is op.Always, except that it subtracts only numbers. Bools can be subtracted from a variable alone.
func updating(how move.Update, kernel op.Kernel) func(*op.Node) (op.Kernel, error) {
	return func(n *op.Node) (op.Kernel, error) {
		if dtype := n.Type("T"); how == move.Sub && (dtype == dense.Bool || dtype.IsBoxed()) {
			return nil, n.NoKernel("T")
		}
		return kernel, nil
	}
}

// gatherAt gathers from x at the coordinates in an input of the forward op.
func gatherAt(g *op.Backward, x op.Value, indices int) op.Value {
	at := wide(g, g.Input(indices))
	if at.Shape().Rank() == 1 { // one coordinate for each update, where GatherNd would see one slice
		at = g.Op("ExpandDims", at, g.Int32(1))
	}
	return g.OpWith("GatherNd", g.Only(policy), x, at)
}

// extremeGrad shares the gradient of each element among all the values that equal the result.
func extremeGrad(g *op.Backward) {
	x, updates, y := g.Input(0), g.Input(2), g.Output(0)
	kept := g.Cast(g.Op("Equal", x, y), x.DType())
	won := g.Cast(g.Op("Equal", updates, gatherAt(g, y, 1)), x.DType())
	share := g.Div(g.Upstream(0), g.OpWith("TensorScatterAdd", g.Only(policy), kept, g.Input(1), won))
	g.Set(0, g.Mul(share, kept))
	g.Set(2, g.Mul(gatherAt(g, share, 1), won))
}

// ScatterNd checks its operands, and updates the slices of dst at the coordinates in indices. After an error, dst is
// unchanged.
func ScatterNd(c *op.Call, how move.Update, dst, indices, updates dense.Tensor) error {
	if dst.Rank() == 0 || indices.Rank() == 0 {
		return status.Invalidf("neither the target nor indices can be a scalar, but they are %s and %s",
			dst.Type(), indices.Type())
	}
	batch, depth := indices.Shape(), 1 // a vector holds one coordinate for each update
	if indices.Rank() > 1 {
		batch, depth = batch[:len(batch)-1], indices.Dim(-1)
	}
	if indices.Len() == 0 && updates.Len() == 0 {
		return nil
	}
	if depth > dst.Rank() || !isConcat(updates.Shape(), batch, dst.Shape()[depth:]) {
		return status.Invalidf("updates %s does not hold one slice of %s for each of the coordinates in indices %s",
			updates.Type(), dst.Type(), indices.Type())
	}
	rows, err := flatRows(c, indices, batch, dst.Shape()[:depth])
	if err != nil {
		return err
	}
	return move.Scatter(how, dst, updates, rows, dense.Count(dst.Shape()[depth:]))
}

// Scatter checks its operands, and updates the rows of dst that indices names, with a slice of updates each or with a
// scalar for all. After an error, dst is unchanged.
func Scatter(c *op.Call, how move.Update, dst, indices, updates dense.Tensor) error {
	if dst.Rank() == 0 || (updates.Rank() > 0 && !isConcat(updates.Shape(), indices.Shape(), dst.Shape()[1:])) {
		return status.Invalidf("updates %s must be a scalar, or hold one row of %s for each of indices %s",
			updates.Type(), dst.Type(), indices.Type())
	}
	rows, err := Rows(c, indices, dst.Dim(0))
	if err != nil {
		return err
	}
	return move.Scatter(how, dst, updates, rows, dense.Count(dst.Shape()[1:]))
}

func isConcat(dims, head, tail []int) bool {
	return len(dims) >= len(head) && slices.Equal(dims[:len(head)], head) && slices.Equal(dims[len(head):], tail)
}

func inplaceShape(s *op.Infer) error {
	s.SetShape(0, s.Input(0))
	want := op.Dims(slices.Concat(s.WithRank(1, 1), s.AtLeastRank(0, 1)[1:])...)
	if !want.Compatible(s.Input(2)) {
		return status.Invalidf("v must have shape %s, one row of x for each of i, but has %s", want, s.Input(2))
	}
	return nil
}

// inplace leaves its input alone, despite the names of its ops. Row numbers wrap around.
func inplace(c *op.Call, how move.Update) error {
	x := c.In[0]
	if x.Len() == 0 {
		c.SetOutput(0, x)
		return nil
	}
	rows, n, width := op.Scratch[int64](c, c.In[1].Len()), int64(x.Dim(0)), x.Len()/x.Dim(0)
	for i, row := range dense.Data[int32](c.In[1]) {
		if rows[i] = int64(row); uint64(row) >= uint64(n) {
			rows[i] = (int64(row)%n + n) % n
		}
	}
	if how != move.Assign || 4*len(rows) < x.Dim(0) || width*x.DType().Size() < 256 {
		return move.Scatter(how, c.CopyOf(0, 0), c.In[2], rows, width)
	}
	y, forwarded := c.Forward(0, 0)
	if !forwarded { // many wide rows are about to be replaced, and need not be copied
		y = c.OutputLike(0, x)
		kept := op.Scratch[int64](c, x.Dim(0))
		for i := range kept {
			kept[i] = int64(i)
		}
		for _, row := range rows {
			kept[row] = -1
		}
		if err := move.Scatter(how, y, x, kept, width); err != nil {
			return err
		}
	}
	return move.Scatter(how, y, c.In[2], rows, width)
}
