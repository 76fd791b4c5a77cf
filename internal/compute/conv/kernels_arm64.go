//go:build !purego

package conv

import "github.com/runnel-ml/runnel/internal/compute/cpu"

var simdKernels = []*kernelSet{{
	Features: cpu.NEON,
	lanes:    8, // a pair of registers
	spans: [8][2]func(*spanArgs){
		1: {span1Stride1NEON},
		3: {span3Stride1NEON, span3Stride2NEON},
		5: {span5Stride1NEON, span5Stride2NEON},
		7: {span7Stride1NEON, span7Stride2NEON},
	},
	winograd: [2]transforms{
		{input2NEON, gradient2NEON, output2NEON, weigh2NEON}, {input4NEON, gradient4NEON, output4NEON, weigh4NEON},
	},
}}
