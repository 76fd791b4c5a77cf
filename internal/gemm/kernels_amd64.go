//go:build !purego

package gemm

import "golang.org/x/sys/cpu"

func simdKernels() []*kernelSet {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return nil
	}
	return []*kernelSet{{
		name:    "avx2",
		lanes:   8,
		columns: 16,
		tiles: [tileRows][tileShapes]func(*tileArgs){
			{tile1x1AVX2, tile1x1TailAVX2, tile1x2AVX2, tile1x2TailAVX2},
			{tile2x1AVX2, tile2x1TailAVX2, tile2x2AVX2, tile2x2TailAVX2},
			{tile3x1AVX2, tile3x1TailAVX2, tile3x2AVX2, tile3x2TailAVX2},
			{tile4x1AVX2, tile4x1TailAVX2, tile4x2AVX2, tile4x2TailAVX2},
			{tile5x1AVX2, tile5x1TailAVX2, tile5x2AVX2, tile5x2TailAVX2},
			{tile6x1AVX2, tile6x1TailAVX2, tile6x2AVX2, tile6x2TailAVX2},
		},
		wide: [wideRows]func(*tileArgs){tile1x8AVX2, tile2x4AVX2, tile3x4AVX2},
		dots: dotsAVX2,
		pack: packAVX2,
	}}
}
