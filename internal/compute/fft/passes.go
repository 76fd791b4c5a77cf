package fft

import (
	"math/cmplx"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// passes transforms a line in each lane, by decimation in frequency. All passes work in place but the last, which puts
// the frequencies in order. The inverse is the same transform with its frequencies negated.
type passes[T Float] struct {
	*laneKernels
	n      int
	steps  []pass[T]
	places []int // of the groups of the last pass, by their lowest frequency
}

type pass[T Float] struct {
	radix, part     int // a group has radix parts of so many elements
	roots, twiddles []T
}

func (s *pass[T]) run(kernels *[unrolled + 2]func(*passArgs), a passArgs) {
	a.roots, a.radix, a.half, a.span = first(s.roots, 1), s.radix, s.radix/2, (s.radix-1)*a.step
	kernels[min(s.radix, unrolled+1)](scratch.OnStack(&a))
}

func newPasses[T Float](stop team.Stop, k *laneKernels, n int) *passes[T] {
	factors, _ := factorize(n)
	p, frequencies := &passes[T]{laneKernels: k, n: n}, []int{0}
	for _, radix := range factors {
		groups := len(frequencies)
		part, half := n/groups/radix, max(radix/2, 1)
		p.steps = append(p.steps, pass[T]{
			radix, part, table[T](stop, half*half, func(i int) complex128 {
				return cmplx.Conj(root((1+i/half)*(1+i%half)%radix, radix))
			}),
			table[T](stop, (part-1)*(radix-1), func(i int) complex128 {
				return root((1+i/(radix-1))*(1+i%(radix-1)), radix*part)
			}),
		})
		if part > 1 {
			lowest := frequencies
			frequencies = make([]int, groups*radix)
			for i := range frequencies {
				frequencies[i] = lowest[i/radix] + i%radix*groups
			}
		}
	}
	p.places = make([]int, len(frequencies))
	for group, f := range frequencies {
		p.places[f] = group * n / len(frequencies) * p.elementBytes()
	}
	return p
}

func (p *passes[T]) elementBytes() int { return 2 * p.lanes * dense.SizeOf[T]() }

func (p *passes[T]) Group() int { return p.lanes }

// cachedBytes is the size of a group whose remaining passes are done before the next group's.
const cachedBytes = 32 << 10

// transform sets the panel y to the transform of x, which it overwrites.
func (p *passes[T]) transform(w *panels[T], d direction[T]) {
	p.innerPasses(w.x[:2*p.lanes*p.n], p.steps[:len(p.steps)-1])
	y, yStep := first(w.y, 2*p.lanes*(p.n+1)), p.elementBytes()
	if d.inverse {
		y, yStep = first(w.element(w.y, p.n), 1), -yStep
	}
	p.steps[len(p.steps)-1].run(&p.last, passArgs{
		x: first(w.x, 1), groups: len(p.places), places: first(p.places, 1), scale: unsafe.Pointer(&d.scale),
		y: y, yStep: yStep, step: len(p.places) * yStep,
	})
	if d.inverse {
		copy(w.y, w.element(w.y, p.n))
	}
}

// innerPasses takes a panel that is one group of the first of the steps.
func (p *passes[T]) innerPasses(x []T, steps []pass[T]) {
	for i := range steps {
		s := &steps[i]
		part := 2 * p.lanes * s.part
		s.run(&p.inner, passArgs{
			x: first(x, 1), groups: len(x) / (s.radix * part), step: part * dense.SizeOf[T](), twiddles: first(s.twiddles, 1),
		})
		if len(x)*dense.SizeOf[T]() > cachedBytes {
			for ; len(x) > 0; x = x[part:] {
				p.innerPasses(x[:part], steps[i+1:])
			}
			return
		}
	}
}

// eachPanel calls body in parallel with panels, and a number below count.
func (p *passes[T]) eachPanel(stop team.Stop, count int, body func(w panels[T], i int)) {
	stop.For(count, team.Grain(4*p.n*p.lanes), func(lo, hi int) {
		w := newPanels[T](p.laneKernels, p.n)
		defer w.buffer.Release()
		for i := lo; i < hi; i++ {
			body(w, i)
		}
	})
}

// eachRows calls body in parallel with panels, and with as many lines as fit in them.
func (p *passes[T]) eachRows(stop team.Stop, count int, body func(w panels[T], at, count int)) {
	p.eachPanel(stop, ints.CeilDiv(count, p.lanes), func(w panels[T], i int) {
		body(w, i*p.lanes, min(p.lanes, count-i*p.lanes))
	})
}

func (p *passes[T]) Rows(stop team.Stop, dst, x lines[T], count int, d direction[T]) {
	p.eachRows(stop, count, func(w panels[T], at, count int) {
		w.loadRows(x.from(at), count, 2*p.n, 1)
		p.transform(&w, d)
		w.storeRows(dst.from(at), count, 2*p.n, 1)
	})
}

// columns transforms in place the columns of count matrices of n by width complex numbers.
func (p *passes[T]) columns(stop team.Stop, data []T, count, width int, d direction[T]) {
	across := ints.CeilDiv(width, p.lanes)
	p.eachPanel(stop, count*across, func(w panels[T], i int) {
		at := i % across * p.lanes
		strip, count := lines[T]{data[2*(i/across*p.n*width+at):], 2 * width}, min(p.lanes, width-at)
		w.loadColumns(w.split, strip, count, p.n)
		p.transform(&w, d)
		w.storeColumns(strip, count, p.n)
	})
}
