// Command factor generates the assembly of internal/compute/factor. Run it as `go -C tools run ./asmgen/factor`.
package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const dir = "../internal/compute/factor"

// An emitter emits the body of a kernel.
type emitter func(*isa.ISA, params.File, params.Struct)

func main() {
	file, sets := params.Read(dir+"/args.go"), map[*isa.ISA]string{}
	for _, a := range isa.All {
		enter := func(name, argsType string, t isa.Type, emit emitter) {
			v := a.As(t)
			emit(v, file, file.Func(v, name, argsType))
			v.Return()
			sets[a] += fmt.Sprintf("%s: %[1]s%s,\n", name, a.Suffix)
		}
		for _, t := range isa.Floats {
			enter("substitute"+t.String(), "substituteArgs", t, substitute(solveRealRow))
		}
		enter("substituteComplex", "substituteArgs", isa.Float64, substitute(solveComplexRow))
		enter("rotate", "rotateArgs", isa.Float64, rotate)
		enter("turn", "turnArgs", isa.Float64, turn)
		enter("sweep", "sweepArgs", isa.Float64, sweep)
		enter("pivot", "pivotArgs", isa.Float64, ofCells(cells.pivot))
		enter("deduct", "cellArgs", isa.Float64, ofCells(cells.deduct))
		enter("divide", "cellArgs", isa.Float64, ofCells(cells.divide))
		enter("dot", "cellArgs", isa.Float64, ofCells(cells.dot))
		enter("mix", "cellArgs", isa.Float64, ofCells(cells.mix))
		enter("jacobi", "cellArgs", isa.Float64, ofCells(cells.jacobi))
	}
	isa.Write(dir, "factor")
	isa.WriteTables(dir, "factor", "kernelSet", sets)
}

// A rowSolver finishes y, given the rows before it and where its coefficients begin, which it may change. It may use the
// label.
type rowSolver func(a *isa.ISA, args params.Struct, y isa.Vec, solved []isa.Vec, coefficient isa.Mem, label string)

func solveRealRow(a *isa.ISA, args params.Struct, y isa.Vec, solved []isa.Vec, coefficient isa.Mem, label string) {
	step := args.Load("colStep")
	for _, earlier := range solved {
		a.Apply(isa.Deduct, y, a.Broadcast(coefficient), earlier)
		a.Add(coefficient.Base, step)
	}
	args.If("divide", label, func() { a.Apply(isa.Div, y, y, a.Broadcast(coefficient)) })
}

func solveComplexRow(a *isa.ISA, args params.Struct, y isa.Vec, solved []isa.Vec, coefficient isa.Mem, label string) {
	timesI := func(v isa.Vec) isa.Vec { return a.Do(isa.ZipLow, a.Do(isa.Neg, a.Swap(v, 1)), v) }
	step, imaginary := args.Load("colStep"), a.Zero()
	for _, earlier := range solved {
		a.Apply(isa.Deduct, y, a.Broadcast(coefficient), earlier)
		a.Apply(isa.Accumulate, imaginary, a.Broadcast(coefficient.Offset(8)), earlier)
		a.Add(coefficient.Base, step)
	}
	a.Apply(isa.Sub, y, y, timesI(imaginary))
	args.If("divide", label, func() {
		reciprocal, turned := isa.Mem{Base: args.Load("reciprocals"), Disp: 16 * len(solved)}, timesI(y)
		a.Apply(isa.Mul, y, y, a.Broadcast(reciprocal))
		a.Apply(isa.Accumulate, y, turned, a.Broadcast(reciprocal.Offset(8)))
	})
}

// substitute solves for one vector of columns at a time, and keeps the solved rows in registers.
func substitute(solveRow rowSolver) emitter {
	return func(a *isa.ISA, file params.File, args params.Struct) { substituteWith(a, file, args, solveRow) }
}

func substituteWith(a *isa.ISA, file params.File, args params.Struct, solveRow rowSolver) {
	x, cols, rows := args.Load("x"), args.Load("cols"), args.Load("rows")
	solve := func(done string, load func(isa.Mem) isa.Vec, store func(isa.Mem, isa.Vec)) {
		row, start := a.Copy(x), args.Load("triangle")
		var solved []isa.Vec
		for i := range int(file.Const("MaxOrder")) {
			y := load(isa.Mem{Base: row})
			solveRow(a, args, y, solved, isa.Mem{Base: a.Copy(start)}, fmt.Sprint(done, i))
			store(isa.Mem{Base: row}, y)
			solved = append(solved, y)
			a.Add(row, args.At("xStep"))
			a.Add(start, args.At("rowStep"))
			a.Compare(rows, isa.Imm(i+1))
			a.Jump(isa.Equal, done)
		}
		a.Label(done)
	}
	a.Compare(cols, isa.Imm(a.Lanes))
	a.Jump(isa.Less, "tail")
	a.Label("whole")
	solve("solved", func(m isa.Mem) isa.Vec { return a.Load(m) }, func(m isa.Mem, v isa.Vec) { a.Move(m, v) })
	a.Add(x, isa.Imm(a.Bytes()))
	a.Sub(cols, isa.Imm(a.Lanes))
	a.Jump(isa.Equal, "end")
	a.Compare(cols, isa.Imm(a.Lanes))
	a.Jump(isa.AtLeast, "whole")

	a.Label("tail")
	mask := a.TailMask(cols)
	solve("end", func(m isa.Mem) isa.Vec { return a.LoadTail(m, mask) }, func(m isa.Mem, v isa.Vec) { a.StoreTail(m, v, mask) })
}

// rotate carries the upper row of each pair in registers.
func rotate(a *isa.ISA, file params.File, args params.Struct) {
	row, turns, count := args.Load("rows"), args.Load("turns"), args.Load("count")
	rowBytes := 8 * int(file.Const("Strip"))
	vector := func(i int) isa.Mem { return isa.Mem{Base: row, Disp: i * a.Bytes()} }
	carried := make([]isa.Vec, rowBytes/a.Bytes())
	for i := range carried {
		carried[i] = a.Load(vector(i))
	}
	a.Label("pair")
	c, s := a.Broadcast(isa.Mem{Base: turns}), a.Broadcast(isa.Mem{Base: turns, Disp: 8})
	for i, x := range carried {
		y := a.Load(vector(i).Offset(rowBytes))
		upper, lower := a.Do(isa.Mul, s, y), a.Do(isa.Mul, c, y)
		a.Apply(isa.Accumulate, upper, c, x)
		a.Apply(isa.Deduct, lower, s, x)
		a.Move(vector(i), upper)
		a.MoveAligned(x, lower)
	}
	a.SetAddress(row, isa.Mem{Base: row, Disp: rowBytes})
	a.Add(turns, isa.Imm(16))
	a.CountDown(count, "pair")
	for i, x := range carried {
		a.Move(vector(i), x)
	}
}

// turning returns the function that applies the Turn at an address to vectors of complex numbers. It multiplies by i as a
// swap of the two parts of each number, with the sign in the other factor.
func turning(a *isa.ISA, at isa.Mem) func(x, y isa.Vec) (upper, lower isa.Vec) {
	c, re, im := a.Broadcast(at), a.Broadcast(at.Offset(8)), a.Broadcast(at.Offset(16))
	im = a.Do(isa.ZipLow, a.Do(isa.Neg, im), im)
	return func(x, y isa.Vec) (upper, lower isa.Vec) {
		upper, lower = a.Do(isa.Mul, c, x), a.Do(isa.Mul, c, y)
		a.Apply(isa.Accumulate, upper, re, y)
		a.Apply(isa.Deduct, lower, re, x)
		a.Apply(isa.Accumulate, upper, im, a.Swap(y, 1))
		a.Apply(isa.Accumulate, lower, im, a.Swap(x, 1))
		return upper, lower
	}
}

func turn(a *isa.ISA, _ params.File, args params.Struct) {
	x, y, n := isa.Mem{Base: args.Load("x")}, isa.Mem{Base: args.Load("y")}, args.Load("n")
	apply := turning(a, args.At("turn"))
	a.Label("vector")
	upper, lower := apply(a.Load(x), a.Load(y))
	a.Move(x, upper)
	a.Move(y, lower)
	a.Add(x.Base, isa.Imm(a.Bytes()))
	a.Add(y.Base, isa.Imm(a.Bytes()))
	a.Sub(n, isa.Imm(a.Lanes/2))
	a.Jump(isa.Greater, "vector")
}

// sweep makes vectors of one number from each of several rows.
func sweep(a *isa.ISA, file params.File, args params.Struct) {
	turns, count, along := args.Load("turns"), args.Load("count"), a.Int()
	a.Clear(along)
	groups := make([][]isa.Mem, int(file.Const("SweepRows"))*16/a.Bytes())
	for i := range int(file.Const("SweepRows")) {
		row := isa.Mem{Base: a.Copy(args.At("rows").Offset(8 * i)), Index: along, Scale: 1}
		groups[i%len(groups)] = append(groups[i%len(groups)], row)
	}
	store := func(group []isa.Mem, v isa.Vec, offset int) {
		for quad := range group {
			if quad > 0 { // in the order of Gray's code, each is one swap from the last
				v = a.Swap(v, 2*(quad&-quad))
			}
			a.StoreLow(group[quad^quad>>1].Offset(offset), v, 16)
		}
	}
	var carried []isa.Vec
	for _, group := range groups {
		carried = append(carried, a.LoadQuads(group...))
	}
	a.Label("turn")
	a.Add(along, isa.Imm(16))
	apply := turning(a, isa.Mem{Base: turns})
	for i, group := range groups {
		upper, lower := apply(carried[i], a.LoadQuads(group...))
		store(group, upper, -16)
		a.MoveAligned(carried[i], lower)
	}
	a.Add(turns, isa.Imm(24))
	a.CountDown(count, "turn")
	for i, group := range groups {
		store(group, carried[i], 0)
	}
}
