package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// gather emits the kernel that takes the given steps, and returns its name. gatherArgs in internal/compute/conv gives
// its contract.
func gather(a *isa.ISA, file params.File, steps int) string {
	name := fmt.Sprint("gather", steps)
	args := file.Func(a, name, "gatherArgs")
	type step struct {
		op      isa.Op
		operand isa.Int
	}
	var taken []step
	for _, s := range []struct {
		flag, field string
		op          isa.Op
	}{{"gatherMean", "mean", isa.Sub}, {"gatherScale", "scale", isa.Mul}, {"gatherShift", "shift", isa.Add}} {
		if steps&int(file.Const(s.flag)) != 0 {
			taken = append(taken, step{s.op, args.Load(s.field)})
		}
	}
	x, y, pixels := args.Load("x"), args.Load("y"), args.Load("pixels")
	lo, hi, share := a.Broadcast(args.At("lo")), a.Broadcast(args.At("hi")), a.Broadcast(args.At("share"))
	a.Label("pixel")
	eachChannel(a, args, "channel", a.Registers/16, func(c channels) {
		values := c.loadGroup(x)
		for i, v := range values {
			for _, s := range taken {
				a.Apply(s.op, v, v, c.operand(s.operand, i))
			}
			a.Apply(isa.Max, v, lo, v) // a NaN stays, because it is the second operand
			a.Apply(isa.Min, v, hi, v)
			a.Apply(isa.Mul, v, v, share)
			if steps&int(file.Const("gatherAdd")) != 0 {
				a.Apply(isa.Add, v, v, c.operand(y, i))
			}
		}
		c.store(y, values...)
	})
	a.Add(x, args.At("xStep"))
	a.Add(y, args.At("yStep"))
	a.CountDown(pixels, "pixel")
	a.Return()
	return name + a.Suffix
}
