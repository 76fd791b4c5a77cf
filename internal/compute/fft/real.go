package fft

import (
	"math/cmplx"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// realPlan transforms real lines. One of even length is taken for half as many complex numbers, whose transform a twist
// turns into its own.
type realPlan[T Float] struct {
	n       int
	complex rowPlan[T]
	twists  [2][]T // by direction
}

func newRealPlan[T Float](stop team.Stop, k *laneKernels, n int, few bool) *realPlan[T] {
	if n%2 == 1 {
		return &realPlan[T]{n: n, complex: newRowPlan[T](stop, k, n, few)}
	}
	factor := func(i int) complex128 { return timesMinusI(root(i, n)) }
	return &realPlan[T]{n, newRowPlan[T](stop, k, n/2, few), [2][]T{
		table[T](stop, n/4+1, factor), table[T](stop, n/4+1, func(i int) complex128 { return cmplx.Conj(factor(i)) }),
	}}
}

// twist turns a panel of the half transform into the spectrum, or the reverse, and doubles it. The first and the last
// coefficient of a spectrum are real.
func (p *realPlan[T]) twist(k *laneKernels, panel []T, d direction[T]) {
	low, high, factors := panel[:2*k.lanes], panel[p.n*k.lanes:][:2*k.lanes], p.twists[d.index()]
	if d.inverse {
		clear(low[k.lanes:])
		clear(high[k.lanes:])
	} else {
		copy(high, low)
	}
	k.twist(scratch.OnStack(&twistArgs{first(low, 1), first(high, 1), first(factors, 1), len(factors) / 2}))
	if !d.inverse {
		clear(low[k.lanes:])
		clear(high[k.lanes:])
	}
}

func (p *realPlan[T]) forward(stop team.Stop, dst, x lines[T], count int) {
	halved := direction[T]{false, 0.5}
	switch inner, inLanes := p.complex.(*passes[T]); {
	case p.n%2 == 1 && inLanes:
		inner.eachRows(stop, count, func(w panels[T], at, count int) {
			clear(w.x)
			w.loadRows(x.from(at), count, p.n, 2)
			inner.transform(&w, direction[T]{false, 1})
			w.storeRows(dst.from(at), count, p.n+1, 1)
		})
	case p.n%2 == 1:
		eachGroup(stop, count, p.complex.Group(), 2*p.n, func(whole lines[T], at, count int) {
			for i := range count {
				line := whole.row(i)
				for j, v := range x.row(at + i)[:p.n] {
					line[2*j], line[2*j+1] = v, 0
				}
			}
			p.complex.Rows(stop, whole, whole, count, direction[T]{false, 1})
			for i := range count {
				copy(dst.row(at + i)[:p.n+1], whole.row(i))
			}
		})
	case inLanes:
		inner.eachRows(stop, count, func(w panels[T], at, count int) {
			w.loadRows(x.from(at), count, p.n, 1)
			inner.transform(&w, halved)
			p.twist(w.laneKernels, w.y, halved)
			w.storeRows(dst.from(at), count, p.n+2, 1)
		})
	default:
		p.complex.Rows(stop, dst, x, count, halved)
		stop.For(count, team.Grain(4*p.n), func(lo, hi int) {
			for i := lo; i < hi; i++ {
				p.twist(kernelsOf[T](portable), dst.row(i), halved)
			}
		})
	}
}

// oneSided completes a panel of an odd length so that each coefficient stands in for its conjugate, which leaves the real
// part of the result at half its size.
func (p *realPlan[T]) oneSided(panel []T, lanes int) {
	for i := range lanes {
		panel[i], panel[lanes+i] = panel[i]/2, 0
	}
	clear(panel[(p.n+1)*lanes:])
}

func (p *realPlan[T]) inverse(stop team.Stop, dst, x lines[T], count int, d direction[T]) {
	switch inner, inLanes := p.complex.(*passes[T]); {
	case p.n%2 == 1 && inLanes:
		inner.eachRows(stop, count, func(w panels[T], at, count int) {
			w.loadRows(x.from(at), count, p.n+1, 1)
			p.oneSided(w.x[:2*p.n*w.lanes], w.lanes)
			inner.transform(&w, direction[T]{true, 2 * d.scale})
			w.storeRows(dst.from(at), count, p.n, 2)
		})
	case p.n%2 == 1:
		eachGroup(stop, count, p.complex.Group(), 2*p.n, func(whole lines[T], at, count int) {
			for i := range count {
				line := whole.row(i)[:2*p.n]
				copy(line, x.row(at + i)[:p.n+1])
				p.oneSided(line, 1)
			}
			p.complex.Rows(stop, whole, whole, count, direction[T]{true, 2 * d.scale})
			for i := range count {
				line, out := whole.row(i), dst.row(at + i)[:p.n]
				for j := range out {
					out[j] = line[2*j]
				}
			}
		})
	case inLanes:
		inner.eachRows(stop, count, func(w panels[T], at, count int) {
			w.loadRows(x.from(at), count, p.n+2, 1)
			p.twist(w.laneKernels, w.x, d)
			inner.transform(&w, d)
			w.storeRows(dst.from(at), count, p.n, 1)
		})
	default:
		eachGroup(stop, count, p.complex.Group(), p.n+2, func(twisted lines[T], at, count int) {
			for i := range count {
				copy(twisted.row(i), x.row(at + i)[:p.n+2])
				p.twist(kernelsOf[T](portable), twisted.row(i), d)
			}
			p.complex.Rows(stop, dst.from(at), twisted, count, d)
		})
	}
}
