package arm64

// Forms that take lanes from one half of a register, or from alternate lanes of two.
var (
	UZP1   = ofTwo("uzp1", "4s", 0x4e801800)
	UZP2   = ofTwo("uzp2", "4s", 0x4e805800)
	FCVTL2 = ofOne("fcvtl2", "2d", "4s", 0x4e617800)
	FCVTN2 = ofOne("fcvtn2", "4s", "2d", 0x4e616800).with("", Updates)
)
