package main

import (
	"math"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/sweep"
)

// The twins in internal/compute/pool say what each kernel does.

// lowest returns the least finite value.
func (g *gen) lowest() isa.Operand {
	switch {
	case g.Type == isa.Float32:
		return g.Number(-math.MaxFloat32)
	case g.Type == isa.Float64:
		return g.Number(-math.MaxFloat64)
	case g.Type.IsUnsigned():
		return g.Pattern(0)
	}
	return g.Pattern(g.Type.SignBit())
}

// raise sets dst to v where that is greater than top, which it is not where either is NaN, and to top elsewhere.
func (g *gen) raise(dst, top, v isa.Vec) {
	if g.MaxKeepsNaN && g.Type.IsFloat() {
		g.Blend(dst, g.Do(isa.IsGreater, v, top), v, top)
	} else {
		g.Apply(isa.Max, dst, v, top)
	}
}

func (g *gen) add(dst, sum, v isa.Vec) { g.Apply(isa.Add, dst, sum, v) }

// fetchAhead asks for what a later window has in the place of a tap. The processor does not by itself, because one
// instruction reads every tap.
func (g *gen) fetchAhead(p sweep.Part, tap isa.Int) {
	g.args.If("ahead", sweep.Label(), func() {
		later := g.args.Load("ahead")
		g.Add(later, tap)
		p.Prefetch(later, 0)
	})
}

// A source gives the value of each vector of the current tap.
type source func(p sweep.Part) func(i int) isa.Vec

func (g *gen) pixels(p sweep.Part) func(int) isa.Vec {
	x := g.atTap(g.pointers["x"])
	g.fetchAhead(p, x)
	return func(i int) isa.Vec { return p.Load(x, i) }
}

func (g *gen) sums(p sweep.Part) func(int) isa.Vec {
	x, w := g.atTap(g.pointers["x"]), g.args.Load("w")
	g.Add(w, isa.Mem{Base: g.tap, Disp: 8})
	return func(i int) isa.Vec { return g.Do(isa.Add, p.Load(x, i), p.Load(w, i)) }
}

// raiseAll raises top to the greatest value of the window.
func (g *gen) raiseAll(p sweep.Part, top []isa.Vec, values source) {
	g.eachTap(func() {
		value := values(p)
		for i := range top {
			g.raise(top[i], top[i], value(i))
		}
	})
}

func (g *gen) greatest(p sweep.Part, values source) {
	top := p.Filled(g.lowest())
	g.raiseAll(p, top, values)
	p.StoreAll(g.pointers["y"], top)
}

func (g *gen) max(p sweep.Part)    { g.greatest(p, g.pixels) }
func (g *gen) dilate(p sweep.Part) { g.greatest(p, g.sums) }

// divisor returns that field as a float in every lane.
func (g *gen) divisor() isa.Vec { return g.Do(isa.IntToFloat, g.Broadcast(g.args.At("divisor"))) }

func (g *gen) mean(p sweep.Part) {
	sums := p.Filled(g.Number(0))
	g.eachTap(func() {
		value := g.pixels(p)
		for i, sum := range sums {
			g.Apply(isa.Add, sum, sum, value(i))
		}
	})
	count := g.divisor()
	for i, sum := range sums {
		p.Store(g.pointers["y"], i, g.Do(isa.Div, sum, count))
	}
}

// addToTaps adds to each tap of dx what shares gives for it.
func (g *gen) addToTaps(p sweep.Part, shares source) {
	g.eachTap(func() {
		share, dx := shares(p), g.atTap(g.pointers["dx"])
		g.fetchAhead(p, dx)
		for i := range p.Vectors {
			p.Store(dx, i, g.Do(isa.Add, share(i), p.Load(dx, i)))
		}
	})
}

func (g *gen) spread(p sweep.Part) {
	shares, count := p.LoadAll(g.pointers["dy"]), g.divisor()
	for _, share := range shares {
		g.Apply(isa.Div, share, share, count)
	}
	g.addToTaps(p, func(sweep.Part) func(int) isa.Vec { return func(i int) isa.Vec { return shares[i] } })
}

// route finds the greatest values in one pass over the window, and hands out dy in a second.
func (g *gen) route(p sweep.Part) {
	top := p.LoadAll(g.pointers["x"])
	g.raiseAll(p, top, g.pixels)
	left := p.LoadAll(g.pointers["dy"])
	nan := p.Each(func(i int) isa.Vec { return g.Do(isa.IsNotEqual, top[i], top[i]) })
	g.addToTaps(p, func(p sweep.Part) func(int) isa.Vec {
		x := g.atTap(g.pointers["x"])
		return func(i int) isa.Vec {
			wins := g.Do(isa.Or, g.Do(isa.IsEqual, top[i], p.Operand(x, i)), nan[i])
			share := g.Do(isa.And, wins, left[i])
			g.Apply(isa.Xor, left[i], left[i], share)
			return share
		}
	})
}

func (g *gen) routeNear(p sweep.Part) {
	y, dy := p.LoadAll(g.pointers["y"]), p.LoadAll(g.pointers["dy"])
	g.addToTaps(p, func(p sweep.Part) func(int) isa.Vec {
		value := g.pixels(p)
		return func(i int) isa.Vec {
			distance := g.Do(isa.Abs, g.Do(isa.Sub, value(i), y[i]))
			return g.Do(isa.And, g.Do(isa.IsLess, distance, g.Number(g.file.Const("nearness"))), dy[i])
		}
	})
}

// search raises top as raiseAll does, and stores in which the last taps that did so.
func (g *gen) search(p sweep.Part, top []isa.Vec, values source) {
	which, number, integers := p.Filled(g.Pattern(0)), g.Zero(), g.As(g.Type.Signed())
	g.eachTap(func() {
		value := values(p)
		for i := range top {
			v := value(i)
			above := g.Do(isa.IsGreater, v, top[i])
			g.Blend(top[i], above, v, top[i])
			g.Blend(which[i], above, number, which[i])
		}
		integers.Apply(isa.Add, number, number, integers.Number(1))
	})
	p.As(integers, isa.Int32).StoreAll(g.args.Load("which"), which)
}

func (g *gen) argmax(p sweep.Part) {
	top := p.LoadAll(g.pointers["x"])
	g.search(p, top, g.pixels)
	p.StoreAll(g.pointers["y"], top)
}

func (g *gen) dilateArgmax(p sweep.Part) { g.search(p, p.Filled(g.lowest()), g.sums) }
