//go:build !purego

package gemm

import "github.com/runnel-ml/runnel/internal/compute/cpu"

var simdKernels = []*kernelSet{{
	Features: cpu.NEON,
	lanes:    4,
	columns:  16,
	tiles: [tileRows][tileShapes]func(*tileArgs){
		{tile1x1NEON, tile1x1TailNEON, tile1x2NEON, tile1x2TailNEON,
			tile1x3NEON, tile1x3TailNEON, tile1x4NEON, tile1x4TailNEON},
		{tile2x1NEON, tile2x1TailNEON, tile2x2NEON, tile2x2TailNEON,
			tile2x3NEON, tile2x3TailNEON, tile2x4NEON, tile2x4TailNEON},
		{tile3x1NEON, tile3x1TailNEON, tile3x2NEON, tile3x2TailNEON,
			tile3x3NEON, tile3x3TailNEON, tile3x4NEON, tile3x4TailNEON},
		{tile4x1NEON, tile4x1TailNEON, tile4x2NEON, tile4x2TailNEON,
			tile4x3NEON, tile4x3TailNEON, tile4x4NEON, tile4x4TailNEON},
		{tile5x1NEON, tile5x1TailNEON, tile5x2NEON, tile5x2TailNEON,
			tile5x3NEON, tile5x3TailNEON, tile5x4NEON, tile5x4TailNEON},
		{tile6x1NEON, tile6x1TailNEON, tile6x2NEON, tile6x2TailNEON,
			tile6x3NEON, tile6x3TailNEON, tile6x4NEON, tile6x4TailNEON},
	},
	wide: []wideTile{{4, tile1x16NEON}, {2, tile2x8NEON}, {2, tile3x8NEON}},
	dots: dotsNEON,
	pack: packNEON,
}}
