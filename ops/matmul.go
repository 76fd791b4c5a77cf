package ops

import (
	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/ops/raw"
)

// MatMulOption configures [MatMul].
type MatMulOption uint8

// TransposeA swaps the last two axes of the first operand.
func TransposeA() MatMulOption { return 1 }

// TransposeB swaps the last two axes of the second operand.
func TransposeB() MatMulOption { return 2 }

var (
	matMuls      = byTransposes("MatMul", "transpose_a", "transpose_b")
	batchMatMuls = byTransposes("BatchMatMulV2", "adj_x", "adj_y")
	einsums      = eager.ByAttr[string]("Einsum", "equation")
)

func byTransposes(name, a, b string) (ops [4]*eager.Op) {
	for i := range ops {
		ops[i] = with(name, op.Attrs{a: i&1 != 0, b: i&2 != 0})
	}
	return ops
}

// MatMul multiplies matrices, which are the last two axes. Any axes before those are a batch, and broadcast.
func MatMul[A, B Operand](s *runnel.Scope, a A, b B, options ...MatMulOption) *runnel.Tensor {
	var transposes MatMulOption
	for _, option := range options {
		transposes |= option & 3
	}
	switch {
	case rankOf(a) == 2 && rankOf(b) == 2:
		return binary(s, matMuls[transposes], a, b)
	case transposes == 0 || !dtypeOf(a).IsComplex():
		return binary(s, batchMatMuls[transposes], a, b)
	}
	x, y := tensorOf(s, a), tensorOf(s, b)
	if transposes&TransposeA() != 0 { // the batched op conjugates what it transposes
		x = raw.Conj(s, x)
	}
	if transposes&TransposeB() != 0 {
		y = raw.Conj(s, y)
	}
	return binary(s, batchMatMuls[transposes], x, y)
}

// Einsum contracts one or two tensors by an equation such as "bij,bjk->bik", which must have the arrow.
func Einsum(s *runnel.Scope, equation string, operands ...*runnel.Tensor) *runnel.Tensor {
	return issue(s, einsums.Of(equation), operands...)
}
