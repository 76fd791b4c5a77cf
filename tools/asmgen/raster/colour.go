package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// colours emits the kernels of every Change, in order, and returns their names.
func (g gen) colours() string {
	type pixel = [3]isa.Vec
	return g.colour("toHSV", func(p pixel, _ isa.Vec) pixel {
		hsv, _ := g.toHSV(p)
		return hsv
	}) + g.colour("toRGB", func(p pixel, _ isa.Vec) pixel {
		return g.toRGB(p[0], p[1], p[2])
	}) + g.colour("turnHue", func(p pixel, turn isa.Vec) pixel {
		hsv, low := g.toHSV(p)
		hue := g.Do(isa.Add, hsv[0], turn)
		return g.withHue(g.Do(isa.Sub, hue, g.Do(isa.Floor, hue)), low, g.Do(isa.Sub, hsv[2], low))
	}) + g.colour("scaleSaturation", func(p pixel, scale isa.Vec) pixel {
		hsv, _ := g.toHSV(p)
		return g.toRGB(hsv[0], g.unit(g.Do(isa.Mul, hsv[1], scale)), hsv[2])
	})
}

// colour emits a kernel that changes pixels. It transposes the numbers of each three quads.
func (g gen) colour(name string, change func(pixel [3]isa.Vec, amount isa.Vec) [3]isa.Vec) string {
	size := g.Type.Size()
	inQuad := isa.QuadBytes / size
	transpose := func(in [3]isa.Vec, source func(number int) int) (out [3]isa.Vec) {
		for quad := range out {
			for from, v := range in {
				part := g.Select(v, g.Selector(func(place int) int {
					return size*source(inQuad*quad+place/size) + place%size - from*isa.QuadBytes
				}))
				if from > 0 {
					part = g.Do(isa.Or, part, out[quad])
				}
				out[quad] = part
			}
		}
		return out
	}
	return g.function(name+g.Type.String(), "colourArgs", func(args params.Struct) {
		dst, x, amount := args.Load("dst"), args.Load("x"), g.Broadcast(isa.Mem{Base: args.Load("amount")})
		quads := func(base isa.Int, i int) []isa.Mem {
			return g.Quads(isa.Mem{Base: base, Disp: i * isa.QuadBytes}, 3*isa.QuadBytes)
		}
		g.repeat(args, func() {
			var in [3]isa.Vec
			for i := range in {
				in[i] = g.LoadQuads(quads(x, i)...)
			}
			out := change(transpose(in, func(n int) int { return n%inQuad*3 + n/inQuad }), amount)
			for i, v := range transpose(out, func(n int) int { return n%3*inQuad + n/3 }) {
				g.StoreQuads(v, quads(dst, i)...)
			}
			g.SetAddress(x, isa.Mem{Base: x, Disp: 3 * g.Bytes()})
			g.SetAddress(dst, isa.Mem{Base: dst, Disp: 3 * g.Bytes()})
		})
	}) + ",\n"
}

// least is Go's min, for which a NaN wins and -0 is less than 0.
func (g gen) least(p [3]isa.Vec) isa.Vec {
	low := p[0]
	for _, v := range p[1:] {
		low = g.Do(isa.Or, g.Do(isa.Min, low, v), g.Do(isa.Min, v, low))
	}
	return low
}

// unit clamps v to [0, 1], and keeps a NaN.
func (g gen) unit(v isa.Vec) isa.Vec {
	return g.Do(isa.Max, g.Number(0), g.Do(isa.Min, g.Number(1), v))
}

func (g gen) toHSV(p [3]isa.Vec) (hsv [3]isa.Vec, low isa.Vec) {
	value := g.Do(isa.Neg, g.least([3]isa.Vec{g.Do(isa.Neg, p[0]), g.Do(isa.Neg, p[1]), g.Do(isa.Neg, p[2])}))
	low = g.least(p)
	chroma := g.Do(isa.Sub, value, low)
	saturation := g.Do(isa.And, g.Do(isa.Div, chroma, value), g.Do(isa.IsGreater, value, g.Number(0)))
	sixth := g.Do(isa.Mul, g.Do(isa.Div, g.Number(1), chroma), g.Number(1.0/6))
	var hue isa.Vec
	for channel := 2; channel >= 0; channel-- {
		own := g.Do(isa.Mul, sixth, g.Do(isa.Sub, p[(channel+1)%3], p[(channel+2)%3]))
		if channel > 0 {
			own = g.Do(isa.Add, own, g.Number(float64(channel)/3))
		}
		if hue != nil {
			own = g.Choose(g.Do(isa.IsEqual, p[channel], value), own, hue)
		}
		hue = own
	}
	hue = g.Do(isa.AndNot, hue, g.Do(isa.IsEqual, chroma, g.Number(0)))
	hue = g.Choose(g.Do(isa.IsLess, hue, g.Number(0)), g.Do(isa.Add, hue, g.Number(1)), hue)
	return [3]isa.Vec{hue, saturation, value}, low
}

func (g gen) withHue(hue, low, chroma isa.Vec) [3]isa.Vec {
	sixths := g.Do(isa.Mul, hue, g.Number(6))
	distance := func(sixth float64) isa.Vec { return g.Do(isa.Abs, g.Do(isa.Sub, sixths, g.Number(sixth))) }
	level := func(v isa.Vec) isa.Vec { return g.Do(isa.Add, low, g.Do(isa.Mul, chroma, g.unit(v))) }
	return [3]isa.Vec{
		level(g.Do(isa.Sub, distance(3), g.Number(1))),
		level(g.Do(isa.Sub, g.Number(2), distance(2))), level(g.Do(isa.Sub, g.Number(2), distance(4))),
	}
}

func (g gen) toRGB(hue, saturation, value isa.Vec) [3]isa.Vec {
	return g.withHue(hue, g.Do(isa.Mul, g.Do(isa.Sub, g.Number(1), saturation), value), g.Do(isa.Mul, saturation, value))
}
