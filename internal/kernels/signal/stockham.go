package signal

import (
	"math"
	"math/cmplx"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// stockham is the self-sorting fast Fourier transform, for a length with no prime factor above largestFactor. Each
// pass splits every sequence by one factor and interleaves the parts, so no permutation is needed.
type stockham struct {
	factors []int
	roots   []complex128 // exp(-2πik/n)
	work    []complex128
}

// largestFactor bounds the factors because a pass costs time in proportion to its factor.
const largestFactor = 31

// factorize returns the factors of n, or false if one is too large.
func factorize(n int) (factors []int, ok bool) {
	for ; n%4 == 0; n /= 4 {
		factors = append(factors, 4)
	}
	for factor := 2; factor <= largestFactor; factor++ {
		for ; n%factor == 0; n /= factor {
			factors = append(factors, factor)
		}
	}
	return factors, n == 1
}

func rootsOfUnity(count, n int) []complex128 {
	roots := limit.Make[complex128](count)
	for k := range roots {
		roots[k] = cmplx.Rect(1, -2*math.Pi*float64(k)/float64(n))
	}
	return roots
}

func newStockham(n int) *stockham {
	factors, _ := factorize(n)
	return &stockham{factors, rootsOfUnity(n, n), make([]complex128, n)}
}

// forward replaces x with its transform.
func (f *stockham) forward(stop team.Stop, x []complex128) {
	src, dst, sequences := x, f.work, 1
	meter := stop.Meter()
	for _, factor := range f.factors {
		meter.Add(len(x))
		switch factor {
		case 4:
			f.pass4(dst, src, sequences)
		case 2:
			f.pass2(dst, src, sequences)
		default:
			f.passOdd(dst, src, sequences, factor)
		}
		src, dst, sequences = dst, src, sequences*factor
	}
	if len(f.factors)%2 == 1 {
		copy(x, src)
	}
}

func timesMinusI(z complex128) complex128 { return complex(imag(z), -real(z)) }

func times(z complex128, x float64) complex128 { return complex(real(z)*x, imag(z)*x) }

// pass4 splits each of s interleaved sequences in four.
func (f *stockham) pass4(dst, src []complex128, s int) {
	part := len(src) / 4
	a, b, c, d := src[:part], src[part:][:part], src[2*part:][:part], src[3*part:][:part]
	for at := 0; at < part; at += s {
		w1, w2, w3 := f.roots[at], f.roots[2*at], f.roots[3*at]
		for i, o := at, 4*at; i < at+s; i, o = i+1, o+1 {
			evenSum, evenGap, oddSum, oddGap := a[i]+c[i], a[i]-c[i], b[i]+d[i], timesMinusI(b[i]-d[i])
			dst[o], dst[o+s] = evenSum+oddSum, w1*(evenGap+oddGap)
			dst[o+2*s], dst[o+3*s] = w2*(evenSum-oddSum), w3*(evenGap-oddGap)
		}
	}
}

func (f *stockham) pass2(dst, src []complex128, s int) {
	part := len(src) / 2
	for at := 0; at < part; at += s {
		for i := at; i < at+s; i++ {
			a, b := src[i], src[i+part]
			dst[at+i], dst[at+i+s] = a+b, f.roots[at]*(a-b)
		}
	}
}

// passOdd pairs input j with radix-j and output k with radix-k, whose coefficients are conjugate.
func (f *stockham) passOdd(dst, src []complex128, s, radix int) {
	var sums, gaps [largestFactor/2 + 1]complex128
	part := len(src) / radix
	for at := 0; at < part; at += s {
		for i, o := at, radix*at; i < at+s; i, o = i+1, o+1 {
			dst[o] = src[i]
			for j := 1; 2*j < radix; j++ {
				a, b := src[i+j*part], src[i+(radix-j)*part]
				sums[j], gaps[j] = a+b, timesMinusI(b-a)
				dst[o] += sums[j]
			}
			for k := 1; 2*k < radix; k++ {
				even, odd := src[i], complex128(0)
				for j, turn := 1, k; 2*j < radix; j++ {
					w := f.roots[turn*part]
					even, odd = even+times(sums[j], real(w)), odd+times(gaps[j], imag(w))
					if turn += k; turn >= radix {
						turn -= radix
					}
				}
				dst[o+k*s], dst[o+(radix-k)*s] = f.roots[k*at]*(even+odd), f.roots[(radix-k)*at]*(even-odd)
			}
		}
	}
}
