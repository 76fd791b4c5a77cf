package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// cells emits the kernels for matrices of cells.
type cells struct {
	*isa.ISA
	args  params.Struct
	bytes int // of a cell
}

func ofCells(emit func(cells)) emitter {
	return func(a *isa.ISA, file params.File, args params.Struct) {
		emit(cells{a, args, 8 * int(file.Const("Lanes"))})
	}
}

// vectors returns the addresses of the vectors of a cell.
func (c cells) vectors(cell isa.Int) (addresses []isa.Mem) {
	for at := 0; at < c.bytes; at += c.Bytes() {
		addresses = append(addresses, isa.Mem{Base: cell, Disp: at})
	}
	return addresses
}

// hold loads the cell that a field points to.
func (c cells) hold(field string) (held []isa.Vec) {
	for _, m := range c.vectors(c.args.Load(field)) {
		held = append(held, c.Load(m))
	}
	return held
}

func (c cells) next(cell isa.Int) { c.SetAddress(cell, isa.Mem{Base: cell, Disp: c.bytes}) }

// each emits body for vector v of every cell of x and y.
func (c cells) each(body func(v int, x, y isa.Mem)) {
	x, y, n := c.args.Load("x"), c.args.Load("y"), c.args.Load("n")
	c.Label("cell")
	for v, m := range c.vectors(x) {
		body(v, m, c.vectors(y)[v])
	}
	c.next(x)
	c.next(y)
	c.CountDown(n, "cell")
}

func (c cells) deduct() {
	a := c.hold("a")
	c.each(func(v int, x, y isa.Mem) { c.Move(x, c.Do(isa.Sub, x, c.Do(isa.Mul, a[v], y))) })
}

func (c cells) divide() {
	a := c.hold("a")
	c.each(func(v int, x, y isa.Mem) { c.Move(x, c.Do(isa.Div, y, a[v])) })
}

func (c cells) dot() {
	sums := c.Vecs(c.bytes / c.Bytes())
	for _, sum := range sums {
		c.ClearVec(sum)
	}
	c.each(func(v int, x, y isa.Mem) { c.Apply(isa.Add, sums[v], sums[v], c.Do(isa.Mul, x, y)) })
	c.StoreGroup(isa.Mem{Base: c.args.Load("a")}, sums)
}

func (c cells) mix() {
	cos, sin := c.hold("a"), c.hold("b")
	c.each(func(v int, x, y isa.Mem) {
		p, q := c.Load(x), c.Load(y)
		c.Move(x, c.Do(isa.Add, c.Do(isa.Mul, cos[v], p), c.Do(isa.Mul, sin[v], q)))
		c.Move(y, c.Do(isa.Sub, c.Do(isa.Mul, cos[v], q), c.Do(isa.Mul, sin[v], p)))
	})
}

func (c cells) jacobi() {
	m, tolerances := c.vectors(c.args.Load("x")), c.vectors(c.args.Load("y"))
	cosines, sines, rotating := c.vectors(c.args.Load("a")), c.vectors(c.args.Load("b")), c.Zero()
	for v, at := range m {
		p, q, r := c.Load(at), c.Load(at.Offset(c.bytes)), c.Load(at.Offset(2*c.bytes))
		square, gap := c.Do(isa.Mul, r, r), c.Do(isa.Mul, c.Do(isa.Sub, p, q), c.Number(0.5))
		bound := c.Do(isa.Add, c.Do(isa.Mul, c.Do(isa.Mul, tolerances[v], p), q), tolerances[v].Offset(c.bytes))
		rotates := c.Do(isa.IsGreater, square, bound)
		root := c.Do(isa.Sqrt, c.Do(isa.Add, c.Do(isa.Mul, gap, gap), square))
		root = c.Do(isa.Or, root, c.Do(isa.And, gap, c.Pattern(c.Type.SignBit())))
		tangent := c.Do(isa.And, c.Do(isa.Div, r, c.Do(isa.Add, gap, root)), rotates)
		cos := c.Do(isa.Div, c.Number(1), c.Do(isa.Sqrt, c.Do(isa.Add, c.Do(isa.Mul, tangent, tangent), c.Number(1))))
		c.Move(cosines[v], cos)
		c.Move(sines[v], c.Do(isa.Mul, cos, tangent))
		c.Apply(isa.Or, rotating, rotating, rotates)
	}
	c.StoreFirst(c.args.At("n"), c.Fold(isa.Or, rotating))
}

// pivot exchanges the first row with each of the others, in the lanes that chose it.
func (c cells) pivot() {
	one, step := c.Load(c.Number(1)), c.args.Load("step")
	// below emits body for each row after the first, whose address and number it is given.
	below := func(label, field string, body func(row isa.Int, number isa.Vec)) {
		row, number, left := c.args.Load(field), c.Zero(), c.args.Load("count")
		c.Sub(left, isa.Imm(1))
		c.Label(label)
		c.Add(row, step)
		c.Apply(isa.Add, number, number, one)
		body(row, number)
		c.CountDown(left, label)
	}
	for v, top := range c.vectors(c.args.Load("column")) {
		label := func(name string) string { return fmt.Sprint(name, v) }
		most, chosen := c.Do(isa.Abs, top), c.Zero()
		below(label("search"), "column", func(row isa.Int, number isa.Vec) {
			size := c.Do(isa.Abs, c.vectors(row)[v])
			greater := c.Do(isa.IsGreater, size, most)
			c.Blend(most, greater, size, most)
			c.Blend(chosen, greater, number, chosen)
		})
		c.Move(c.vectors(c.args.Load("chosen"))[v], chosen)
		below(label("row"), "rows", func(row isa.Int, number isa.Vec) {
			mask := c.Do(isa.IsEqual, chosen, number)
			c.JumpUnlessAny(mask, label("kept"))
			x, y, left := c.args.Load("rows"), c.Copy(row), c.args.Load("width")
			c.Label(label("cell"))
			p, q := c.Load(c.vectors(x)[v]), c.Load(c.vectors(y)[v])
			difference := c.Do(isa.And, c.Do(isa.Xor, p, q), mask)
			c.Move(c.vectors(x)[v], c.Do(isa.Xor, p, difference))
			c.Move(c.vectors(y)[v], c.Do(isa.Xor, q, difference))
			c.next(x)
			c.next(y)
			c.CountDown(left, label("cell"))
			c.Label(label("kept"))
		})
	}
}
