package sparse

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/hashes"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, name := range []string{"SparseCross", "SparseCrossV2", "SparseCrossHashed"} {
		op.Define(name, op.Def{
			Shape: func(s *op.Infer) error {
				setTriple(s, op.Unknown, 2)
				return checkCrossInputs(s, "indices", "values")
			},
			Kernel: op.Always(sparseCross),
		})
	}
	op.Define("RaggedCross", op.Def{
		Shape: func(s *op.Infer) error {
			s.Set(0, op.Unknown)
			s.Set(1, op.Unknown)
			return checkCrossInputs(s, "sparse_indices", "sparse_values")
		},
		Kernel: op.Always(raggedCross),
	})
}

func checkCrossInputs(s *op.Infer, indicesName, valuesName string) error {
	indices, values := s.InputRange(indicesName)
	_, shapes := s.InputRange(valuesName)
	if n := values - indices; shapes-values != n {
		return status.Invalidf("there are %d %s for %d %s", shapes-values, valuesName, n, indicesName)
	}
	for i := range values - indices {
		_, rank := triple(s, indices+i, values+i, shapes+i)
		s.Same("the ranks of a sparse input and a matrix", rank, 2)
	}
	first, end := s.InputRange("dense_inputs")
	for i := first; i < end; i++ {
		s.WithRank(i, 2)
	}
	return nil
}

// column is one input of a cross: strings or int64s, cut into the rows of a batch.
type column struct {
	values dense.Tensor
	splits []int
	dense  bool
}

// sparseColumns returns the columns whose indices are the named input, and whose values and shapes follow it.
func sparseColumns(c *op.Call, name string) (columns []column) {
	first, end := c.Node.InputRange(name)
	for i, n := first, end-first; i < end; i++ {
		t := input(c, i, i+n, i+2*n)
		op.Must(dense.CheckShape(dense.Int64, t.shape[:1]))
		splits, last := make([]int, t.shape[0]+1), 0
		for j := range t.n {
			row := int(t.at(j)[0])
			if row < last || row >= t.shape[0] {
				op.Failf("index %v is out of order, or outside the shape %v", t.at(j), t.shape)
			}
			splits[row+1]++
			last = row
		}
		for row := range t.shape[0] {
			splits[row+1] += splits[row]
		}
		columns = append(columns, column{values: t.values, splits: splits})
	}
	return columns
}

func denseColumns(c *op.Call) (columns []column) {
	first, end := c.Node.InputRange("dense_inputs")
	for _, t := range c.In[first:end] {
		columns = append(columns, column{t, rows.Uniform(t.Dim(0), t.Dim(1)), true})
	}
	return columns
}

// crossSplits returns the splits of the cross of some columns.
func crossSplits(columns []column) []int {
	if len(columns) == 0 {
		return []int{0}
	}
	splits, lengths := make([]int, len(columns[0].splits)), make([]int, len(columns))
	for _, col := range columns {
		if len(col.splits) != len(splits) {
			op.Failf("inputs have the different batch sizes %d and %d", len(splits)-1, len(col.splits)-1)
		}
	}
	for row := range len(splits) - 1 {
		for i, col := range columns {
			lengths[i] = col.splits[row+1] - col.splits[row]
		}
		splits[row+1] = splits[row] + op.Must(dense.CheckShape(dense.Int64, lengths))
	}
	return splits
}

// cross sets out to combine of each choice of one feature from each column, row by row. The last column varies fastest.
func cross[F, T any](c *op.Call, out []T, columns []column, splits []int, feature func(column, int) F,
	combine func([]F) T,
) {
	features, chosen := make([][]F, len(columns)), make([]F, len(columns))
	for i, col := range columns {
		features[i] = make([]F, col.values.Len())
		for j := range features[i] {
			features[i][j] = feature(col, j)
		}
	}
	meter := c.Stop().Meter()
	for row := range len(splits) - 1 {
		for at := splits[row]; at < splits[row+1]; at++ {
			meter.Add(16 * len(columns))
			rest := at - splits[row]
			for i, col := range slices.Backward(columns) {
				n := col.splits[row+1] - col.splits[row]
				chosen[i], rest = features[i][col.splits[row]+rest%n], rest/n
			}
			out[at] = combine(chosen)
		}
	}
}

func (col column) text(i int) string {
	if col.values.DType() == dense.String {
		return dense.Data[string](col.values)[i]
	}
	return strconv.Itoa(col.values.Int(i))
}

// hash is a string's fingerprint, or an integer itself.
func (col column) hash(i int) uint64 {
	if col.values.DType() == dense.String {
		return hashes.Fingerprint(col.text(i))
	}
	return dense.Data[uint64](col.values)[i]
}

// bytes is what SparseCrossHashed hashes: a string, or only the low four bytes of an integer.
func (col column) bytes(i int) string {
	if col.values.DType() == dense.String {
		return col.text(i)
	}
	return string(binary.LittleEndian.AppendUint32(nil, uint32(col.hash(i))))
}

// bucket chains hashes onto a first one, and picks one of some buckets, or of all if they are 0.
func bucket(hash uint64, rest []uint64, buckets int) int64 {
	for _, next := range rest {
		hash = hashes.Cat(hash, next)
	}
	return int64(hash % uint64(cmp.Or(buckets, math.MaxInt64)))
}

// crossValues fills the values of a cross for the ops that take their settings as attributes.
func crossValues(c *op.Call, out dense.Tensor, columns []column, splits []int, separator string) {
	if out.DType() == dense.String {
		cross(c, dense.Data[string](out), columns, splits, column.text, func(parts []string) string {
			return strings.Join(parts, separator)
		})
		return
	}
	key, buckets := uint64(c.Node.Int("hash_key")), c.Node.Int("num_buckets")
	cross(c, dense.Data[int64](out), columns, splits, column.hash, func(parts []uint64) int64 {
		return bucket(key, parts, buckets)
	})
}

const defaultSeparator = "_X_"

func sparseCross(c *op.Call) error {
	columns := append(sparseColumns(c, "indices"), denseColumns(c)...)
	splits := crossSplits(columns)
	batch := len(splits) - 1
	out := c.NewOutput(1, splits[batch])
	rows.Coordinates(c.NewOutput(0, out.Len(), 2), splits)
	rows.SetInts(c, 2, []int{batch, rows.Longest(splits)})
	switch _, settings := c.Node.InputRange("dense_inputs"); c.Node.Op {
	case "SparseCrossHashed":
		return crossSalted(c, dense.Data[int64](out), columns, splits, c.In[settings:])
	case "SparseCrossV2":
		if c.In[settings].Rank() != 0 {
			return status.Invalidf("sep must be a scalar, but is %s", c.In[settings].Type())
		}
		crossValues(c, out, columns, splits, dense.Data[string](c.In[settings])[0])
	default:
		crossValues(c, out, columns, splits, defaultSeparator)
	}
	return nil
}

func crossSalted(c *op.Call, out []int64, columns []column, splits []int, settings []dense.Tensor) error {
	if settings[0].Len() != 1 || settings[0].Int(0) < 0 || settings[1].Len() != 1 || settings[2].Len() != 2 {
		return status.Invalidf("num_buckets %s must be one count, strong_hash %s one flag, and salt %s two numbers",
			settings[0], settings[1], settings[2])
	}
	buckets, strong, salt := settings[0].Int(0), dense.Data[bool](settings[1])[0], dense.Data[uint64](settings[2])
	cross(c, out, columns, splits, func(col column, i int) uint64 {
		switch {
		case strong:
			return hashes.Keyed([2]uint64(salt), col.bytes(i))
		case col.dense:
			return col.hash(i)
		}
		return hashes.Fingerprint(col.bytes(i))
	}, func(parts []uint64) int64 { return bucket(parts[0], parts[1:], buckets) })
	return nil
}

func raggedCross(c *op.Call) error {
	waiting := map[rune][]column{'S': sparseColumns(c, "sparse_indices"), 'D': denseColumns(c)}
	n, end := c.Node.InputRange("ragged_row_splits")
	if end != 2*n {
		return status.Invalidf("there are %d ragged_row_splits for %d ragged_values", end-n, n)
	}
	for i, values := range c.In[:n] {
		splits := op.Must(rows.Splits(c.In[n+i], values.Len()))
		waiting['R'] = append(waiting['R'], column{values: values, splits: splits})
	}
	var columns []column
	order, inputs := c.Node.Str("input_order"), len(waiting['R'])+len(waiting['S'])+len(waiting['D'])
	for _, kind := range order {
		if len(waiting[kind]) == 0 || len(order) != inputs {
			return status.Invalidf("input_order %q needs an R, S or D for each ragged, sparse or dense input", order)
		}
		columns, waiting[kind] = append(columns, waiting[kind][0]), waiting[kind][1:]
	}
	splits := crossSplits(columns)
	crossValues(c, c.NewOutput(0, splits[len(splits)-1]), columns, splits, defaultSeparator)
	rows.SetInts(c, 1, splits)
	return nil
}
