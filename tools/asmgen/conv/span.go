package main

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// spanner is a depthwise kernel being emitted.
type spanner struct {
	channels
	args         params.Struct
	taps, stride int

	x, y, toResidual              isa.Operand
	columns, xStep, yStep, pixels isa.Int
	sums                          [][]isa.Vec // a group of vectors for each pixel
}

// spans emits the kernels for one column and for windows of some widths, and returns their table.
func spans(a *isa.ISA, file params.File, widths ...int) string {
	table := fmt.Sprintf("spanTable{\n1: {%s},\n", span(a, file, 1, 1))
	for _, taps := range widths {
		table += fmt.Sprintf("%d: {%s, %s},\n", taps, span(a, file, taps, 1), span(a, file, taps, 2))
	}
	return table + "}"
}

// span emits the depthwise kernel for a window taps wide, and returns its name. spanArgs in internal/compute/conv gives
// its contract.
func span(a *isa.ISA, file params.File, taps, stride int) string {
	name := fmt.Sprintf("span%dStride%d%s", taps, stride, a.Type)
	args := file.Func(a, name, "spanArgs")
	count := args.Local("count")
	s := spanner{args: args, taps: taps, stride: stride, x: args.Local("x"), y: args.Local("y")}
	a.Add(s.x, args.Load("xStart"))
	s.toResidual = args.Local("residual")
	a.Sub(s.toResidual, args.Load("y"))
	s.columns, s.xStep, s.yStep = args.Load("columns"), args.Load("xStep"), args.Load("yStep")
	s.pixels = args.Load("pixels")

	a.Label("span")
	eachChannel(a, args, "channel", a.Registers/16, func(c channels) { // half the registers hold sums
		s.channels, s.sums = c, nil
		for range int(file.Const("spanPixels")) {
			s.sums = append(s.sums, a.Vecs(c.vectors))
		}
		s.start()
		args.If("rows", c.label("summed"), s.addRows)
		s.finish()
	})
	a.Add(s.x, args.Load("xNext"))
	a.Add(s.y, args.Load("yNext"))
	a.CountDown(count, "span")
	a.Return()
	return name + a.Suffix
}

// start sets the sums to the bias or to zero.
func (s *spanner) start() {
	for _, sum := range s.sums[0] {
		s.ClearVec(sum)
	}
	s.args.If("bias", s.label("biased"), func() {
		bias := s.args.Load("bias")
		for i, sum := range s.sums[0] {
			s.Move(sum, s.operand(bias, i))
		}
	})
	for i, sum := range slices.Concat(s.sums[1:]...) {
		s.MoveAligned(sum, s.sums[0][i%s.vectors])
	}
}

// addRows loads each input column once per row, and feeds it to every pixel whose window covers it.
func (s *spanner) addRows() {
	rows, xRow, wRow := s.args.Load("rows"), s.Copy(s.x), s.args.Load("w")
	s.Label(s.label("row"))
	var weights [][]isa.Vec
	tap := s.Copy(wRow)
	for t := range s.taps {
		if t > 0 {
			s.Add(tap, s.args.At("wStep"))
		}
		weights = append(weights, s.loadGroup(tap))
	}
	column := s.Copy(xRow)
	for c := range (len(s.sums)-1)*s.stride + s.taps {
		skip := s.label(fmt.Sprint("column", c))
		if c > 0 {
			s.Add(column, s.xStep)
		}
		s.JumpUnlessBit(s.columns, c, skip)
		for i, v := range s.loadGroup(column) {
			for p, sum := range s.sums {
				if t := c - p*s.stride; 0 <= t && t < s.taps {
					s.Apply(isa.Accumulate, sum[i], weights[t][i], v)
				}
			}
		}
		s.Label(skip)
	}
	s.Add(xRow, s.args.At("xRowStep"))
	s.Add(wRow, s.args.At("wRowStep"))
	s.CountDown(rows, s.label("row"))
}

// finish adds the residual, clamps and stores.
func (s *spanner) finish() {
	s.Compare(s.args.At("residual"), isa.Imm(0))
	s.Jump(isa.Equal, s.label("added"))
	residual := s.Copy(s.y)
	s.Add(residual, s.toResidual)
	s.eachPixel(residual, s.label("added"), func(pixel isa.Int, sums ...isa.Vec) {
		for i, sum := range sums {
			s.Apply(isa.Add, sum, sum, s.operand(pixel, i))
		}
	})
	if s.Type == isa.Float32 {
		s.args.Clamp(s.label("clamped"), slices.Concat(s.sums...))
	}
	s.eachPixel(s.Copy(s.y), s.label("stored"), s.store)
}

// eachPixel emits do for the pixels that are stored, moving pixel from one to the next, and ends at the label done.
func (s *spanner) eachPixel(pixel isa.Int, done string, do func(pixel isa.Int, sums ...isa.Vec)) {
	for p, sums := range s.sums {
		if p > 0 {
			s.Compare(s.pixels, isa.Imm(p))
			s.Jump(isa.Equal, done)
			s.Add(pixel, s.yStep)
		}
		do(pixel, sums...)
	}
	s.Label(done)
}
