// Package sweep emits loops over the channels of a pixel, or the elements of a row, for kernels that hold several
// vectors of them in registers.
package sweep

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

var labels int

// Label returns a new label.
func Label() string {
	labels++
	return fmt.Sprint("sweep", labels)
}

// Repeat emits a loop that runs body n times, where n is positive. It counts n down.
func Repeat(a *isa.ISA, n isa.Operand, body func()) {
	top := Label()
	a.Label(top)
	body()
	a.CountDown(n, top)
}

// A Part is the vectors of a row that one step of a sweep covers.
type Part struct {
	Vectors int
	a       *isa.ISA
	stored  isa.Type  // in memory
	index   isa.Int   // of the first element
	tail    *isa.Mask // set in a last, partial vector
}

// Over emits body several times, to cover n elements: for so many vectors at a time, which is a power of two, then for
// half as many and so on, and then for a partial one.
func Over(a *isa.ISA, n isa.Operand, vectors int, body func(Part)) {
	index, left, done := a.Int(), a.Copy(n), Label()
	a.Clear(index)
	for size := vectors; size > 0; size /= 2 {
		top, next := Label(), Label()
		a.Label(top)
		a.Compare(left, isa.Imm(size*a.Lanes-1))
		a.Jump(isa.AtMost, next)
		body(Part{Vectors: size, a: a, stored: a.Type, index: index})
		a.SetAddress(index, isa.Mem{Base: index, Disp: size * a.Lanes})
		a.SetAddress(left, isa.Mem{Base: left, Disp: -size * a.Lanes})
		if size == vectors {
			a.Jump(isa.Always, top)
		}
		a.Label(next)
	}
	a.Compare(left, isa.Imm(0))
	a.Jump(isa.Equal, done)
	body(Part{Vectors: 1, a: a, stored: a.Type, index: index, tail: new(a.TailMask(left))})
	a.Label(done)
}

// As returns the part of rows that hold elements of the type stored, which is no wider than the lanes of a.
func (p Part) As(a *isa.ISA, stored isa.Type) Part {
	p.a, p.stored = a, stored
	return p
}

func (p Part) address(row isa.Int, i int) isa.Mem {
	return isa.Mem{Base: row, Index: p.index, Scale: uint8(p.stored.Size()), Disp: i * p.a.Lanes * p.stored.Size()}
}

// Load returns a new register with vector i of a row. Lanes past the end are zero.
func (p Part) Load(row isa.Int, i int) isa.Vec {
	return p.a.LoadAs(p.stored, p.address(row, i), p.tail)
}

// Operand is Load for the last source of an instruction, which may stay in memory.
func (p Part) Operand(row isa.Int, i int) isa.Operand {
	if p.tail != nil || p.stored != p.a.Type {
		return p.Load(row, i)
	}
	return p.address(row, i)
}

// Store sets vector i of a row.
func (p Part) Store(row isa.Int, i int, v isa.Vec) {
	p.a.StoreAs(p.stored, p.address(row, i), v, p.tail)
}

// Prefetch asks for the whole cache lines that lie so many bytes past the part in a row.
func (p Part) Prefetch(row isa.Int, ahead int) {
	const line = 64
	for at := 0; p.tail == nil && at+line <= p.Vectors*p.a.Lanes*p.stored.Size(); at += line {
		p.a.Prefetch(p.address(row, 0).Offset(ahead+at), 1)
	}
}

// Each returns what f gives for each vector.
func (p Part) Each(f func(i int) isa.Vec) []isa.Vec {
	vs := make([]isa.Vec, p.Vectors)
	for i := range vs {
		vs[i] = f(i)
	}
	return vs
}

// Filled returns a new register for each vector, which holds v.
func (p Part) Filled(v isa.Operand) []isa.Vec {
	return p.Each(func(int) isa.Vec { return p.a.Load(v) })
}

// LoadAll is Load for each vector.
func (p Part) LoadAll(row isa.Int) []isa.Vec {
	return p.Each(func(i int) isa.Vec { return p.Load(row, i) })
}

// StoreAll is Store for each vector.
func (p Part) StoreAll(row isa.Int, vs []isa.Vec) {
	for i, v := range vs {
		p.Store(row, i, v)
	}
}
