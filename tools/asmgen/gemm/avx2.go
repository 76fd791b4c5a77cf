package main

import (
	"fmt"
	"log"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// storePieces stores the partial vector of each row in pieces of 16, 8 and 4 bytes, which on AMD processors is several
// times quicker than a masked store. It is for AVX2 alone.
func (k *kernel) storePieces(c isa.Int) {
	build.ADDQ(operand.U8((k.vectors-1)*k.Bytes()), c)
	for lanes := k.Lanes / 2; lanes > 0; lanes /= 2 {
		skip := fmt.Sprint("stored", lanes)
		build.TESTQ(operand.U32(lanes), k.args.At("tail"))
		build.JEQ(operand.LabelRef(skip))
		row := k.Copy(c)
		for _, sums := range k.sums {
			sum, to := sums[k.vectors-1], operand.Mem{Base: row}
			switch low := sum.AsX(); lanes * k.Type.Size() {
			case 16:
				build.VMOVUPS(low, to)
				build.VPERM2F128(operand.U8(1), sum, sum, sum)
			case 8:
				build.VMOVLPS(low, to)
				build.VUNPCKHPD(sum, sum, sum)
			case 4:
				build.VMOVSS(low, to)
			default:
				log.Fatalf("no store of %d lanes", lanes)
			}
			build.ADDQ(k.args.At("cStep"), row)
		}
		build.ADDQ(operand.U8(lanes*k.Type.Size()), c)
		build.Label(skip)
	}
}
