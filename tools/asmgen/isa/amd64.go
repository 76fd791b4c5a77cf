package isa

import (
	"flag"
	"go/types"
	"log"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// amd64 is what AVX2 and AVX-512 share. Both emit through avo's global builder, whose operands are in Go's order.
type amd64 struct {
	bytes  int            // of a vector
	data   map[string]Mem // read-only symbols already emitted
	labels *int           // made by localLabel
	t      Type           // of a lane
}

func newAMD64(bytes int) amd64 { return amd64{bytes: bytes, data: map[string]Mem{}, labels: new(int)} }

func (amd64) Import(path string, _ *types.Package) { build.Package(path) }

func (amd64) Function(name, signature string) {
	build.TEXT(name, attr.NOSPLIT, "func"+signature)
	build.Pragma("noescape")
}

func (amd64) Param(name string) gotypes.Component { return build.Param(name) }
func (amd64) Result() gotypes.Component           { return build.ReturnIndex(0) }
func (amd64) CheckStack()                         { build.Attributes(0) }

func (x amd64) Frame(vectors int) Int {
	r := build.GP64()
	build.LEAQ(build.AllocLocal((vectors+1)*x.bytes).Offset(x.bytes), r)
	build.ANDQ(operand.I8(-x.bytes), r)
	return r
}

// Return leaves the vector unit in the state that Go code expects.
func (amd64) Return() {
	build.VZEROUPPER()
	build.RET()
}

// writeAMD64 saves the functions of both instruction sets.
func writeAMD64(stem, pkg string) {
	flags := map[string]string{"out": stem + "_amd64.s", "stubs": stem + "_amd64.go", "pkg": pkg}
	for name, value := range flags {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	build.ConstraintExpr("!purego")
	build.Generate()
	checkAVX2(flags["out"])
}

// checkAVX2 exits if a function for AVX2 needs AVX-512, which no test on a processor that has both would notice.
func checkAVX2(path string) {
	text, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	named := regexp.MustCompile(`^\w+AVX2\(`)
	beyond := regexp.MustCompile(`Requires:.*AVX512|\b[XY](1[6-9]|[23]\d)\b`)
	for function := range strings.SplitSeq(string(text), "// func ") {
		if named.MatchString(function) && beyond.MatchString(function) {
			log.Fatalf("%s) has %s", named.FindString(function), beyond.FindString(function))
		}
	}
}

func (amd64) Int() Int                      { return build.GP64() }
func (amd64) Variable() Operand             { return build.AllocLocal(8) }
func (amd64) Clear(dst Int)                 { build.XORQ(dst, dst) }
func (amd64) SetAddress(dst Int, m Mem)     { build.LEAQ(m, dst) }
func (amd64) Add(dst, src Operand)          { build.ADDQ(src, dst) }
func (amd64) Sub(dst, src Operand)          { build.SUBQ(src, dst) }
func (amd64) Multiply(dst, src Int, by Imm) { build.IMUL3Q(by, src, dst) }
func (amd64) ShiftLeft(dst Int, by Imm)     { build.SHLQ(by, dst) }
func (amd64) Compare(a, b Operand)          { build.CMPQ(a, b) }
func (amd64) CompareWord(a Mem, b uint32)   { build.CMPL(a, operand.U32(b)) }
func (amd64) Label(name string)             { build.Label(name) }

func (amd64) Set(dst, src Operand) {
	if small, ok := src.(Imm); ok {
		src = operand.U32(small)
	}
	build.MOVQ(src, dst)
}

func (amd64) AlignLoop() {
	build.Instruction(&ir.Instruction{Opcode: "PCALIGN", Operands: []Operand{Imm(32)}})
}

func (amd64) Jump(when Condition, label string) {
	[...]func(Operand){
		Always: build.JMP, Equal: build.JEQ, NotEqual: build.JNE,
		Less: build.JLT, AtMost: build.JLE, Greater: build.JGT, AtLeast: build.JGE,
	}[when](operand.LabelRef(label))
}

func (x amd64) JumpUnlessBit(r Int, bit int, label string) {
	build.TESTL(operand.U32(1<<bit), r.(reg.GP).As32())
	x.Jump(Equal, label)
}

func (x amd64) CountDown(n Operand, label string) {
	build.DECQ(n)
	x.Jump(NotEqual, label)
}

func (amd64) Prefetch(m Mem, level int) {
	[...]func(Operand){1: build.PREFETCHT0, 2: build.PREFETCHT1}[level](m)
}

// symbol returns the file-local symbol name, whose data define emits on first use.
func (x amd64) symbol(name string, define func()) Mem {
	m, ok := x.data[name]
	if !ok {
		m = build.GLOBL(name, attr.RODATA|attr.NOPTR)
		define()
		x.data[name] = m
	}
	return m
}

func (amd64) ClearVec(dst Vec)             { build.VXORPS(dst, dst, dst) }
func (amd64) MoveAligned(dst, src Operand) { build.VMOVAPS(src, dst) }

// A form builds an instruction from its operands.
type form func(...Operand) (*ir.Instruction, error)

// of returns the instruction with the given destination and sources, the last of which Go's order puts first.
func (f form) of(dst Operand, sources ...Operand) *ir.Instruction {
	operands := append([]Operand{dst}, sources...)
	slices.Reverse(operands)
	instruction, err := f(operands...)
	if err != nil {
		panic(err)
	}
	return instruction
}

// swapsWithinQuads are the selectors of VPERMILPS for a Swap, by distance.
var swapsWithinQuads = map[int]Imm{1: 0xb1, 2: 0x4e}
