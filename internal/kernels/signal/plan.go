package signal

import (
	"math"
	"math/bits"
	"math/cmplx"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

// plan computes unnormalized transforms of one length, for one goroutine at a time. Its tables are made on first use.
type plan struct {
	n       int
	stop    team.Stop // of the present user
	home    *sync.Pool
	line    []complex128 // scratch, as is samples
	samples []float64
	fast    *stockham

	// With a large prime factor, the transform is a convolution with a chirp (Bluestein's algorithm), and fast has the
	// padded length.
	chirp, filter, padded []complex128

	// A real sequence of even length is transformed as half as many complex numbers.
	half  *plan
	twist []complex128
}

const cachedLengths = 32

var plans = sync.OnceValue(func() *lru.Cache[int, *sync.Pool] {
	return op.Must(lru.New[int, *sync.Pool](cachedLengths))
})

// planFor returns a plan, which the caller should release.
func planFor(stop team.Stop, n int) *plan {
	home, ok := plans().Get(n)
	if !ok {
		home = new(sync.Pool)
		plans().Add(n, home)
	}
	if p, ok := home.Get().(*plan); ok {
		p.stop = stop
		return p
	}
	return &plan{n: n, stop: stop, home: home, line: limit.Make[complex128](n)}
}

func (p *plan) release() {
	p.stop = team.Never
	if p.half != nil {
		p.half.stop = team.Never
	}
	p.home.Put(p)
}

func (p *plan) prepare() {
	if _, smooth := factorize(p.n); smooth {
		p.fast = newStockham(p.n)
		return
	}
	size := 1 << bits.Len(uint(2*p.n-2))
	p.fast = newStockham(size)
	p.chirp, p.filter, p.padded = make([]complex128, p.n), make([]complex128, size), make([]complex128, size)
	for k := range p.chirp {
		p.chirp[k] = cmplx.Rect(1, -math.Pi*float64(k*k%(2*p.n))/float64(p.n))
		p.filter[k] = times(cmplx.Conj(p.chirp[k]), 1/float64(size))
		p.filter[(size-k)%size] = p.filter[k]
	}
	p.fast.forward(p.stop, p.filter)
}

// transform replaces x with its transform. The inverse is the forward one with its frequencies negated.
func (p *plan) transform(x []complex128, inverse bool) {
	if p.fast == nil {
		p.prepare()
	}
	if p.chirp == nil {
		p.fast.forward(p.stop, x)
	} else {
		p.convolve(x)
	}
	if inverse {
		slices.Reverse(x[1:])
	}
}

func (p *plan) convolve(x []complex128) {
	clear(p.padded[p.n:])
	for k, w := range p.chirp {
		p.padded[k] = x[k] * w
	}
	p.fast.forward(p.stop, p.padded)
	for k, w := range p.filter {
		p.padded[k] *= w
	}
	p.fast.forward(p.stop, p.padded)
	slices.Reverse(p.padded[1:])
	for k, w := range p.chirp {
		x[k] = p.padded[k] * w
	}
}

// halved returns scratch for the even and odd elements of a real sequence as real and imaginary parts.
func (p *plan) halved() []complex128 {
	if m := p.n / 2; p.half == nil {
		p.half, p.twist = &plan{n: m, line: make([]complex128, m)}, rootsOfUnity(m, p.n)
	}
	p.half.stop = p.stop
	return p.half.line
}

// forwardReal sets dst to the first n/2+1 coefficients of x.
func (p *plan) forwardReal(dst []complex128, x []float64) {
	if p.n%2 == 1 {
		for i, v := range x {
			p.line[i] = complex(v, 0)
		}
		p.transform(p.line, false)
		copy(dst, p.line)
		return
	}
	z := p.halved()
	for i := range z {
		z[i] = complex(x[2*i], x[2*i+1])
	}
	p.half.transform(z, false)
	m := len(z)
	dst[0], dst[m] = complex(real(z[0])+imag(z[0]), 0), complex(real(z[0])-imag(z[0]), 0)
	for k := 1; 2*k <= m; k++ {
		a, b := z[k], cmplx.Conj(z[m-k])
		even, odd := times(a+b, 0.5), times(timesMinusI(a-b), 0.5)*p.twist[k]
		dst[k], dst[m-k] = even+odd, cmplx.Conj(even-odd)
	}
}

// inverseReal sets dst to the real sequence whose first n/2+1 coefficients are x. It ignores the imaginary parts that
// such a sequence cannot have.
func (p *plan) inverseReal(dst []float64, x []complex128) {
	if p.n%2 == 1 {
		for k, v := range x {
			p.line[k], p.line[(p.n-k)%p.n] = v, cmplx.Conj(v)
		}
		p.transform(p.line, true)
		for i, v := range p.line {
			dst[i] = real(v)
		}
		return
	}
	z := p.halved()
	m := len(z)
	z[0] = complex(real(x[0])+real(x[m]), real(x[0])-real(x[m]))
	for k := 1; k < m; k++ {
		a, b := x[k], cmplx.Conj(x[m-k])
		z[k] = a + b - timesMinusI((a-b)*cmplx.Conj(p.twist[k]))
	}
	p.half.transform(z, true)
	for i, v := range z {
		dst[2*i], dst[2*i+1] = real(v), imag(v)
	}
}
