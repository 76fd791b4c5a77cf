package arm64

import "fmt"

// FMLALaneD is [FMLALane] for two lanes of 64 bits.
func FMLALaneD(lane int) Form {
	return Form{0x4fc01000 | uint32(lane)<<11, fmt.Sprintf("fmla v%%d.2d, v%%d.2d, v%%d.d[%d]", lane), Updates}
}

// MLALane is [FMLALane] for integers.
func MLALane(lane int) Form {
	bits := 0x6f800000 | uint32(lane&1)<<21 | uint32(lane>>1)<<11
	return Form{bits, fmt.Sprintf("mla v%%d.4s, v%%d.4s, v%%d.s[%d]", lane), Updates}
}
