package loop

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
)

// Unary returns the loops of a function for its two types. An element of the narrow one has the given cost.
//
//go:noinline
func Unary[N, W dense.Element, NResult, WResult any](f vmath.Map[N, W, NResult, WResult], cost int) Loops {
	return Loops{Map1(f.Narrow).Costing(cost), Map1(f.Wide).Costing(2 * cost)}
}

// Binary is Unary for a function of two operands.
//
//go:noinline
func Binary[N, W dense.Element, NResult, WResult any](f vmath.Zip[N, W, NResult, WResult], cost int) Loops {
	return Loops{Map2(f.Narrow).Costing(cost), Map2(f.Wide).Costing(2 * cost)}
}
