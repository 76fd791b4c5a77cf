// Command convgrad generates the kernels of internal/compute/conv that only gradients use. Run it as
// `go -C tools run ./asmgen/convgrad`. gradient_args.go and gradient_kernels.go there give their contracts.
package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
	"github.com/runnel-ml/runnel/tools/asmgen/sweep"
)

const dir = "../internal/compute/conv"

func main() {
	file, sets := params.Read(dir+"/gradient_args.go"), map[*isa.ISA]string{}
	list := func(constant string, emit func(n int) string) (names string) {
		for i := range int(file.Const(constant)) {
			names += emit(i+1) + ",\n"
		}
		return "{\n" + names + "}"
	}
	for _, a := range isa.All {
		for _, t := range isa.Floats {
			g := &gen{ISA: a.As(t), file: file}
			sets[a] += fmt.Sprintf("%ss: tapKernels{\nadd: %s,\nsquare: %s,\ncollect: [maxTaps]func(*tapArgs)%s,\nscatter: [maxTaps]func(*tapArgs)%s,\n},\n",
				t.Go(), g.add(), g.square(), list("maxTaps", g.collect), list("maxTaps", g.scatter))
		}
		g := &gen{ISA: a, file: file}
		sets[a] += fmt.Sprintf("vector: %d,\nsparse: [maxVectors]func(*sparseArgs)%s,", a.Lanes, list("maxVectors", g.sparse))
	}
	isa.WriteFamily(dir, "conv", "gradient", sets)
}

// gen emits the kernels of one instruction set and element type. Each method that does so returns the name.
type gen struct {
	*isa.ISA
	file params.File
	args params.Struct
}

func (g *gen) function(name, argsType string, body func()) string {
	g.args = g.file.Func(g.ISA, name, argsType)
	body()
	g.Return()
	return name + g.Suffix
}

// eachRow emits the loop over the runs. Its body may change the pointers that it gets.
func (g *gen) eachRow(body func(x, dy isa.Int)) {
	xRow, dyRow := g.args.Load("x"), g.args.Load("dy")
	sweep.Repeat(g.ISA, g.args.Load("rows"), func() {
		body(g.Copy(xRow), g.Copy(dyRow))
		g.Add(xRow, g.args.At("xRowStep"))
		g.Add(dyRow, g.args.At("dyRowStep"))
	})
}

// along emits the loop over one run, which moves x and dy on.
func (g *gen) along(x, dy isa.Int, body func()) {
	sweep.Repeat(g.ISA, g.args.Load("pixels"), func() {
		body()
		g.Add(x, g.args.At("xStep"))
		g.Add(dy, g.args.At("dyStep"))
	})
}

func (g *gen) eachPixel(body func(x, dy isa.Int)) {
	g.eachRow(func(x, dy isa.Int) { g.along(x, dy, func() { body(x, dy) }) })
}

// eachTap calls body with the addresses of taps that lie as far apart as a field says.
func (g *gen) eachTap(first isa.Int, step string, taps int, body func(t int, at isa.Int)) {
	at := g.Copy(first)
	for t := range taps {
		if t > 0 {
			g.Add(at, g.args.At(step))
		}
		body(t, at)
	}
}

func (g *gen) add() string {
	return g.function("addRun"+g.Type.String(), "tapArgs", func() {
		g.eachPixel(func(x, dy isa.Int) {
			sweep.Over(g.ISA, g.args.At("channels"), 4, func(p sweep.Part) {
				p.StoreAll(x, p.Each(func(i int) isa.Vec { return g.Do(isa.Add, p.Load(x, i), p.Load(dy, i)) }))
			})
		})
	})
}

// withWeights emits a kernel that holds some channels of each tap of w in registers while it goes over the run.
func (g *gen) withWeights(name string, taps int, body func(p sweep.Part, w [][]isa.Vec)) string {
	return g.function(fmt.Sprint(name, taps, g.Type.String()), "tapArgs", func() {
		sweep.Over(g.ISA, g.args.At("channels"), g.Registers/8, func(p sweep.Part) {
			w := make([][]isa.Vec, taps)
			g.eachTap(g.args.Load("w"), "dyStep", taps, func(t int, at isa.Int) { w[t] = p.LoadAll(at) })
			body(p, w)
		})
	})
}

func (g *gen) collect(taps int) string {
	return g.withWeights("collect", taps, func(p sweep.Part, w [][]isa.Vec) {
		apart, done := sweep.Label(), sweep.Label()
		if taps > 1 {
			g.Compare(g.args.Load("xStep"), g.args.At("tapStep"))
			g.Jump(isa.NotEqual, apart)
			g.slide(p, w)
			g.Jump(isa.Always, done)
			g.Label(apart)
		}
		g.eachPixel(func(x, dy isa.Int) {
			d := p.LoadAll(dy)
			g.eachTap(x, "tapStep", taps, func(t int, at isa.Int) {
				for i := range d {
					g.Apply(isa.Accumulate, w[t][i], d[i], p.Operand(at, i))
				}
			})
		})
		if taps > 1 {
			g.Label(done)
		}
		g.eachTap(g.args.Load("w"), "dyStep", taps, func(t int, at isa.Int) { p.StoreAll(at, w[t]) })
	})
}

// slide collects where each tap of a window is the one before it in the next. It loads each pixel of x once.
func (g *gen) slide(p sweep.Part, w [][]isa.Vec) {
	last := len(w) - 1
	g.eachRow(func(x, dy isa.Int) {
		held := make([][]isa.Vec, last)
		for t := range held {
			held[t] = p.LoadAll(x)
			g.Add(x, g.args.At("xStep"))
		}
		g.along(x, dy, func() {
			for i := range p.Vectors {
				d, pixel := p.Load(dy, i), p.Load(x, i)
				g.Apply(isa.Accumulate, w[last][i], d, pixel)
				for t := range held {
					g.Apply(isa.Accumulate, w[t][i], d, held[t][i])
					if t+1 < last {
						g.Move(held[t][i], held[t+1][i])
					} else {
						g.Move(held[t][i], pixel)
					}
				}
			}
		})
	})
}

// square goes along the rows of x, and holds the pixels of dy whose windows have reached the current column.
func (g *gen) square() string {
	side := int(g.file.Const("maxTaps"))
	return g.function("collectSquare"+g.Type.String(), "tapArgs", func() {
		sweep.Over(g.ISA, g.args.At("channels"), g.Registers/16, func(p sweep.Part) {
			w := make([][]isa.Vec, side*side)
			eachWeight := func(body func(k int, at isa.Int)) {
				g.eachTap(g.args.Load("w"), "wRowStep", side, func(r int, row isa.Int) {
					g.eachTap(row, "dyStep", side, func(t int, at isa.Int) { body(r*side+t, at) })
				})
			}
			eachWeight(func(k int, at isa.Int) { w[k] = p.LoadAll(at) })
			g.eachRow(func(x, dy isa.Int) {
				held := make([][]isa.Vec, side)
				for t := range held {
					held[t] = g.Vecs(p.Vectors)
				}
				column := func(first, last int) { // for those taps of a row
					for t := last; t >= first; t-- {
						for i := range p.Vectors {
							if t > 0 {
								g.Move(held[t][i], held[t-1][i])
							} else {
								g.Move(held[0][i], p.Operand(dy, i))
							}
						}
					}
					g.eachTap(x, "tapRowStep", side, func(r int, at isa.Int) {
						for i := range p.Vectors {
							pixel := p.Load(at, i)
							for t := first; t <= last; t++ {
								g.Apply(isa.Accumulate, w[r*side+t][i], held[t][i], pixel)
							}
						}
					})
					g.Add(x, g.args.At("xStep"))
					g.Add(dy, g.args.At("dyStep"))
				}
				for t := range side - 1 {
					column(0, t)
				}
				whole := g.args.Load("pixels")
				g.SetAddress(whole, isa.Mem{Base: whole, Disp: 1 - side})
				sweep.Repeat(g.ISA, whole, func() { column(0, side-1) })
				for t := 1; t < side; t++ {
					column(t, side-1)
				}
			})
			eachWeight(func(k int, at isa.Int) { p.StoreAll(at, w[k]) })
		})
	})
}

func (g *gen) scatter(taps int) string {
	return g.withWeights("scatter", taps, func(p sweep.Part, w [][]isa.Vec) {
		g.eachPixel(func(x, dy isa.Int) {
			d := p.LoadAll(dy)
			g.eachTap(x, "tapStep", taps, func(t int, at isa.Int) {
				for i := range d {
					sum := p.Load(at, i)
					g.Apply(isa.Accumulate, sum, d[i], w[t][i])
					p.Store(at, i, sum)
				}
			})
		})
	})
}

func (g *gen) sparse(vectors int) string {
	const entryBytes, secondField = 16, 8 // of a row and of a term
	return g.function(fmt.Sprint("sparse", vectors), "sparseArgs", func() {
		row, term, src := g.args.Load("rows"), g.args.Load("terms"), g.args.Load("src")
		vector := func(at isa.Int, i int) isa.Mem { return isa.Mem{Base: at, Disp: i * g.Bytes()} }
		sweep.Repeat(g.ISA, g.args.Load("rowCount"), func() {
			sums := g.Vecs(vectors)
			for _, sum := range sums {
				g.ClearVec(sum)
			}
			sweep.Repeat(g.ISA, g.Copy(isa.Mem{Base: row, Disp: secondField}), func() {
				at, value := g.Copy(isa.Mem{Base: term}), g.Broadcast(isa.Mem{Base: term, Disp: secondField})
				g.Add(at, src)
				for i, sum := range sums {
					g.Apply(isa.Accumulate, sum, value, vector(at, i))
				}
				g.Add(term, isa.Imm(entryBytes))
			})
			dst := g.Copy(isa.Mem{Base: row})
			g.Add(dst, g.args.At("dst"))
			for i, sum := range sums {
				g.Move(vector(dst, i), g.Do(isa.Add, sum, vector(dst, i)))
			}
			g.Add(row, isa.Imm(entryBytes))
		})
	})
}
