package main

import (
	_ "embed"
	"log"
	"strconv"
	"strings"
)

// polynomials is written by fit.py.
//
//go:embed polynomials.txt
var polynomials string

// fitted returns the shortest of the named polynomials that is precise enough.
func (x value) fitted(name string) value {
	for line := range strings.Lines(polynomials) {
		fields := strings.Fields(line)
		if fields[0] != name {
			continue
		}
		numbers := make([]float64, len(fields)-1)
		for i := range numbers {
			var err error
			if numbers[i], err = strconv.ParseFloat(fields[i+1], 64); err != nil {
				log.Fatal(err)
			}
		}
		if precision, centre := int(numbers[0]), numbers[1]; precision >= x.f.precision {
			if centre != 0 {
				x = x.sub(centre)
			}
			return x.polynomial(numbers[2:])
		}
	}
	log.Fatalf("no polynomial %s has %d bits", name, x.f.precision)
	return nil
}

// polynomial returns c[0] + c[1]*x + c[2]*x*x + ... The high terms of a long one are summed as two chains.
func (x value) polynomial(c []float64) value {
	const long, last = 12, 3
	horner := func(p operand, x value, from, to, stride int) value {
		for i := from; i >= to; i -= stride {
			p = x.mulAdd(p, c[i])
		}
		return x.f.value(p)
	}
	n := len(c) - 1
	if n < long {
		return horner(c[n], x, n-1, 0, 1)
	}
	z := x.square()
	even, odd := horner(c[n], z, n-2, last, 2), horner(c[n-1], z, n-3, last, 2)
	if (n-last)%2 == 1 {
		even, odd = odd, even
	}
	return horner(x.mulAdd(odd, even), x, last-1, 0, 1)
}

// odd returns x + x*z*P(z), where z is the square of x.
func (x value) odd(name string) value {
	z := x.square()
	return z.fitted(name).mulAdd(z.mul(x), x)
}
