//go:build !purego

package conv

import "golang.org/x/sys/cpu"

func simdKernels() []*kernelSet {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return nil
	}
	return []*kernelSet{{
		name:  "avx2",
		lanes: 8,
		spans: [8][2]func(*spanArgs){
			1: {span1Stride1AVX2},
			3: {span3Stride1AVX2, span3Stride2AVX2},
			5: {span5Stride1AVX2, span5Stride2AVX2},
			7: {span7Stride1AVX2, span7Stride2AVX2},
		},
		winograd: [2]transforms{{input2AVX2, gradient2AVX2, output2AVX2}, {input4AVX2, gradient4AVX2, output4AVX2}},
	}}
}
