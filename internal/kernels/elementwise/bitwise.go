package elementwise

import (
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
)

func init() {
	defineStepwise("LogicalAnd", loop.Vector(vec.OpAnd))
	defineStepwise("LogicalOr", loop.Vector(vec.OpOr))
	defineStepwise("LogicalNot", loop.Vector(vec.OpNot))
	defineStepwise("BitwiseAnd", loop.Vector(vec.OpAnd))
	defineStepwise("BitwiseOr", loop.Vector(vec.OpOr))
	defineStepwise("BitwiseXor", loop.Vector(vec.OpXor))
	defineStepwise("Invert", loop.Vector(vec.OpNot))
	defineStepwise("LeftShift", loop.Vector(vec.OpShiftLeft))
	defineStepwise("RightShift", loop.Vector(vec.OpShiftRight))
	defineStepwise("PopulationCount", loop.Vector(vec.OpCountOnes))
}
