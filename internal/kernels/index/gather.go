package index

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, name := range []string{"Gather", "GatherV2"} {
		op.Define(name, op.Def{
			Shape: gatherShape, Kernel: gather, SelfChecking: true, Saves: op.SavesIndices,
			Grad: func(g *op.Backward) {
				axis := g.Int32(0)
				if len(g.Inputs) == 3 {
					axis = g.Input(2)
				}
				GatherGradient(g, g.ShapeOf(g.Input(0)), g.Input(1), axis, g.Int("batch_dims"))
			},
		})
	}
	op.Define("GatherNd", op.Def{
		Shape: func(s *op.Infer) error {
			s.SetShape(0, op.Must(GatherNdShape(s.Input(0), s.Input(1))))
			return nil
		},
		Kernel: op.Always(func(c *op.Call) error { return GatherNd(c, c.In[0], c.In[1]) }),
		Saves:  op.SavesIndices,
		Grad: func(g *op.Backward) {
			shape, at := g.ShapeOf(g.Input(0)), wide(g, g.Input(1))
			if dims := at.Shape().Dims; len(dims) == 2 && dims[1] == 1 && g.Str(policy) != "IGNORE" {
				g.SetSparse(0, g.Upstream(0), g.Op("Reshape", at, g.Int32s(-1)))
			} else {
				g.Set(0, g.OpWith("ScatterNd", g.Only(policy), at, g.Upstream(0), g.Cast(shape, at.DType())))
			}
		},
	})
}

// resolveAxes makes the axis and the number of batch dimensions of a gather positive.
func resolveAxes(paramsRank, indicesRank, axis, batchDims int) (int, int, error) {
	axis, err := op.Axis(axis, paramsRank)
	if err != nil {
		return 0, 0, err
	}
	if batchDims < -indicesRank || batchDims > indicesRank {
		return 0, 0, status.Invalidf("batch_dims is %d, but indices has rank %d", batchDims, indicesRank)
	}
	if batchDims < 0 {
		batchDims += indicesRank
	}
	if batchDims > axis {
		return 0, 0, status.Invalidf("axis %d is one of the %d batch dimensions", axis, batchDims)
	}
	return axis, batchDims, nil
}

// GatherDims appends the shape of a gather along an axis. Sizes may be unknown.
func GatherDims(dst, params, indices []int, axis, batchDims int) ([]int, error) {
	axis, batchDims, err := resolveAxes(len(params), len(indices), axis, batchDims)
	if err != nil {
		return nil, err
	}
	for i, d := range indices[:batchDims] {
		if !op.CompatibleDims(d, params[i]) {
			return nil, status.Invalidf("the first %d dimensions of params %s and indices %s must be the same",
				batchDims, dense.FormatShape(params), dense.FormatShape(indices))
		}
		dst = append(dst, max(d, params[i]))
	}
	return append(append(append(dst, params[batchDims:axis]...), indices[batchDims:]...), params[axis+1:]...), nil
}

func gatherShape(s *op.Infer) error {
	params, indices, axis, batchDims := s.AtLeastRank(0, 1), s.Dims(1), 0, s.Int("batch_dims")
	if s.NumInputs() == 3 {
		s.Scalars(2)
		if _, batch, err := resolveAxes(len(params), len(indices), -1, batchDims); err == nil {
			s.Set(0, op.UnknownDims(len(params)-1+len(indices)-batch)...)
		}
		axis = s.IntValue(2)
	}
	s.Set(0, op.Must(GatherDims(nil, params, indices, axis, batchDims))...)
	return nil
}

func gather(n *op.Node) (op.Kernel, error) {
	batchDims := n.Int("batch_dims")
	return func(c *op.Call) error {
		axis := 0
		if len(c.In) == 3 {
			if c.In[2].Rank() != 0 {
				return status.Invalidf("axis must be a scalar, but is %s", c.In[2].Type())
			}
			axis = c.In[2].Int(0)
		}
		return Gather(c, c.In[0], c.In[1], axis, batchDims)
	}, nil
}

// Gather checks its operands, and makes output 0 a copy of the slices of params that indices names along an axis.
func Gather(c *op.Call, params, indices dense.Tensor, axis, batchDims int) error {
	var room [move.MaxAxes]int
	shape := params.Shape()
	dims, err := GatherDims(room[:0], shape, indices.Shape(), axis, batchDims)
	if err != nil {
		return err
	}
	out := c.NewOutput(0, dims...)
	if out.Len() == 0 {
		return nil
	}
	axis, batchDims, _ = resolveAxes(len(shape), indices.Rank(), axis, batchDims)
	rows, err := Rows(c, indices, shape[axis])
	if err != nil {
		return err
	}
	move.Gather(out, params, rows, move.Gathering{
		Stop:    c.Stop(),
		Batches: dense.Count(shape[:batchDims]), Outer: dense.Count(shape[batchDims:axis]),
		Limit: shape[axis], Width: dense.Count(shape[axis+1:]),
	})
	return nil
}

// GatherGradient sets the gradient of input 0, whose shape is the given int32 vector, for an op whose output 0 gathers
// from it. The gradient is sparse for a plain gather of rows.
func GatherGradient(g *op.Backward, shape, indices, axis op.Value, batchDims int) {
	dy := g.Upstream(0)
	if known, ok := g.Constant(axis); ok && known.Int(0) == 0 && batchDims == 0 {
		if indices = wide(g, indices); indices.Shape().Rank() != 1 {
			indices = g.Op("Reshape", indices, g.Int32s(-1))
			row := g.Op("Slice", shape, g.Int32s(1), g.Int32s(-1))
			dy = g.Op("Reshape", dy, g.Op("ConcatV2", g.ShapeOf(indices), row, g.Int32(0)))
		}
		g.SetSparse(0, dy, indices)
		return
	}
	// The same gather from an array of row numbers says which row each slice of the gradient belongs to.
	axis = g.Op("FloorMod", g.Cast(axis, dense.Int32), g.Op("Size", shape))
	leading := g.Op("Slice", shape, g.Int32s(0), g.Add(axis, g.Int32s(1)))
	count := g.Op("Prod", leading, g.Int32(0))
	numbers := g.Op("Reshape", g.Op("Range", g.Int32(0), count, g.Int32(1)), leading)
	rows := g.OpWith("GatherV2", op.Attrs{"batch_dims": batchDims}, numbers, indices, axis)
	g.Set(0, g.Op("Reshape", g.Op("UnsortedSegmentSum", dy, rows, count), shape))
}

// policy is the attribute that says whether an index out of range is an error.
const policy = "bad_indices_policy"

// GatherNdShape returns what is known of the shape of a GatherNd.
func GatherNdShape(params, indices op.Shape) (op.Shape, error) {
	if params.Rank() == 0 || indices.Rank() == 0 {
		return op.Shape{}, status.Invalidf("params and indices cannot be scalars, but have shapes %s and %s", params, indices)
	}
	last := indices.Rank() - 1
	if !params.Ranked || !indices.Ranked || indices.Dims[last] == op.Unknown {
		return op.Shape{}, nil
	}
	depth := indices.Dims[last]
	if depth > params.Rank() {
		return op.Shape{}, status.Invalidf("indices has %d coordinates, but params has shape %s", depth, params)
	}
	return op.Dims(slices.Concat(indices.Dims[:last], params.Dims[depth:])...), nil
}

// GatherNd checks its operands, and makes output 0 a copy of the slices of params at the coordinates in indices.
func GatherNd(c *op.Call, params, indices dense.Tensor) error {
	shape := op.Must(GatherNdShape(op.Dims(params.Shape()...), op.Dims(indices.Shape()...)))
	out := c.NewOutput(0, shape.Dims...)
	if out.Len() == 0 {
		return nil
	}
	rows := op.Must(flatRows(c, indices, indices.Shape()[:indices.Rank()-1], params.Shape()[:indices.Dim(-1)]))
	move.GatherRows(out, params, rows)
	return nil
}

// flatRows turns coordinates within limits, one set for each position in batch, into row numbers. Those that are out
// of range become -1 if the node's policy is to ignore them.
func flatRows(c *op.Call, indices dense.Tensor, batch, limits []int) ([]int64, error) {
	rule := c.Node.Str(policy)
	if !slices.Contains([]string{"", "DEFAULT", "ERROR", "IGNORE"}, rule) {
		return nil, status.Invalidf("%s is %q, and must be DEFAULT, ERROR or IGNORE", policy, rule)
	}
	rows := op.Scratch[int64](c, dense.Count(batch))
	switch {
	case indices.DType() == dense.Int32 && flattenAll(c, rows, dense.Data[int32](indices), limits):
		return rows, nil
	case indices.DType() == dense.Int64 && flattenAll(c, rows, dense.Data[int64](indices), limits):
		return rows, nil
	}
	all := Int64s(c, indices)
	for i := range rows {
		at, row := all[i*len(limits):][:len(limits)], int64(0)
		for j, limit := range limits {
			if uint64(at[j]) >= uint64(limit) {
				row = -1
				break
			}
			row = row*int64(limit) + at[j]
		}
		if row < 0 && rule != "IGNORE" {
			return nil, status.Invalidf("index %v, at %s, is outside %s", at, position(i, batch), dense.FormatShape(limits))
		}
		rows[i] = row
	}
	return rows, nil
}

// flattenAll is flatRows for coordinates that are all within the limits, and reports whether they are.
func flattenAll[I int32 | int64](c *op.Call, rows []int64, all []I, limits []int) bool {
	grain := team.Grain(2 * len(limits))
	if len(rows) <= grain {
		return Flatten(rows, all, limits)
	}
	var outside atomic.Bool
	c.For(len(rows), grain, func(lo, hi int) {
		if !Flatten(rows[lo:hi], all[lo*len(limits):], limits) {
			outside.Store(true)
		}
	})
	return !outside.Load()
}

// Flatten sets each row number from as many coordinates as there are limits. It stops at one that is out of
// range, and reports whether there was none.
func Flatten[I int32 | int64](rows []int64, all []I, limits []int) bool {
	if len(limits) == 2 {
		height, width := uint64(limits[0]), uint64(limits[1])
		for i, at := range unsafe.Slice((*[2]I)(unsafe.Pointer(unsafe.SliceData(all))), len(all)/2)[:len(rows)] {
			if uint64(at[0]) >= height || uint64(at[1]) >= width {
				return false
			}
			rows[i] = int64(uint64(at[0])*width + uint64(at[1]))
		}
		return true
	}
	clear(rows)
	for axis, limit := range limits {
		if !extendRows(rows, all[min(axis, len(all)):], len(limits), uint64(limit)) {
			return false
		}
	}
	return true
}

// extendRows takes one more axis into the row numbers, whose coordinates are step apart.
//
//go:noinline
func extendRows[I int32 | int64](rows []int64, coordinates []I, step int, limit uint64) bool {
	for i, row := range rows {
		at := uint64(coordinates[i*step])
		if at >= limit {
			return false
		}
		rows[i] = int64(uint64(row)*limit + at)
	}
	return true
}
