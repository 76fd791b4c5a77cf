package main

import (
	"fmt"
	"strings"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
	"github.com/runnel-ml/runnel/tools/asmgen/sweep"
)

// gen emits the kernels of one instruction set and element type.
type gen struct {
	*isa.ISA
	stored  isa.Type // which is that of the lanes, unless it is a half
	file    params.File
	entries string // of the table

	args     params.Struct
	pointers map[string]isa.Int // to the current pixel, by the names of their fields
	tap      isa.Int            // to the current entry of the table of taps
}

// kernel emits a function that runs body on each part of each pixel, with the pointers in the given fields.
func (g *gen) kernel(kind string, body func(sweep.Part), fields ...string) {
	name := strings.ToLower(kind[:1]) + kind[1:] + g.stored.String()
	g.entries += fmt.Sprintf("kind%s: %s%s,\n", kind, name, g.Suffix)
	g.args, g.pointers = g.file.Func(g.ISA, name, "runArgs"), map[string]isa.Int{}
	for _, field := range fields {
		g.pointers[field] = g.args.Load(field)
	}
	sweep.Repeat(g.ISA, g.args.Local("count"), func() {
		sweep.Over(g.ISA, g.args.At("channels"), g.Registers/8, func(p sweep.Part) { body(p.As(g.ISA, g.stored)) })
		for _, field := range fields {
			g.Add(g.pointers[field], g.args.At(field[len(field)-1:]+"Step"))
		}
	})
	g.Return()
}

// eachTap emits a loop over the window, which may be empty.
func (g *gen) eachTap(body func()) {
	const tapBytes = 16
	left, done := g.args.Load("tapCount"), sweep.Label()
	g.tap = g.args.Load("taps")
	g.Compare(left, isa.Imm(0))
	g.Jump(isa.Equal, done)
	sweep.Repeat(g.ISA, left, func() {
		body()
		g.Add(g.tap, isa.Imm(tapBytes))
	})
	g.Label(done)
}

// atTap returns the address of the current tap of the window at p.
func (g *gen) atTap(p isa.Int) isa.Int {
	at := g.Copy(isa.Mem{Base: g.tap})
	g.Add(at, p)
	return at
}
