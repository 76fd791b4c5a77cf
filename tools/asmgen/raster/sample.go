package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// The layouts of Tap and Span.
const (
	tapWeight, tapBytes                = 8, 16
	spanRight, spanFraction, spanBytes = 8, 16, 24
)

func element(base, index isa.Int, t isa.Type) isa.Mem {
	return isa.Mem{Base: base, Index: index, Scale: uint8(t.Size())}
}

func (g gen) mix(t isa.Type) string {
	return g.function("mix"+t.String(), "mixArgs", func(args params.Struct) {
		dst, taps, counts, last := args.Load("dst"), args.Load("taps"), args.Load("counts"), args.Load("length")
		g.Sub(last, isa.Imm(g.Lanes))
		g.repeat(args, func() {
			at, end := g.Int(), g.Copy(isa.Mem{Base: counts})
			g.Multiply(end, end, tapBytes)
			g.Add(end, taps)
			sum := func(label string, vectors int) {
				x, tap, sums := g.Address(element(args.Load("x"), at, t)), g.Copy(taps), g.Vecs(vectors)
				for _, v := range sums {
					g.ClearVec(v)
				}
				g.Compare(tap, end)
				g.Jump(isa.Equal, label+"Done")
				g.Label(label)
				run := element(x, g.Copy(isa.Mem{Base: tap}), t)
				weight := g.Broadcast(isa.Mem{Base: tap, Disp: tapWeight})
				for i, v := range sums {
					g.Apply(isa.Accumulate, v, weight, g.LoadAs(t, run.Offset(i*g.Lanes*t.Size()), nil))
				}
				g.Add(tap, isa.Imm(tapBytes))
				g.Compare(tap, end)
				g.Jump(isa.NotEqual, label)
				g.Label(label + "Done")
				g.StoreGroup(element(dst, at, g.Type), sums)
			}
			const several = 3 // as a strip of a colour picture has
			g.Clear(at)
			g.Label("several")
			g.Compare(g.Address(isa.Mem{Base: at, Disp: (several - 1) * g.Lanes}), last)
			g.Jump(isa.Greater, "rest")
			sum("severalTaps", several)
			g.Add(at, isa.Imm(several*g.Lanes))
			g.Compare(at, last)
			g.Jump(isa.AtMost, "several")
			g.Compare(at, args.At("length"))
			g.Jump(isa.Equal, "covered")
			g.Set(at, last)
			g.Label("rest")
			g.cover(at, last, g.Lanes, func() { sum("taps", 1) })
			g.SetAddress(dst, element(dst, last, g.Type).Offset(g.Bytes()))
			g.Set(taps, end)
			g.Add(counts, isa.Imm(8))
		})
	})
}

// bilinear emits a kernel that takes so many channels of the type t at a time, in a loop or just once.
func (g gen) bilinear(name string, t isa.Type, lanes int, loop bool) string {
	lerp := func(a, b, fraction isa.Vec) isa.Vec {
		return g.Do(isa.Add, a, g.Do(isa.Mul, g.Do(isa.Sub, b, a), fraction))
	}
	load := func(m isa.Mem) isa.Vec { return g.As(t).Convert(isa.Float32, g.LoadLow(m, lanes*t.Size())) }
	return g.function("bilinear"+name+t.String(), "bilinearArgs", func(args params.Struct) {
		dst, top, bottom, spans := args.Load("dst"), args.Load("top"), args.Load("bottom"), args.Load("spans")
		channels, down := args.Load("channels"), g.Broadcast(args.At("down"))
		last := g.Address(isa.Mem{Base: channels, Disp: -lanes})
		g.repeat(args, func() {
			left, right := g.Copy(isa.Mem{Base: spans}), g.Copy(isa.Mem{Base: spans, Disp: spanRight})
			across := g.Broadcast(isa.Mem{Base: spans, Disp: spanFraction})
			pixel := func(dst isa.Mem, top, bottom isa.Int) {
				row := func(r isa.Int) isa.Vec { return lerp(load(element(r, left, t)), load(element(r, right, t)), across) }
				g.StoreLow(dst, lerp(row(top), row(bottom), down), 4*lanes)
			}
			if loop {
				at := g.Int()
				g.Clear(at)
				g.cover(at, last, lanes, func() {
					pixel(element(dst, at, g.Type), g.Address(element(top, at, t)), g.Address(element(bottom, at, t)))
				})
			} else {
				pixel(isa.Mem{Base: dst}, top, bottom)
			}
			g.SetAddress(dst, element(dst, channels, g.Type))
			g.Add(spans, isa.Imm(spanBytes))
		})
	})
}
