package vec

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

var realDTypes = []dense.DType{
	ofFloat32, ofFloat64, ofFloat16, ofBFloat16, ofInt8, ofInt16, ofInt32, ofInt64, ofUint8, ofUint16, ofUint32, ofUint64,
	ofBool,
}

// streamTails is the number of lengths that cover every path through a kernel on bytes.
const streamTails = 3*64 + 2

// convertedInGo returns t as a dtype, without vector kernels.
func convertedInGo(t dense.Tensor, dtype dense.DType) dense.Tensor {
	dense.UseConversions(new(dense.Conversions))
	defer useBestConversions()
	return t.As(dtype)
}

// mixture returns random bits, small numbers that are often equal, and numbers at or near the limits of every dtype.
func mixture(r *rand.Rand, dtype dense.DType, n int) dense.Tensor {
	floats, whole := make([]float64, n), make([]uint64, n)
	for i := range n {
		sign := 1 - 2*r.IntN(2)
		switch power := r.IntN(66); r.IntN(4) {
		case 0:
			floats[i], whole[i] = float64(specials[r.IntN(len(specials))]), r.Uint64()>>power
		case 1: // ties
			floats[i] = float64(sign) * math.Ldexp(1+math.Ldexp(float64(r.IntN(4)), -[]int{8, 11, 24, 32}[r.IntN(4)]), power)
			whole[i] = uint64(sign) * (1<<power + 1<<power>>24*r.Uint64N(4) + r.Uint64N(3) - 1)
		default:
			floats[i], whole[i] = float64(sign*r.IntN(15))/2, uint64(sign*r.IntN(9))
		}
	}
	t := convertedInGo(dense.Of(whole, n), dtype)
	if dtype.IsFloat() {
		t = convertedInGo(dense.Of(floats, n), dtype)
	}
	for i, size := 0, dtype.Size(); i < n*size && dtype != ofBool; i += 3 * size {
		for j := range size {
			t.Bytes()[i+j] = byte(r.Uint32())
		}
	}
	return t
}

// guarded returns the address of a guarded copy of n elements of t from the first.
func guarded(m *guardtest.Memory, t dense.Tensor, first, n int) unsafe.Pointer {
	size := t.DType().Size()
	return unsafe.Pointer(unsafe.SliceData(guardtest.Copy(m, t.Bytes()[first*size:][:n*size])))
}

// firstDifference returns the index of the first of n elements whose bits differ, other than as NaNs do, or -1.
func firstDifference(got, want unsafe.Pointer, dtype dense.DType, n int, anyZero bool) int {
	size := dtype.Size()
	a, b := elements[byte](got, n*size), elements[byte](want, n*size)
	number := func(bytes []byte) float64 {
		t := dense.New(dtype)
		copy(t.Bytes(), bytes)
		return t.Float(0)
	}
	for i := range n {
		if a, b := a[i*size:][:size], b[i*size:][:size]; !slices.Equal(a, b) {
			if x, y := number(a), number(b); !(math.IsNaN(x) && math.IsNaN(y) || anyZero && x == 0 && y == 0) {
				return i
			}
		}
	}
	return -1
}

func TestConversionsEqualTheirTwins(t *testing.T) {
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		const most = 5000
		for _, from := range realDTypes {
			x := mixture(m.Rand(), from, most)
			for _, to := range realDTypes {
				want, blank := convertedInGo(x, to), dense.New(to, most)
				for _, set := range cpu.Runnable(conversionSets) {
					kernel := set.table[to][from]
					if kernel == nil && (to.Size() != from.Size() || to != from && (to.IsFloat() || from.IsFloat())) {
						t.Errorf("%s cannot convert %s to %s", set, from, to)
					}
					for n := 0; n <= streamTails && kernel != nil; n++ {
						if n == streamTails {
							n = most
						}
						m.Reset()
						got := guarded(m, blank, 0, n)
						kernel(got, guarded(m, x, 0, n), n)
						if i := firstDifference(got, want.Pointer(), to, n, false); i >= 0 {
							t.Fatalf("%s, %s to %s: element %d of %d, %g, is wrong", set, from, to, i, n, x.Float(i))
						}
					}
				}
			}
		}
	})
}

func (o Op) resultOf(dtype dense.DType) dense.DType {
	switch {
	case OpEqual <= o && o <= OpNear:
		return ofBool
	case o == OpCountOnes:
		return ofUint8
	}
	return dtype
}

// byTwin returns o of the operands. Halves go through float32.
func (o Op) byTwin(operands [3]dense.Tensor, scalars Scalars) dense.Tensor {
	dtype, n := operands[1].DType(), operands[1].Len()
	wide := dtype
	if dtype.IsHalf() {
		wide = ofFloat32
		for i, t := range operands {
			operands[i] = convertedInGo(t, wide)
		}
	}
	want := dense.New(o.resultOf(wide), n)
	o.twin(wide)(want.Pointer(), operands[0].Pointer(), operands[1].Pointer(), operands[2].Pointer(), n, scalars)
	return convertedInGo(want, o.resultOf(dtype))
}

func TestOpsEqualTheirTwins(t *testing.T) {
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		const most = 2000
		r := m.Rand()
		mask := mixture(r, ofBool, most)
		for _, dtype := range realDTypes {
			numbers := [3]dense.Tensor{mixture(r, dtype, most), mixture(r, dtype, most), mixture(r, dtype, most)}
			for o := range ops {
				operands := numbers
				if o == OpSelect {
					operands[0] = mask
				}
				for _, set := range cpu.Runnable(opSets) {
					if set.table[o][dtype] != nil {
						checkOp(t, m, set, o, operands)
					} else if o.twin(dtype) != nil && (o != OpAbs || !dtype.IsUnsigned()) {
						t.Errorf("%s lacks op %d for %s", set, o, dtype)
					}
				}
			}
		}
	})
}

func checkOp(t *testing.T, m *guardtest.Memory, set *opKernels, o Op, operands [3]dense.Tensor) {
	t.Helper()
	dtype, most := operands[1].DType(), operands[1].Len()
	anyZero := set.Features == cpu.NEON && (o == OpMaximum || o == OpMinimum)
	for scalars := range Scalars(8) {
		want := o.byTwin(operands, scalars)
		blank := dense.New(want.DType(), most)
		for n := 0; n <= most; n += 1 + 6*min(int(scalars), 1) {
			if n >= streamTails {
				n = most
			}
			m.Reset()
			var at [3]unsafe.Pointer
			for i, operand := range operands {
				at[i] = guarded(m, operand, 0, []int{n, 1}[scalars>>i&1])
			}
			got := guarded(m, blank, 0, n)
			set.table[o][dtype](got, at[0], at[1], at[2], n, scalars)
			if i := firstDifference(got, want.Pointer(), want.DType(), n, anyZero); i >= 0 {
				t.Fatalf("%s, op %d on %s with scalars %03b: element %d of %d is wrong", set, o, dtype, scalars, i, n)
			}
		}
	}
}

func TestDerivedOps(t *testing.T) {
	x := []float64{-9, -1, 0, 3, 7}
	for o, want := range map[Op][]float64{
		OpNeg: {9, 1, 0, -3, -7}, OpAbs: {9, 1, 0, 3, 7}, OpSquare: {81, 1, 0, 9, 49},
		OpSign: {-1, -1, 0, 1, 1}, OpNot: {8, 0, -1, -4, -8},
		OpRelu: {0, 0, 0, 3, 7}, OpRelu6: {0, 0, 0, 3, 6},
	} {
		for _, dtype := range realDTypes[:8] {
			for _, kernel := range []Kernel{o.Kernel(dtype), o.PlainKernel(dtype)} {
				if kernel == nil {
					if !dtype.IsHalf() && (o != OpNot && o != OpSign || !dtype.IsFloat()) {
						t.Errorf("no op %d for %s", o, dtype)
					}
					continue
				}
				v := dense.Of(slices.Clone(x), len(x)).As(dtype)
				kernel(v.Pointer(), v.Pointer(), nil, nil, len(x), 0)
				if got := dense.Data[float64](v.As(ofFloat64)); !slices.Equal(got, want) {
					t.Errorf("op %d on %s gives %v", o, dtype, got)
				}
			}
		}
	}
}

func TestTotalsEqualTheirTwin(t *testing.T) {
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		for _, dtype := range realDTypes[:len(realDTypes)-1] {
			x := mixture(m.Rand(), dtype, 2*streamTails)
			for n := range streamTails {
				for _, set := range cpu.Runnable(opSets) {
					m.Reset()
					terms, want := make([]unsafe.Pointer, 2+n%4), dense.New(dtype, n)
					for i := range terms {
						terms[i] = guarded(m, x, 31*i, n)
					}
					totalPlainly(dtype, want.Pointer(), terms, n)
					set.totals[dtype](terms[1], &terms[0], len(terms), n)
					if i := firstDifference(terms[1], want.Pointer(), dtype, n, false); i >= 0 {
						t.Fatalf("%s, %d terms of %s: element %d of %d is wrong", set, len(terms), dtype, i, n)
					}
				}
			}
		}
	})
}

func TestSpread(t *testing.T) {
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		for _, dtype := range []dense.DType{ofInt8, ofInt16, ofInt32, ofInt64} {
			const count = 5
			x, size := mixture(m.Rand(), dtype, count), dtype.Size()
			for times := 1; times < streamTails; times++ {
				want := dense.New(dtype, count*times+SpreadSlack/size)
				spreadPlainly(want.Pointer(), x.Pointer(), size, count, times)
				for _, set := range cpu.Runnable(opSets) {
					m.Reset()
					got := guarded(m, dense.New(dtype, want.Len()), 0, want.Len())
					set.spread[size](got, guarded(m, x, 0, count), count, times*size)
					if i := firstDifference(got, want.Pointer(), dtype, count*times, false); i >= 0 {
						t.Fatalf("%s, %s %d times: element %d is wrong", set, dtype, times, i)
					}
				}
			}
		}
	})
}

// BenchmarkOps times operands that stay in the first cache, and ones that need the last.
func BenchmarkOps(b *testing.B) {
	for _, n := range []int{1 << 10, 768000} {
		operand := func(dtype dense.DType) dense.Tensor {
			t := (*dense.Pool)(nil).New(dtype, []int{n})
			dense.Convert(t, dense.Of(slices.Repeat([]float32{1, 0, 3, 2}, n/4), n))
			return t
		}
		for _, dtype := range []dense.DType{ofFloat32, ofFloat64, ofFloat16, ofBFloat16, ofUint8, ofInt64} {
			x, y, z, dst, wide := operand(dtype), operand(dtype), operand(dtype), operand(dtype), operand(ofFloat32)
			for name, o := range map[string]Op{"mul": OpMul, "less": OpLess, "select": OpSelect, "relu": OpRelu} {
				kernel := o.Kernel(dtype)
				b.Run(fmt.Sprintf("%s/%s/%d", name, dtype, n), func(b *testing.B) {
					for b.Loop() {
						kernel(dst.Pointer(), x.Pointer(), y.Pointer(), z.Pointer(), n, 0)
					}
				})
			}
			for name, pair := range map[string][2]dense.Tensor{"to": {dst, wide}, "from": {wide, x}} {
				b.Run(fmt.Sprintf("%s/%s/%d", name, dtype, n), func(b *testing.B) {
					for b.Loop() {
						dense.Convert(pair[0], pair[1])
					}
				})
			}
		}
	}
}
