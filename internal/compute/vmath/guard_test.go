package vmath

import (
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
)

func TestKernelsStayInsideTheirOperands(t *testing.T) {
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		bytes := func(n int) []byte { return guardtest.Copy(m, slices.Repeat([]byte{0x3f}, n)) }
		for i := range functions {
			f := &functions[i]
			if f.twin == nil {
				t.Fatalf("kernel %d has no twin", i)
			}
			for _, s := range runnable() {
				k := &s.kernels[i]
				for n := 0; k.run != nil && n < everyTail; n += k.multiple {
					m.Reset()
					k.call(operands{
						address(bytes(n*f.sizes[0]), 0), address(bytes(n*f.sizes[1]), 0), address(bytes(n*f.sizes[2]), 0),
						address(make([]Table[float64], 1), 1),
					}, n)
				}
			}
		}
	})
}

func TestShortOperandsPanic(t *testing.T) {
	long, short := make([]float32, 16), make([]float32, 15, 16)
	for name, f := range map[string]func(){
		"Exp":    func() { Exp.Narrow(long, short) },
		"Pow":    func() { Pow.Narrow(long, long, short) },
		"Within": func() { Within.Same(long, long, short, new(Parameters[float32])) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			f()
		})
	}
}
