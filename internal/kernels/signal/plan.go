package signal

import (
	"math"
	"math/bits"
	"math/cmplx"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/runnel-ml/runnel/internal/op"
)

// plan computes unnormalized transforms of one length, for one goroutine at a time. Its parts are made on first use.
type plan struct {
	n       int
	home    *sync.Pool
	line    []complex128 // scratch, as is samples
	samples []float64
	real    *fourier.FFT
	complex *fourier.CmplxFFT

	// gonum takes time in proportion to the largest prime factor of n. Where that is large, the transform is instead a
	// convolution with a chirp (Bluestein's algorithm), and complex has the padded length.
	chirp, filter, padded []complex128
}

const (
	cachedLengths = 32
	largestFactor = 31
)

var plans = sync.OnceValue(func() *lru.Cache[int, *sync.Pool] { return op.Must(lru.New[int, *sync.Pool](cachedLengths)) })

// planFor returns a plan, which the caller should release.
func planFor(n int) *plan {
	home, ok := plans().Get(n)
	if !ok {
		home = new(sync.Pool)
		plans().Add(n, home)
	}
	if p, ok := home.Get().(*plan); ok {
		return p
	}
	p := &plan{n: n, home: home, line: make([]complex128, n)}
	rough := n
	for factor := 2; factor <= largestFactor; factor++ {
		for rough%factor == 0 {
			rough /= factor
		}
	}
	if rough > 1 {
		p.makeChirp()
	}
	return p
}

func (p *plan) release() { p.home.Put(p) }

func (p *plan) makeChirp() {
	size := 1 << bits.Len(uint(2*p.n-2))
	p.complex = fourier.NewCmplxFFT(size)
	p.chirp, p.filter, p.padded = make([]complex128, p.n), make([]complex128, size), make([]complex128, size)
	for k := range p.chirp {
		p.chirp[k] = cmplx.Rect(1, -math.Pi*float64(k*k%(2*p.n))/float64(p.n))
		p.filter[k] = cmplx.Conj(p.chirp[k]) / complex(float64(size), 0)
		p.filter[(size-k)%size] = p.filter[k]
	}
	p.complex.Coefficients(p.filter, p.filter)
}

// transform replaces x with its transform.
func (p *plan) transform(x []complex128, inverse bool) {
	if p.complex == nil {
		p.complex = fourier.NewCmplxFFT(p.n)
	}
	if p.chirp == nil {
		p.complex.Coefficients(x, x)
	} else {
		p.convolve(x)
	}
	for i, j := 1, p.n-1; inverse && i < j; i, j = i+1, j-1 {
		x[i], x[j] = x[j], x[i]
	}
}

func (p *plan) convolve(x []complex128) {
	clear(p.padded[p.n:])
	for k, w := range p.chirp {
		p.padded[k] = x[k] * w
	}
	p.complex.Coefficients(p.padded, p.padded)
	for k, w := range p.filter {
		p.padded[k] *= w
	}
	p.complex.Sequence(p.padded, p.padded)
	for k, w := range p.chirp {
		x[k] = p.padded[k] * w
	}
}

// direct reports whether gonum's real transform serves, and makes it.
func (p *plan) direct() bool {
	if p.real == nil && p.chirp == nil && p.n > 1 {
		p.real = fourier.NewFFT(p.n)
	}
	return p.real != nil
}

// forwardReal sets dst to the first n/2+1 coefficients of x.
func (p *plan) forwardReal(dst []complex128, x []float64) {
	if p.direct() {
		p.real.Coefficients(dst, x)
		return
	}
	for i, v := range x {
		p.line[i] = complex(v, 0)
	}
	p.transform(p.line, false)
	copy(dst, p.line)
}

// inverseReal sets dst to the real sequence whose first n/2+1 coefficients are x.
func (p *plan) inverseReal(dst []float64, x []complex128) {
	if p.direct() {
		p.real.Sequence(dst, x)
		return
	}
	for k, v := range x {
		p.line[k], p.line[(p.n-k)%p.n] = v, cmplx.Conj(v)
	}
	p.transform(p.line, true)
	for i, v := range p.line {
		dst[i] = real(v)
	}
}
