// Command dct generates the assembly of internal/compute/dct. Run it as `go -C tools run ./asmgen/dct`.
package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const dir = "../internal/compute/dct"

// gen emits the kernels of one instruction set, on signed lanes of 16 bits.
type gen struct {
	*isa.ISA
	wide *isa.ISA // has 32-bit lanes
	file params.File
}

func main() {
	file, sets := params.Read(dir+"/args.go"), map[*isa.ISA]string{}
	for _, a := range isa.All {
		g := gen{a.As(isa.Int16), a.As(isa.Int32), file}
		sets[a] = fmt.Sprintf("lanes: %d,", g.Lanes)
		for _, k := range []struct {
			name, args string
			emit       func(params.Struct)
		}{
			{"fastInverse", "blockArgs", g.fastInverse}, {"inverse", "blockArgs", g.inverse},
			{"forward", "blockArgs", g.forward}, {"enlarge", "rowArgs", g.enlarge}, {"halve", "rowArgs", g.halve},
			{"double", "rowArgs", g.double}, {"toRGB", "rowArgs", g.toRGB}, {"weigh", "rowArgs", g.weigh},
		} {
			k.emit(file.Func(a, k.name, k.args))
			a.Return()
			sets[a] += fmt.Sprintf("\n%s: %[1]s%s,", k.name, a.Suffix)
		}
	}
	isa.Write(dir, "dct")
	isa.WriteTables(dir, "dct", "kernelSet", sets)
}

// A cursor is an address that advances by some bytes for each lane of a step.
type cursor struct {
	isa.Mem
	perLane int
}

func newCursor(args params.Struct, field string, perLane int) cursor {
	return cursor{isa.Mem{Base: args.Load(field)}, perLane}
}

// eachStep emits the loop of a kernel, and returns the register that counts it down.
func (g gen) eachStep(args params.Struct, body func(), cursors ...cursor) isa.Int {
	count := args.Load("count")
	g.Label("step")
	body()
	for _, c := range cursors {
		g.SetAddress(c.Base, c.Offset(c.perLane*g.Lanes))
	}
	g.CountDown(count, "step")
	return count
}

func (g gen) constant(name string) int { return int(g.file.Const(name)) }

func (g gen) number(n int) isa.Vec { return g.Load(g.Number(float64(n))) }

func (g gen) add(a, b isa.Operand) isa.Vec { return g.Do(isa.Add, a, b) }
func (g gen) sub(a, b isa.Operand) isa.Vec { return g.Do(isa.Sub, a, b) }

func (g gen) loadSamples(src isa.Mem) isa.Vec { return g.LoadAs(isa.Uint8, src, nil) }

// level clamps v to a byte.
func (g gen) level(v isa.Vec) isa.Vec {
	return g.Do(isa.Min, g.Do(isa.Max, v, g.number(0)), g.number(255))
}
