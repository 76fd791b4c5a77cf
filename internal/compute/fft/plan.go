package fft

import (
	"math"
	"math/cmplx"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// factorize returns the radices whose product is n, or false if there are none.
func factorize(n int) (factors []int, ok bool) {
	for _, radix := range []int{8, 4, 2} {
		for ; n%radix == 0 && (radix != 8 || n%16 != 0 || n%32 == 0); n /= radix { // 4*4 beats 8*2
			factors = append(factors, radix)
		}
	}
	for radix := 3; radix <= min(n, largestRadix); radix += 2 {
		for ; n%radix == 0; n /= radix {
			factors = append(factors, radix)
		}
	}
	if len(factors) == 0 {
		factors = []int{1}
	}
	return factors, n == 1
}

// smooth reports whether n is a product of radices.
func smooth(n int) bool {
	_, ok := factorize(n)
	return ok
}

// root returns exp(-2πik/n), which is exact at each quarter turn.
func root(k, n int) complex128 {
	quarters := (4*k + n/2) / n
	z := cmplx.Rect(1, -math.Pi/2*float64(4*k-quarters*n)/float64(n))
	for range quarters % 4 {
		z = timesMinusI(z)
	}
	return z
}

// table returns n complex numbers.
func table[T Float](stop team.Stop, n int, entry func(k int) complex128) []T {
	t := limit.Make[T](2 * n)
	stop.For(n, team.Grain(64), func(lo, hi int) {
		for k := lo; k < hi; k++ {
			z := entry(k)
			t[2*k], t[2*k+1] = T(real(z)), T(imag(z))
		}
	})
	return t
}

// A rowPlan transforms lines of neighbouring complex numbers of one length. Plans never change.
type rowPlan[T Float] interface {
	// Rows transforms count lines. dst may be the same as x.
	Rows(stop team.Stop, dst, x lines[T], count int, d direction[T])
	// Group returns how many lines it likes to be given at a time.
	Group() int
}

// direction says which transform is wanted, and what its results are multiplied by.
type direction[T Float] struct {
	inverse bool
	scale   T
}

// index returns 0 for forward and 1 for inverse.
func (d direction[T]) index() int {
	if d.inverse {
		return 1
	}
	return 0
}

// lines are rows of numbers, which start stride apart.
type lines[T Float] struct {
	data   []T
	stride int
}

func (l lines[T]) row(i int) []T       { return l.data[i*l.stride:] }
func (l lines[T]) from(i int) lines[T] { return lines[T]{l.row(i), l.stride} }

const (
	longestRow = 4096 // whose two panels still fit in the second cache
	shortRow   = 128  // up to which a line is not worth folding, however many lanes stay idle
)

// few reports whether count lines would leave most lanes idle.
func few(k *laneKernels, count int) bool { return 4*count <= k.lanes }

// newRowPlan chooses the method for lines of length n, of which there are few or many.
func newRowPlan[T Float](stop team.Stop, k *laneKernels, n int, few bool) rowPlan[T] {
	switch {
	case !smooth(n):
		return newChirp[T](stop, k, n, few)
	case n > longestRow || (few && n > shortRow):
		return newFolded[T](stop, k, n)
	}
	return newPasses[T](stop, k, n)
}

// A planKey names a plan. Its kernels also tell the type of its numbers.
type planKey struct {
	kernels *laneKernels
	layout  layout
	n       int
	few     bool
}

type layout int

const (
	complexRows layout = iota
	realRows
	complexColumns
)

const cachedPlans = 32

// plans holds each plan in a pool, so that the collector takes the tables that go unused.
var plans = sync.OnceValue(func() *lru.Cache[planKey, *sync.Pool] {
	cache, _ := lru.New[planKey, *sync.Pool](cachedPlans) // the size is valid
	return cache
})

// borrow returns a plan, and the pool to put it in after its use.
func borrow[P any](key planKey, build func() P) (P, *sync.Pool) {
	home, ok := plans().Get(key)
	if !ok {
		home = new(sync.Pool)
		plans().Add(key, home)
	}
	if p, ok := home.Get().(P); ok {
		return p, home
	}
	return build(), home
}
