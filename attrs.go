package runnel

import (
	"context"

	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/attrconv"
)

// Attrs holds an op's attributes by name. A value is one of the following, or a slice of one:
//
//	int, float32, bool, string    other widths of number are converted
//	DType
//	Shape
//	*Tensor
//	*Function or FunctionName
type Attrs map[string]any

// FunctionName is an attribute that names a function of the runtime's library.
type FunctionName string

type attrTypes = attrconv.Types[DType, Shape, Tensor, Function, FunctionName]

func (a Attrs) internal(ctx context.Context) (op.Attrs, error) { return attrTypes{}.Internal(ctx, a) }

func attrsOf(attrs op.Attrs) Attrs { return attrTypes{}.Public(attrs) }
