package isa

import (
	"fmt"
	"log"
	"os"
	"regexp"
	"strconv"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/x86"
)

// DotPairs adds to each float32 lane of dst the products of the two bfloat16 numbers in that lane of a and of b. It
// takes subnormal numbers for zero, and needs AVX-512 with cpu.BF16. Go's assembler lacks the instruction, so the file
// must go through [EncodeDotPairs].
func DotPairs(dst, a, b Vec) {
	instruction := form(x86.VFMADD231PS).of(dst, a, b) // which uses its registers alike
	instruction.Opcode = "VDPBF16PS"
	build.Instruction(instruction)
}

// EncodeDotPairs replaces each instruction of [DotPairs] in a file of assembly by its bytes.
func EncodeDotPairs(path string) {
	text, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	pattern := regexp.MustCompile(`VDPBF16PS +Z(\d+), Z(\d+), Z(\d+)`)
	text = pattern.ReplaceAllFunc(text, func(line []byte) []byte {
		var r [3]int
		for i, digits := range pattern.FindSubmatch(line)[1:] {
			r[i], _ = strconv.Atoi(string(digits)) // the pattern admits only numbers
		}
		b, a, dst := r[0], r[1], r[2]
		extensions := dst>>3&1<<7 | b>>4<<6 | b>>3&1<<5 | dst>>4<<4
		prefix := 0x62 | (extensions^0xf2)<<8 | (^a&15<<3|0x06)<<16 | (^a>>4&1<<3|0x40)<<24
		return fmt.Appendf(nil, "LONG $%#08x; WORD $%#04x // %s", prefix, 0x52|(0xc0|dst&7<<3|b&7)<<8, line)
	})
	if err := os.WriteFile(path, text, 0o644); err != nil {
		log.Fatal(err)
	}
}
