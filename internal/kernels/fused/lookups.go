package fused

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

// _Lookups sets rows of several tables side by side, as a recommender does with the embeddings of its fields. Each table
// has a matrix of indices, with a row for each row of the result.
func init() {
	op.Define("_Lookups", op.Def{
		Signature: &op.Signature{
			Inputs:  []op.Arg{list("tables", "N"), {Name: "indices", TypeListAttr: "Tindices"}},
			Outputs: float32s("y"),
			Attrs: []op.AttrDef{
				{Name: "N", Kind: "int"}, {Name: "Tindices", Kind: "list(type)", Types: []dense.DType{dense.Int32, dense.Int64}},
				structAttr[[]Lookup]("lookups"),
			},
		},
		Shape: lookupsShape,
		Kernel: func(n *op.Node) (op.Kernel, error) {
			lookups := op.Get[[]Lookup](n.Attrs, "lookups")
			return func(c *op.Call) error { return lookUp(c, lookups) }, nil
		},
	})
}

// A Lookup says which columns of its indices pick rows of a table. Without any, the table has the rows of the result.
type Lookup struct {
	First, Count int
	Wraps        bool // a negative index counts from the end
}

func lookupsShape(s *op.Infer) error {
	lookups := op.Get[[]Lookup](s.Attrs, "lookups")
	if len(lookups) == 0 || len(lookups) != s.Int("N") || s.NumInputs() != 2*len(lookups) {
		return status.Invalidf("%d lookups cannot have %d tables and indices", len(lookups), s.NumInputs())
	}
	rows, width := op.Unknown, 0
	for i, l := range lookups {
		table, indices := s.WithRank(i, 2), s.WithRank(len(lookups)+i, 2)
		if rows = s.Same("numbers of rows", rows, indices[0]); l.Count == 0 {
			rows = s.Same("numbers of rows", rows, table[0])
		}
		if l.First < 0 || l.Count < 0 || indices[1] != op.Unknown && l.Count > indices[1]-l.First {
			return status.Invalidf("indices of shape %s lack %d columns from %d on", op.Dims(indices...), l.Count, l.First)
		}
		if width == op.Unknown || table[1] == op.Unknown {
			width = op.Unknown
		} else {
			width += max(1, l.Count) * table[1]
		}
	}
	s.Set(0, rows, width)
	return nil
}

type lookupJob struct {
	lookups []Lookup
	in      []dense.Tensor
	y       []float32
	width   int
}

// lookupRows is how many rows of the result take all their tables in turn, and stay in cache meanwhile.
const lookupRows = 32

var lookupLoop = team.Loop[lookupJob]{Body: func(j *lookupJob, lo, hi int) {
	for ; lo < hi; lo += lookupRows {
		end, column := min(lo+lookupRows, hi), 0
		for i, l := range j.lookups {
			table, indices := j.in[i], j.in[len(j.lookups)+i]
			if indices.DType() == dense.Int32 {
				copyRows(j.y[column:], j.width, table, dense.Data[int32](indices), indices.Dim(1), l, lo, end)
			} else {
				copyRows(j.y[column:], j.width, table, dense.Data[int64](indices), indices.Dim(1), l, lo, end)
			}
			column += max(1, l.Count) * table.Dim(1)
		}
	}
}}

func lookUp(c *op.Call, lookups []Lookup) error {
	y := c.Output(0)
	if y.Len() > 0 {
		lookupLoop.Run(c.Stop(), y.Dim(0), team.Grain(y.Dim(1)), lookupJob{lookups, c.In, data(y), y.Dim(1)})
	}
	return nil
}

// copyRows does one lookup for rows [lo, hi) of y.
func copyRows[I int32 | int64](y []float32, stride int, table dense.Tensor, indices []I, columns int, l Lookup, lo, hi int) {
	values, rows, width := data(table), table.Dim(0), table.Dim(1)
	for row := lo; row < hi; row++ {
		if l.Count == 0 {
			copy(y[row*stride:][:width], values[row*width:])
		}
		for k, index := range indices[row*columns+l.First:][:l.Count] {
			at := int64(index)
			if at < 0 && l.Wraps {
				at += int64(rows)
			}
			if uint64(at) >= uint64(rows) {
				op.Failf("index %d, at [%d,%d], is not in [0, %d)", at, row, l.First+k, rows)
			}
			copy(y[row*stride+k*width:][:width], values[int(at)*width:])
		}
	}
}
