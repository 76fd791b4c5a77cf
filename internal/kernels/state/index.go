package state

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/kernels/array"
	"github.com/runnel-ml/runnel/internal/kernels/index"
	"github.com/runnel-ml/runnel/internal/kernels/internal/variables"
	"github.com/runnel-ml/runnel/internal/op"
)

// The ops in this file read or change parts of a variable.
func init() {
	op.Define("ResourceGather", op.Def{Shape: unknownShapes, SelfChecking: true, Kernel: gatherKernel,
		Effect: op.Reads, Grad: gatherGrad, Saves: op.SavesInputs})
	op.Define("ResourceGatherNd", op.Def{Shape: unknownShapes, SelfChecking: true, Grad: gatherNdGrad,
		Effect: op.Reads, Saves: op.SavesInputs, Kernel: op.Always(func(c *op.Call) error {
			return index.GatherNd(c, read(c, c.Node.OutTypes[0]), c.In[1])
		})})
	for name, how := range map[string]move.Update{
		"Update": move.Assign, "Add": move.Add, "Sub": move.Sub, "Mul": move.Mul, "Div": move.Div,
		"Min": move.Min, "Max": move.Max,
	} {
		defineChange("ResourceScatter"+name, true, func(c *op.Call, value dense.Tensor) error {
			return index.Scatter(c, how, value, c.In[1], c.In[2])
		})
		if how != move.Mul && how != move.Div {
			defineChange("ResourceScatterNd"+name, false, func(c *op.Call, value dense.Tensor) error {
				return index.ScatterNd(c, how, value, c.In[1], c.In[2])
			})
		}
	}
	defineChange("ResourceStridedSliceAssign", false, func(c *op.Call, value dense.Tensor) error {
		return array.NewSlicer(c.Node).Assign(value, c.In[1:4], c.In[4])
	})
}

// defineChange registers an op that changes the variable in its first input, which has the dtype of its last.
// ByRows says that its second input lists the rows that change.
func defineChange(name string, byRows bool, change func(c *op.Call, value dense.Tensor) error) {
	op.Define(name, plain(op.ScalarOutputs, op.Always(func(c *op.Call) error {
		v := variables.Of(c, 0, c.In[len(c.In)-1].DType())
		var rows dense.Tensor
		if byRows {
			rows = c.In[1]
		}
		return c.UpdateRows(v, rows, func(value dense.Tensor) error { return change(c, value) })
	})))
}

func gatherKernel(n *op.Node) (op.Kernel, error) {
	dtype, batchDims := n.Type("dtype"), n.Int("batch_dims")
	if batchDims < 0 {
		return nil, status.Invalidf("batch_dims is %d, but cannot be negative", batchDims)
	}
	return func(c *op.Call) error { return index.Gather(c, read(c, dtype), c.In[1], batchDims, batchDims) }, nil
}

func gatherGrad(g *op.Backward) {
	batchDims := g.Int("batch_dims")
	index.GatherGradient(g, g.Op("VariableShape", g.Input(0)), g.Input(1), g.Int32(batchDims), batchDims)
}

func gatherNdGrad(g *op.Backward) {
	indices := g.Input(1)
	if shape := indices.Shape(); shape.Rank() == 2 && shape.Dims[1] == 1 {
		g.SetSparse(0, g.Upstream(0), g.Op("Reshape", indices, g.Int32s(-1)))
		return
	}
	// A leading axis keeps ScatterNd from taking one set of coordinates for a vector of rows.
	lift := func(v op.Value) op.Value { return g.Op("ExpandDims", v, g.Int32(0)) }
	shape := g.OpWith("VariableShape", op.Attrs{"out_type": indices.DType()}, g.Input(0))
	g.Set(0, g.Op("ScatterNd", lift(indices), lift(g.Upstream(0)), shape))
}
