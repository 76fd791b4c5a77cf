package arm64

// The forms of fixed-point arithmetic on lanes of 16 bits, and of look-ups of bytes.
var (
	SQDMULHH  = ofTwo("sqdmulh", "8h", 0x4e60b400)
	SQRDMULHH = ofTwo("sqrdmulh", "8h", 0x6e60b400)
	SQXTUNB   = ofOne("sqxtun", "8b", "8h", 0x2e212800)
	SQXTUN2B  = ofOne("sqxtun2", "16b", "8h", 0x6e212800).with("", Updates)
	SMULLH    = Form{0x0e60c000, "smull v%d.4s, v%d.4h, v%d.4h", Writes}
	SMULL2H   = Form{0x4e60c000, "smull2 v%d.4s, v%d.8h, v%d.8h", Writes}
	ADDPS     = ofTwo("addp", "4s", 0x4ea0bc00)
	SQXTNH    = ofOne("sqxtn", "4h", "4s", 0x0e614800)
	SQXTN2H   = ofOne("sqxtn2", "8h", "4s", 0x4e614800).with("", Updates)
	TBL1      = Form{0x4e000000, "tbl v%d.16b, {v%d.16b}, v%d.16b", Writes}
)
