package fft

import (
	"math/cmplx"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// portableKernels have one lane, so their panel is an ordinary line of complex numbers.
func portableKernels[T Float]() laneKernels {
	k := laneKernels{
		lanes: 1, twist: twistPortable[T],
		multiply:          func(a *productArgs) { multiplyPortable[T](a, 1) },
		multiplyConjugate: func(a *productArgs) { multiplyPortable[T](a, -1) },
		transpose:         movePortable[T], split: movePortable[pair[T]], join: movePortable[pair[T]],
		splitInOrder: movePortable[pair[T]],
	}
	for radix := range k.inner {
		k.inner[radix], k.last[radix] = innerPortable[T], lastPortable[T]
	}
	return k
}

type pair[T Float] struct{ re, im T }

func pairOf[T Float](z complex128) pair[T] { return pair[T]{T(real(z)), T(imag(z))} }

func (p pair[T]) wide() complex128 { return complex(float64(p.re), float64(p.im)) }

func pairs[T Float](p unsafe.Pointer, n int) []pair[T] { return unsafe.Slice((*pair[T])(p), n) }

func timesMinusI(z complex128) complex128 { return complex(imag(z), -real(z)) }

func times(z complex128, x float64) complex128 { return complex(real(z)*x, imag(z)*x) }

func four(a, b, c, d complex128) (_, _, _, _ complex128) {
	evenSum, evenGap, oddSum, oddGap := a+c, a-c, b+d, timesMinusI(b-d)
	return evenSum + oddSum, evenGap + oddGap, evenSum - oddSum, evenGap - oddGap
}

// butterfly replaces x with its transform.
func butterfly[T Float](x, room []complex128, roots []pair[T]) {
	switch radix := len(x); radix {
	case 2:
		x[0], x[1] = x[0]+x[1], x[0]-x[1]
	case 4:
		x[0], x[1], x[2], x[3] = four(x[0], x[1], x[2], x[3])
	case 8:
		eighth := cmplx.Conj(roots[0].wide())
		a, b, c, d := x[0]-x[4], (x[1]-x[5])*eighth, timesMinusI(x[2]-x[6]), timesMinusI((x[3]-x[7])*eighth)
		x[0], x[2], x[4], x[6] = four(x[0]+x[4], x[1]+x[5], x[2]+x[6], x[3]+x[7])
		x[1], x[3], x[5], x[7] = four(a, b, c, d)
	default:
		x0, half := x[0], radix/2
		sums, gaps := room[:half], room[half:]
		for j := range sums {
			sums[j], gaps[j] = x[1+j]+x[radix-1-j], timesMinusI(x[1+j]-x[radix-1-j])
			x[0] += sums[j]
		}
		for k := 1; k <= half; k++ {
			even, odd := x0, complex128(0)
			for j, root := range roots[(k-1)*half:][:half] {
				even, odd = even+times(sums[j], float64(root.re)), odd+times(gaps[j], float64(root.im))
			}
			x[k], x[radix-k] = even+odd, even-odd
		}
	}
}

func innerPortable[T Float](a *passArgs) {
	var room [2 * largestRadix]complex128
	radix := a.radix
	part := a.step / (2 * dense.SizeOf[T]())
	x, roots := pairs[T](a.x, a.groups*radix*part), pairs[T](a.roots, a.half*a.half)
	twiddles, v := pairs[T](a.twiddles, (part-1)*(radix-1)), room[:radix]
	for ; len(x) > 0; x = x[radix*part:] {
		for j := range part {
			for i := range v {
				v[i] = x[i*part+j].wide()
			}
			butterfly(v, room[largestRadix:], roots)
			for i, z := range v {
				if i > 0 && j > 0 {
					z *= twiddles[(j-1)*(radix-1)+i-1].wide()
				}
				x[i*part+j] = pairOf[T](z)
			}
		}
	}
}

func lastPortable[T Float](a *passArgs) {
	var room [2 * largestRadix]complex128
	radix := a.radix
	x, roots, scale := pairs[T](a.x, a.groups*radix), pairs[T](a.roots, a.half*a.half), float64(*(*T)(a.scale))
	v := room[:radix]
	for group, place := range unsafe.Slice((*int)(a.places), a.groups) {
		for i := range v {
			v[i] = x[place/(2*dense.SizeOf[T]())+i].wide()
		}
		butterfly(v, room[largestRadix:], roots)
		for i, z := range v {
			*(*pair[T])(unsafe.Add(a.y, group*a.yStep+i*a.step)) = pairOf[T](times(z, scale))
		}
	}
}

func twistPortable[T Float](a *twistArgs) {
	low := pairs[T](a.low, a.count)
	for k, u := range pairs[T](a.factors, a.count) {
		high := (*pair[T])(unsafe.Add(a.high, -2*k*dense.SizeOf[T]()))
		sum, gap := pair[T]{low[k].re + high.re, low[k].im - high.im}, pair[T]{low[k].re - high.re, low[k].im + high.im}
		re, im := gap.re*u.re-gap.im*u.im, gap.re*u.im+gap.im*u.re
		low[k], *high = pair[T]{sum.re + re, sum.im + im}, pair[T]{sum.re - re, im - sum.im}
	}
}

func multiplyPortable[T Float](a *productArgs, sign T) {
	dst, y := pairs[T](a.dst, a.count), pairs[T](a.y, a.count)
	for i, x := range pairs[T](a.x, a.count) {
		re, im := y[i].re, sign*y[i].im
		dst[i] = pair[T]{x.re*re - x.im*im, x.re*im + x.im*re}
	}
}

func movePortable[T any](a *moveArgs) {
	for i := range a.count {
		*(*T)(unsafe.Add(a.dst, i*a.dstStep)) = *(*T)(unsafe.Add(a.x, i*a.xStep))
	}
}
