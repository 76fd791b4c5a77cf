package arm64

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/reg"
)

// An instruction is a line of Go's assembly with a verb for each register's number, or else a form.
type instruction struct {
	text      string
	form      *Form
	access    Access
	registers []reg.Register

	label, target string // that it defines, and that it may jump to
	copies        bool   // it does nothing if its two registers are the same
	invariant     bool   // it sets one register, to the same value anywhere in the function
}

func (in *instruction) outputs() []reg.Register {
	return in.registers[:min(len(in.registers), [...]int{Writes: 1, WritesTwo: 2, Updates: 1, Reads: 0}[in.access])]
}

// A Function is a body of code on virtual registers. A register's first write must come before its reads in the text,
// and a value that lives from one pass of a loop to the next must be set before the loop.
type Function struct{ code []instruction }

// Emit appends an instruction that Go's assembler knows. text has a verb for the number of each register.
func (f *Function) Emit(access Access, text string, registers ...reg.Register) {
	f.code = append(f.code, instruction{text: text, access: access, registers: registers})
}

// Word appends an instruction that is encoded here.
func (f *Function) Word(form Form, registers ...reg.Register) {
	f.code = append(f.code, instruction{form: &form, access: form.access, registers: registers})
}

// Copy appends a move between two registers of one kind, which disappears if they can share a physical register.
func (f *Function) Copy(dst, src reg.Register) { f.code = append(f.code, copyOf(dst, src)) }

func copyOf(dst, src reg.Register) instruction {
	text := "MOVD R%[2]d, R%[1]d"
	if dst.Kind() == reg.KindVector {
		text = "VMOV V%[2]d.B16, V%[1]d.B16"
	}
	return instruction{text: text, registers: []reg.Register{dst, src}, copies: true}
}

// Invariant appends the load of a constant or a parameter, which moves to the start if a register is free to hold it.
func (f *Function) Invariant(text string, dst reg.Register) {
	f.code = append(f.code, instruction{text: text, registers: []reg.Register{dst}, invariant: true})
}

// Label names the next instruction.
func (f *Function) Label(name string) { f.code = append(f.code, instruction{label: name}) }

// Branch appends a jump to target, which follows text.
func (f *Function) Branch(text, target string, registers ...reg.Register) {
	f.code = append(f.code, instruction{text: text + " " + target, access: Reads, registers: registers, target: target})
}

// SetFlags makes the last instruction set the flags, if it is an addition or a subtraction.
func (f *Function) SetFlags() {
	last := &f.code[len(f.code)-1]
	if name, rest, _ := strings.Cut(last.text, " "); name == "ADD" || name == "SUB" {
		last.text = name + "S " + rest
	}
}

// Len returns the number of instructions and labels so far.
func (f *Function) Len() int { return len(f.code) }

// Retract removes the last instruction.
func (f *Function) Retract() { f.code = f.code[:len(f.code)-1] }

// Assemble returns the body in Go's assembly, with as many invariants held in registers as fit.
func (f *Function) Assemble() (string, error) {
	for held := invariants(f.code); ; held = held[:len(held)-1] {
		code := hoist(f.code, held)
		physical, err := allocate(code)
		if err == nil {
			return format(code, physical), nil
		}
		if len(held) == 0 {
			return "", err
		}
	}
}

// invariants returns the texts of the distinct invariants, the most frequent first.
func invariants(code []instruction) []string {
	var texts []string
	count := map[string]int{}
	for _, in := range code {
		if in.invariant {
			if count[in.text]++; count[in.text] == 1 {
				texts = append(texts, in.text)
			}
		}
	}
	slices.SortStableFunc(texts, func(a, b string) int { return count[b] - count[a] })
	return texts
}

// homes numbers the registers that hold invariants, apart from those of generators.
const homes = 1 << 15

// hoist returns code with the held invariants loaded once, at its start.
func hoist(code []instruction, held []string) []instruction {
	var out []instruction
	home, same, writes := map[string]reg.Register{}, map[reg.ID]reg.Register{}, map[reg.ID]int{}
	for i, text := range held {
		home[text] = reg.NewVirtual(reg.Index(homes+i), reg.KindVector, reg.S128)
		out = append(out, instruction{text: text, registers: []reg.Register{home[text]}})
	}
	for _, in := range code {
		for _, r := range in.outputs() {
			writes[r.ID()]++
		}
	}
	for _, in := range code {
		if h := home[in.text]; in.invariant && h != nil {
			if dst := in.registers[0]; writes[dst.ID()] == 1 {
				same[dst.ID()] = h
			} else {
				out = append(out, copyOf(dst, h))
			}
			continue
		}
		in.registers = slices.Clone(in.registers)
		for i, r := range in.registers {
			if h := same[r.ID()]; h != nil {
				in.registers[i] = h
			}
		}
		out = append(out, in)
	}
	return out
}

func format(code []instruction, physical map[reg.ID]int) string {
	var b strings.Builder
	for _, in := range code {
		var numbers []int
		var verbs []any
		for _, r := range in.registers {
			numbers, verbs = append(numbers, physical[r.ID()]), append(verbs, physical[r.ID()])
		}
		switch {
		case in.label != "":
			fmt.Fprintf(&b, "\n%s:\n", in.label)
		case in.copies && numbers[0] == numbers[1]:
		case in.form != nil:
			word, text := in.form.Encode(numbers...)
			fmt.Fprintf(&b, "\tWORD $0x%08x // %s\n", word, text)
		default:
			fmt.Fprintf(&b, "\t"+in.text+"\n", verbs...)
		}
	}
	return b.String()
}
