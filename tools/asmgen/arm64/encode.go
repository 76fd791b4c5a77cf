// Package arm64 is the part of an assembler that Go's lacks: encodings of NEON's arithmetic, and virtual registers.
package arm64

import "fmt"

// A Form is a vector instruction without its registers. It is written out as a WORD, with its mnemonic as a comment.
type Form struct {
	bits   uint32
	syntax string // as Arm writes it, with a verb for each register
	access Access
}

// Access says what an instruction does with its first registers. It only reads the others.
type Access int

// The kinds of access.
const (
	Writes Access = iota
	WritesTwo
	Updates
	Reads
)

// fields holds the positions of Rd, Rn and Rm, which is the order of the registers of every form.
var fields = [...]int{0, 5, 16}

// Encode returns the instruction with the given registers, and its text.
func (f Form) Encode(registers ...int) (word uint32, text string) {
	word, numbers := f.bits, make([]any, len(registers))
	for i, r := range registers {
		word, numbers[i] = word|uint32(r)<<fields[i], r
	}
	return word, fmt.Sprintf(f.syntax, numbers...)
}

func ofTwo(name, shape string, bits uint32) Form {
	return Form{bits: bits, syntax: fmt.Sprintf("%s v%%d.%[2]s, v%%d.%[2]s, v%%d.%[2]s", name, shape)}
}

func ofOne(name, to, from string, bits uint32) Form {
	return Form{bits: bits, syntax: fmt.Sprintf("%s v%%d.%s, v%%d.%s", name, to, from)}
}

func (f Form) with(suffix string, access Access) Form { return Form{f.bits, f.syntax + suffix, access} }

// The forms, under Arm's names. Arithmetic is on four lanes of 32 bits, until [Form.Sized] changes that.
var (
	FADD   = ofTwo("fadd", "4s", 0x4e20d400)
	FSUB   = ofTwo("fsub", "4s", 0x4ea0d400)
	FMUL   = ofTwo("fmul", "4s", 0x6e20dc00)
	FDIV   = ofTwo("fdiv", "4s", 0x6e20fc00)
	FMAX   = ofTwo("fmax", "4s", 0x4e20f400)
	FMIN   = ofTwo("fmin", "4s", 0x4ea0f400)
	FMLA   = ofTwo("fmla", "4s", 0x4e20cc00).with("", Updates)
	FCMEQ  = ofTwo("fcmeq", "4s", 0x4e20e400)
	FCMGE  = ofTwo("fcmge", "4s", 0x6e20e400)
	FCMGT  = ofTwo("fcmgt", "4s", 0x6ea0e400)
	SUB    = ofTwo("sub", "4s", 0x6ea08400)
	CMGT   = ofTwo("cmgt", "4s", 0x4ea03400)
	AND    = ofTwo("and", "16b", 0x4e201c00)
	ORR    = ofTwo("orr", "16b", 0x4ea01c00)
	EOR    = ofTwo("eor", "16b", 0x6e201c00)
	BSL    = ofTwo("bsl", "16b", 0x6e601c00).with("", Updates)
	EXT8   = ofTwo("ext", "16b", 0x6e004000).with(", #8", Writes)
	ZIP1   = ofTwo("zip1", "4s", 0x4e803800)
	ZIP2   = ofTwo("zip2", "4s", 0x4e807800)
	ZIP1D  = ofTwo("zip1", "2d", 0x4ec03800)
	ZIP2D  = ofTwo("zip2", "2d", 0x4ec07800)
	FSQRT  = ofOne("fsqrt", "4s", "4s", 0x6ea1f800)
	FNEG   = ofOne("fneg", "4s", "4s", 0x6ea0f800)
	SCVTF  = ofOne("scvtf", "4s", "4s", 0x4e21d800)
	REV64  = ofOne("rev64", "4s", "4s", 0x4ea00800)
	MVN    = ofOne("mvn", "16b", "16b", 0x6e205800)
	XTNH   = ofOne("xtn", "4h", "4s", 0x0e612800)
	XTNB   = ofOne("xtn", "8b", "8h", 0x0e212800)
	LDRReg = Form{0x3ce06800, "ldr q%d, [x%d,x%d]", Writes}
	STRReg = Form{0x3ca06800, "str q%d, [x%d,x%d]", Reads}
)

// FMLALane adds the second register, times one lane of the third, to the first.
func FMLALane(lane int) Form {
	bits := 0x4f801000 | uint32(lane&1)<<21 | uint32(lane>>1)<<11
	return Form{bits, fmt.Sprintf("fmla v%%d.4s, v%%d.4s, v%%d.s[%d]", lane), Updates}
}

// USHR shifts right by 1 to 32 bits.
func USHR(by int) Form { return Shift(4, -by, true) }
