package diagonal_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

var (
	call, x      = optest.Call, optest.Counting
	i, v, matrix = optest.Int, optest.Ints, optest.Matrix
)

func TestDiagonals(t *testing.T) {
	optest.Table(t,
		call("Diag", nil, x(2)).Gives("[[1 0] [0 2]]"),
		call("DiagPart", nil, x(2, 2)).Gives("[1 4]"),
		call("DiagPart", nil, x(2, 3)).Fails("the two halves"),
		call("BatchMatrixDiag", nil, x(2, 1)).Gives("[[[1]] [[2]]]"),
		call("MatrixDiagPart", nil, x(2, 3)).Gives("[1 5]"),
		call("MatrixSetDiag", nil, x(2, 3), x(2)).Gives("[[1 2 3] [4 2 6]]"),
		call("MatrixSetDiagV3", nil, x(2, 2), x(2, 2), v(0, 1)).Gives("[[3 2] [3 4]]"),
		call("MatrixSetDiagV3", nil, x(2, 2), x(2), v(0, 1)).Fails("diagonal must have shape [2,2]"),
		call("MatrixDiagV3", nil, v(7), i(1), i(-1), i(-1), i(9)).Gives("[[9 7] [9 9]]"),
		call("MatrixDiagV3", nil, v(7), i(0), i(2), i(2), i(9)).Fails("does not have 1 elements"),
		call("MatrixDiagPartV2", nil, matrix(2, 1, 2, 3, 4), v(-1, 1), i(9)).Gives("[[2 9] [1 4] [3 9]]"),
		call("MatrixDiagPartV3", op.Attrs{"align": "LEFT_RIGHT"}, matrix(2, 1, 2, 3, 4), v(-1, 1), i(9)).
			Gives("[[2 9] [1 4] [9 3]]"),
		call("MatrixDiagPartV3", nil, x(2, 2), i(2), x()).Fails("outside a matrix"),
		call("MatrixBandPart", nil, x(3, 2), i(-1), i(0)).Gives("[[1 0] [3 4] [5 6]]"),
		call("MatrixBandPart", nil, x(3, 2), i(0), i(3)).Fails("cannot exceed"),
		call("Cross", nil, x(3), dense.Of([]float64{0, 1, 0})).Gives("[-3 0 1]"),
	)
}
