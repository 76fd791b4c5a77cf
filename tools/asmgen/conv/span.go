package main

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// span emits the depthwise kernel for a window taps wide. spanArgs in internal/conv gives its contract. Each input
// column is loaded once per row and feeds every pixel whose window covers it. A pixel is a group of vectors, which
// is eight channels on both architectures.
func span(a *isa.ISA, file params.File, taps, stride int) {
	args := file.Func(a, fmt.Sprintf("span%dStride%d", taps, stride), "spanArgs")
	count, x, y := args.Local("count"), args.Local("x"), args.Local("y")
	a.Add(x, args.Load("xStart"))
	toResidual := args.Local("residual")
	a.Sub(toResidual, args.Load("y"))
	columns, xStep, yStep, pixels := args.Load("columns"), args.Load("xStep"), args.Load("yStep"), args.Load("pixels")
	channel, sums := a.Int(), make([][]isa.Vec, int(file.Const("spanPixels")))
	for p := range sums {
		sums[p] = a.Vecs(a.Group)
	}
	at := func(base isa.Int) isa.Mem { return isa.Mem{Base: base, Index: channel, Scale: 1} }
	eachPixel := func(pixel isa.Int, done string, do func(isa.Mem, []isa.Vec)) {
		for p, sum := range sums {
			if p > 0 {
				a.Compare(pixels, isa.Imm(p))
				a.Jump(isa.Equal, done)
				a.Add(pixel, yStep)
			}
			do(at(pixel), sum)
		}
		a.Label(done)
	}

	a.Label("span")
	a.Clear(channel)
	a.Label("channel")
	for _, sum := range sums[0] {
		a.ClearVec(sum)
	}
	args.If("bias", "biased", func() {
		bias := at(args.Load("bias"))
		for i, sum := range sums[0] {
			a.Move(sum, bias.Offset(i*a.Bytes()))
		}
	})
	for i, sum := range slices.Concat(sums[1:]...) {
		a.MoveAligned(sum, sums[0][i%a.Group])
	}
	args.If("rows", "summed", func() {
		rows, xRow, wRow := args.Load("rows"), a.Copy(x), args.Load("w")
		a.Label("row")
		var weights [][]isa.Vec
		tap := a.Copy(wRow)
		for t := range taps {
			if t > 0 {
				a.Add(tap, args.At("wStep"))
			}
			weights = append(weights, a.LoadGroup(at(tap)))
		}
		column := a.Copy(xRow)
		for c := range (len(sums)-1)*stride + taps {
			skip := fmt.Sprint("column", c)
			if c > 0 {
				a.Add(column, xStep)
			}
			a.JumpUnlessBit(columns, c, skip)
			for i, v := range a.LoadGroup(at(column)) {
				for p, sum := range sums {
					if t := c - p*stride; 0 <= t && t < taps {
						a.Apply(isa.Accumulate, sum[i], weights[t][i], v)
					}
				}
			}
			a.Label(skip)
		}
		a.Add(xRow, args.At("xRowStep"))
		a.Add(wRow, args.At("wRowStep"))
		a.CountDown(rows, "row")
	})
	a.Compare(args.At("residual"), isa.Imm(0))
	a.Jump(isa.Equal, "added")
	residual := a.Copy(y)
	a.Add(residual, toResidual)
	eachPixel(residual, "added", func(m isa.Mem, pixel []isa.Vec) {
		for i, sum := range pixel {
			a.Apply(isa.Add, sum, sum, m.Offset(i*a.Bytes()))
		}
	})
	args.Clamp("clamped", slices.Concat(sums...))
	eachPixel(a.Copy(y), "stored", a.StoreGroup)
	a.Add(channel, isa.Imm(a.Group*a.Bytes()))
	a.Compare(channel, args.At("channelBytes"))
	a.Jump(isa.Less, "channel")

	a.Add(x, args.Load("xNext"))
	yNext := a.Int()
	a.Multiply(yNext, yStep, isa.Imm(len(sums)))
	a.Add(y, yNext)
	a.CountDown(count, "span")
	a.Return()
}
