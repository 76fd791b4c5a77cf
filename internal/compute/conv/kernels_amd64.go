//go:build !purego

package conv

import "github.com/runnel-ml/runnel/internal/compute/cpu"

var simdKernels = []*kernelSet{&avx512, &avx2}

var avx512 = kernelSet{
	Features: cpu.AVX512,
	lanes:    1, // a mask covers any remainder
	spans: [8][2]func(*spanArgs){
		1: {span1Stride1AVX512},
		3: {span3Stride1AVX512, span3Stride2AVX512},
		5: {span5Stride1AVX512, span5Stride2AVX512},
		7: {span7Stride1AVX512, span7Stride2AVX512},
	},
	winograd: [2]transforms{
		{input2AVX512, gradient2AVX512, output2AVX512, weigh2AVX512},
		{input4AVX512, gradient4AVX512, output4AVX512, weigh4AVX512},
	},
}

var avx2 = kernelSet{
	Features: cpu.AVX2,
	lanes:    8,
	spans: [8][2]func(*spanArgs){
		1: {span1Stride1AVX2},
		3: {span3Stride1AVX2, span3Stride2AVX2},
		5: {span5Stride1AVX2, span5Stride2AVX2},
		7: {span7Stride1AVX2, span7Stride2AVX2},
	},
	winograd: [2]transforms{
		{input2AVX2, gradient2AVX2, output2AVX2, weigh2AVX2}, {input4AVX2, gradient4AVX2, output4AVX2, weigh4AVX2},
	},
}
