package arm64

import (
	"fmt"
	"math/bits"
	"strings"
)

// More forms on four lanes of 32 bits.
var (
	ADD    = ofTwo("add", "4s", 0x4ea08400)
	MUL    = ofTwo("mul", "4s", 0x4ea09c00)
	SMAX   = ofTwo("smax", "4s", 0x4ea06400)
	UMAX   = ofTwo("umax", "4s", 0x6ea06400)
	SMIN   = ofTwo("smin", "4s", 0x4ea06c00)
	UMIN   = ofTwo("umin", "4s", 0x6ea06c00)
	CMEQ   = ofTwo("cmeq", "4s", 0x6ea08c00)
	CMHI   = ofTwo("cmhi", "4s", 0x6ea03400)
	CMGE   = ofTwo("cmge", "4s", 0x4ea03c00)
	CMHS   = ofTwo("cmhs", "4s", 0x6ea03c00)
	SSHL   = ofTwo("sshl", "4s", 0x4ea04400)
	USHL   = ofTwo("ushl", "4s", 0x6ea04400)
	BIC    = ofTwo("bic", "16b", 0x4e601c00)
	FMLS   = ofTwo("fmls", "4s", 0x4ea0cc00).with("", Updates)
	ABS    = ofOne("abs", "4s", "4s", 0x4ea0b800)
	NEG    = ofOne("neg", "4s", "4s", 0x6ea0b800)
	FRINTN = ofOne("frintn", "4s", "4s", 0x4e218800)
	FRINTM = ofOne("frintm", "4s", "4s", 0x4e219800)
	FRINTP = ofOne("frintp", "4s", "4s", 0x4ea18800)
	FRINTZ = ofOne("frintz", "4s", "4s", 0x4ea19800)
	FCVTZS = ofOne("fcvtzs", "4s", "4s", 0x4ea1b800)
	FCVTZU = ofOne("fcvtzu", "4s", "4s", 0x6ea1b800)
	UCVTF  = ofOne("ucvtf", "4s", "4s", 0x6e21d800)

	UMULLD = Form{0x2ea0c000, "umull v%d.2d, v%d.2s, v%d.2s", Writes}
	UMAXV  = Form{0x6eb0a800, "umaxv s%d, v%d.4s", Writes}
)

func sizeField(size int) uint32 { return uint32(bits.TrailingZeros(uint(size))) }

// whole and half name a register, and its low half, of lanes of size bytes.
func whole(size int) string { return [...]string{"16b", "8h", "4s", "2d"}[sizeField(size)] }
func half(size int) string  { return [...]string{"8b", "4h", "2s"}[sizeField(size)] }

// Sized returns f, if it is on four lanes of 32 bits, for lanes of size bytes.
func (f Form) Sized(size int) Form {
	switch {
	case !strings.Contains(f.syntax, ".4s"):
	case f.syntax[0] == 'f' || strings.Contains(f.syntax, "cvtf"):
		f.bits |= uint32(size/8) << 22
	default:
		f.bits = f.bits&^(3<<22) | sizeField(size)<<22
	}
	f.syntax = strings.ReplaceAll(f.syntax, ".4s", "."+whole(size))
	return f
}

// Shift shifts lanes of size bytes: left if by is positive, and otherwise right.
func Shift(size, by int, unsigned bool) Form {
	name, opcode, immediate := "sshr", uint32(0x4f000400), 16*size+by
	if by > 0 {
		name, opcode, immediate = "shl", 0x4f005400, 8*size+by
	} else if unsigned {
		name, opcode = "ushr", 0x6f000400
	}
	f := ofOne(name, whole(size), whole(size), opcode|uint32(immediate)<<16)
	return f.with(fmt.Sprint(", #", max(by, -by)), Writes)
}

// XTL extends the low half's lanes of size bytes to twice that.
func XTL(size int, unsigned bool) Form {
	if unsigned {
		return ofOne("uxtl", whole(2*size), half(size), 0x2f00a400|uint32(size)<<19)
	}
	return ofOne("sxtl", whole(2*size), half(size), 0x0f00a400|uint32(size)<<19)
}

// XTN truncates lanes to size bytes, from twice that.
func XTN(size int) Form {
	return ofOne("xtn", half(size), whole(2*size), 0x0e212800|sizeField(size)<<22)
}

// FCVTL widens the low half's floats of size bytes to twice that.
func FCVTL(size int) Form {
	return ofOne("fcvtl", whole(2*size), half(size), 0x0e217800|uint32(size/4)<<22)
}

// FCVTN rounds floats to size bytes, from twice that.
func FCVTN(size int) Form {
	return ofOne("fcvtn", half(size), whole(2*size), 0x0e216800|uint32(size/4)<<22)
}

// EXT takes the second register from a byte on, and then the start of the third.
func EXT(from int) Form {
	return ofTwo("ext", "16b", 0x6e000000|uint32(from)<<11).with(fmt.Sprint(", #", from), Writes)
}
