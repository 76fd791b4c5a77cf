//go:build !purego

package gemm

import "github.com/runnel-ml/runnel/internal/compute/cpu"

var simdKernels = []*kernelSet{&avx512, &avx2}

var avx512 = kernelSet{
	Features: cpu.AVX512,
	lanes:    16,
	columns:  32,
	tiles: [tileRows][tileShapes]func(*tileArgs){
		{tile1x1AVX512, tile1x1TailAVX512, tile1x2AVX512, tile1x2TailAVX512},
		{tile2x1AVX512, tile2x1TailAVX512, tile2x2AVX512, tile2x2TailAVX512},
		{tile3x1AVX512, tile3x1TailAVX512, tile3x2AVX512, tile3x2TailAVX512},
		{tile4x1AVX512, tile4x1TailAVX512, tile4x2AVX512, tile4x2TailAVX512},
		{tile5x1AVX512, tile5x1TailAVX512, tile5x2AVX512, tile5x2TailAVX512},
		{tile6x1AVX512, tile6x1TailAVX512, tile6x2AVX512, tile6x2TailAVX512},
	},
	wide: []wideTile{
		{2, tile1x4AVX512}, {2, tile2x4AVX512}, {2, tile3x4AVX512},
		{2, tile4x4AVX512}, {2, tile5x4AVX512}, {2, tile6x4AVX512},
	},
	dots: dotsAVX512,
	pack: packAVX512,
}

var avx2 = kernelSet{
	Features: cpu.AVX2,
	lanes:    8,
	columns:  16,
	tiles: [tileRows][tileShapes]func(*tileArgs){
		{tile1x1AVX2, tile1x1TailAVX2, tile1x2AVX2, tile1x2TailAVX2},
		{tile2x1AVX2, tile2x1TailAVX2, tile2x2AVX2, tile2x2TailAVX2},
		{tile3x1AVX2, tile3x1TailAVX2, tile3x2AVX2, tile3x2TailAVX2},
		{tile4x1AVX2, tile4x1TailAVX2, tile4x2AVX2, tile4x2TailAVX2},
		{tile5x1AVX2, tile5x1TailAVX2, tile5x2AVX2, tile5x2TailAVX2},
		{tile6x1AVX2, tile6x1TailAVX2, tile6x2AVX2, tile6x2TailAVX2},
	},
	wide: []wideTile{{4, tile1x8AVX2}, {2, tile2x4AVX2}, {2, tile3x4AVX2}},
	dots: dotsAVX2,
	pack: packAVX2,
}
