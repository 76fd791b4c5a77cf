package diagonal

import (
	"cmp"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, version := range []string{"Matrix%s", "BatchMatrix%s", "Matrix%sV2", "Matrix%sV3"} {
		define := func(name string, shape func(*op.Infer) error, kernel op.Kernel, grad func(*op.Backward)) {
			op.Define(strings.Replace(version, "%s", name, 1),
				op.Def{Shape: shape, Kernel: op.Always(kernel), Saves: op.SavesIndices, Grad: grad})
		}
		define("Diag", makeShape, makeMatrices, func(g *op.Backward) { g.Set(0, readGradient(g, 1)) })
		define("DiagPart", readShape, read, func(g *op.Backward) {
			g.Set(0, g.OpWith("MatrixSetDiagV3", alignment(g), g.ZerosLike(g.Input(0)), g.Upstream(0), offsets(g, 1)))
		})
		define("SetDiag", setShape, set, func(g *op.Backward) {
			g.Set(0, g.OpWith("MatrixSetDiagV3", alignment(g), g.Upstream(0), g.ZerosLike(g.Input(1)), offsets(g, 2)))
			g.Set(1, readGradient(g, 2))
		})
	}
}

// align is the node's alignment of superdiagonals and subdiagonals. Versions without the attribute align left.
func align(n *op.Node) string { return cmp.Or(n.Str("align"), "LEFT_LEFT") }

func alignment(g *op.Backward) op.Attrs { return op.Attrs{"align": align(g.Node)} }

// offsets returns input i, which is k, or the main diagonal for the versions that end before it.
func offsets(g *op.Backward, i int) op.Value {
	if i < len(g.Inputs) {
		return g.Input(i)
	}
	return g.Int32(0)
}

func readGradient(g *op.Backward, k int) op.Value {
	dy := g.Upstream(0)
	return g.OpWith("MatrixDiagPartV3", alignment(g), dy, offsets(g, k), g.Number(0, dy))
}

// band is the diagonals from lower to upper, where 0 is the main one and those above it are positive. They are stored
// from the highest down, each padded to the length of the longest.
type band struct{ lower, upper int }

func parseBand(k dense.Tensor) band {
	if k.Rank() > 1 || k.Len() < 1 || k.Len() > 2 || k.Int(0) > k.Int(k.Len()-1) {
		op.Failf("k must be one diagonal, or the lowest and the highest, but is %s", k)
	}
	return band{k.Int(0), k.Int(k.Len() - 1)}
}

// bandAt returns the band in input i, or the main diagonal for the versions that end before it.
func bandAt(s *op.Infer, i int) band {
	if i < s.NumInputs() {
		return parseBand(s.Value(i))
	}
	return band{}
}

// storedDims returns the shape of the band's diagonals for matrices of the given shape, and fails if it lies outside.
func (b band) storedDims(matrices []int) []int {
	rank := len(matrices)
	rows, cols, longest := matrices[rank-2], matrices[rank-1], op.Unknown
	if rows != op.Unknown && cols != op.Unknown {
		if outside := func(d int) bool { return d != 0 && (d <= -rows || d >= cols) }; outside(b.lower) || outside(b.upper) {
			op.Failf("diagonals %d to %d are outside a matrix of %d by %d", b.lower, b.upper, rows, cols)
		}
		longest = min(rows+min(b.upper, 0), cols-max(b.lower, 0))
	}
	if b.lower == b.upper {
		return slices.Concat(matrices[:rank-2], []int{longest})
	}
	return slices.Concat(matrices[:rank-2], []int{b.upper - b.lower + 1, longest})
}

func readShape(s *op.Infer) error {
	if s.NumInputs() > 1 && s.Input(2).Known() && dense.Count(s.Dims(2)) != 1 {
		return status.Invalidf("padding_value must be one value, but has shape %s", s.Input(2))
	}
	s.Set(0, bandAt(s, 1).storedDims(s.AtLeastRank(0, 2))...)
	return nil
}

func setShape(s *op.Infer) error {
	s.SetShape(0, s.Input(0))
	if want := op.Dims(bandAt(s, 2).storedDims(s.AtLeastRank(0, 2))...); !want.Compatible(s.Input(1)) {
		return status.Invalidf("diagonal must have shape %s for an input of %s, but has %s", want, s.Input(0), s.Input(1))
	}
	return nil
}

func makeShape(s *op.Infer) error {
	b, rows, cols := bandAt(s, 1), -1, -1
	stored := s.AtLeastRank(0, 1)
	batch, longest := stored[:len(stored)-1], stored[len(stored)-1]
	if b.lower != b.upper {
		s.Same("the numbers of diagonals given and in k", s.AtLeastRank(0, 2)[len(stored)-2], b.upper-b.lower+1)
		batch = stored[:len(stored)-2]
	}
	s.Set(0, slices.Concat(batch, op.UnknownDims(2))...)
	if s.NumInputs() > 1 {
		s.Scalars(2, 3, 4)
		rows, cols = s.IntValue(2), s.IntValue(3)
	}
	if longest == op.Unknown {
		return nil
	}
	minRows, minCols := longest-min(b.upper, 0), longest+max(b.lower, 0)
	switch {
	case rows == -1 && cols == -1:
		rows, cols = max(minRows, minCols), max(minRows, minCols)
	case rows == -1:
		rows = minRows
	case cols == -1:
		cols = minCols
	}
	if rows < minRows || cols < minCols || (rows > minRows && cols > minCols) {
		return status.Invalidf("the longest of diagonals %d to %d in a matrix of %d by %d does not have %d elements",
			b.lower, b.upper, rows, cols, longest)
	}
	s.Set(0, slices.Concat(batch, []int{rows, cols})...)
	return nil
}

// transfer copies the band that input k names from its stored form to the matrices, or else the other way.
func transfer(c *op.Call, k int, matrices, stored dense.Tensor, toMatrices bool) {
	if matrices.Len() == 0 || stored.Len() == 0 {
		return
	}
	var b band
	if k < len(c.In) {
		b = parseBand(c.In[k])
	}
	rows, cols, longest := matrices.Dim(-2), matrices.Dim(-1), stored.Dim(-1)
	above, below, _ := strings.Cut(align(c.Node), "_")
	for d := max(b.lower, 1-rows); d <= min(b.upper, cols-1); d++ {
		n := min(rows+min(d, 0), cols-max(d, 0))
		inMatrix, inStored := max(-d, 0)*cols+max(d, 0), (b.upper-d)*longest
		if (d < 0 || above == "RIGHT") && (d > 0 || below == "RIGHT") {
			inStored += longest - n
		}
		axes := []move.Axis{
			{N: matrices.Len() / (rows * cols), Dst: rows * cols, Src: (b.upper - b.lower + 1) * longest},
			{N: n, Dst: cols + 1, Src: 1},
		}
		if toMatrices {
			move.Copy(matrices, inMatrix, stored, inStored, axes)
		} else {
			move.Invert(axes)
			move.Copy(stored, inStored, matrices, inMatrix, axes)
		}
	}
}

// paddedOutput returns the output filled with the padding value, which is the last input of versions that have one.
func paddedOutput(c *op.Call) dense.Tensor {
	if len(c.In) == 1 {
		return c.ZeroOutput(0)
	}
	out := c.Output(0)
	move.Fill(out, c.In[len(c.In)-1])
	return out
}

func makeMatrices(c *op.Call) error {
	transfer(c, 1, paddedOutput(c), c.In[0], true)
	return nil
}

func read(c *op.Call) error {
	transfer(c, 1, c.In[0], paddedOutput(c), false)
	return nil
}

func set(c *op.Call) error {
	transfer(c, 2, c.CopyOf(0, 0), c.In[1], true)
	return nil
}
