package vec

import "unsafe"

// The generator reads this file.

type pointer = unsafe.Pointer

// Scalars has bit i set if operand i of a [Kernel] is one element that stands for all.
type Scalars uint

// The slope of Selu above zero, and its depth below.
const (
	SeluSlope = 1.0507009873554804934193349852946
	SeluDepth = 1.7580993408473768599402175208123
)
