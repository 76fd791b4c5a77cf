package vec

import (
	"reflect"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
)

// eachKernel calls f with every function of k, so that none can be added without being tested.
func eachKernel(k *kernels, f func(name string, kernel any)) {
	for field, value := range reflect.ValueOf(k).Elem().Fields() {
		if value.Kind() == reflect.Func {
			f(field.Name, reflect.NewAt(field.Type, value.Addr().UnsafePointer()).Elem().Interface())
		}
	}
	for kind, kernel := range k.activations {
		if kernel != nil {
			f(Kind(kind).String(), kernel)
		}
	}
}

// callExactly calls a kernel for rows of n elements, with operands as short as its contract allows. It reports whether
// it knows that contract.
func callExactly(m *guardtest.Memory, name string, kernel any, n int) bool {
	m.Reset()
	x := func(n int) []float32 { return guardtest.Copy(m, slices.Repeat([]float32{0.5}, n)) }
	grid := 3*n + 5 + 2*(n+1) + n
	switch k := kernel.(type) {
	case unary:
		k(x(n), x(n))
	case withScalar:
		k(x(n), x(n), 2)
	case strided:
		k(x(2*n+3), x(2*n+3), 2, n, n+3, 0, 1)
	case withRow:
		k(x(2*n), x(2*n), x(n), 2)
	case reduction:
		k(x(n))
	case window:
		k(x(n), x(grid), 2, 3*n+5, 3, n+1, 1)
	case func(x, y []float32) float32:
		k(x(n), x(n))
	case func(dst, x []float32, shift float32) float32:
		k(x(n), x(n), 1)
	case func(dst, x, gamma, beta []float32, epsilon, count float32):
		k(x(n), x(n), x(n), x(n), 1, float32(n))
	case func(hidden, cell, input, forget, update, output []float32):
		k(x(n), x(n), x(n), x(n), x(n), x(n))
	default:
		return false
	}
	return true
}

func TestKernelsStayInsideTheirOperands(t *testing.T) {
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		for _, k := range runnable() {
			eachKernel(k, func(name string, kernel any) {
				for n := range everyTail {
					if !callExactly(m, name, kernel, n) {
						t.Fatalf("the operands of %s are unknown", name)
					}
				}
			})
		}
	})
}
