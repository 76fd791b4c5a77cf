package fuse

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// Swish, hard swish and GELU are all x*gate(p(x)), for a gate that rises from 0 to 1 and a polynomial p. Libraries spell
// them in many ways, with Erf, Erfc or Tanh and with the constants in any order. So an expression is brought to that
// form, and its gate and coefficients are compared with the known ones. The algebra holds in float32 too, because it
// takes only moderate constants and never adds like terms, which is where a value could be rounded away.

type gateKind uint8

const (
	logistic gateKind = iota + 1 // 1/(1+exp(-p))
	normal                       // (1+erf(p))/2
	ramp                         // p clamped to [0, 1]
)

// cubic holds the coefficients of a polynomial in x, by degree.
type cubic [4]float64

// gate is height*kind(argument).
type gate struct {
	kind     gateKind
	argument cubic
	height   float64
}

const geluSlope = 2 * math.Sqrt2 / math.SqrtPi

var gatedActivations = []struct {
	kind     gateKind
	argument cubic
	is       vec.Kind
}{
	{logistic, cubic{1: 1}, vec.KindSwish},
	{logistic, cubic{1: geluSlope, 3: geluSlope * 0.044715}, vec.KindGeluTanh},
	{normal, cubic{1: 1 / math.Sqrt2}, vec.KindGelu},
	{ramp, cubic{0.5, 1. / 6}, vec.KindHardSwish},
}

// maxActivationDepth bounds the search, which may visit a shared node once for each path to it.
const maxActivationDepth = 6

// A tolerance is a relative error.
type tolerance float64

// float32Rounding is the rounding of two float32 constants.
const float32Rounding tolerance = 0x1p-23

func (t tolerance) equal(a, b float64) bool { return math.Abs(a-b) <= float64(t)*math.Abs(b) }

func moderate(v float64) bool { return math.Abs(v) >= 1./64 && math.Abs(v) <= 64 }

// product is a constant times some edges.
type product struct {
	constant float64
	factors  []edge
}

// productOf takes apart the products that only e reads, and appends every partial product to steps.
func productOf(r *rewriter, e edge, depth int, steps *[]product) (p product, ok bool) {
	if v, isScalar := rewrite.ScalarOf(e); isScalar {
		return product{constant: v}, moderate(v)
	}
	if n := r.Sole(e, "Mul", "RealDiv"); n != nil && depth > 0 {
		return multiplied(r, n, depth, steps)
	}
	return product{1, []edge{e}}, true
}

// multiplied is productOf for a Mul or a RealDiv with any number of users.
func multiplied(r *rewriter, n *node, depth int, steps *[]product) (p product, ok bool) {
	a, ok := productOf(r, n.In[0], depth-1, steps)
	b, alsoOK := productOf(r, n.In[1], depth-1, steps)
	if n.Op == "RealDiv" {
		b.constant, ok = 1/b.constant, ok && len(b.factors) == 0
	}
	p = product{a.constant * b.constant, slices.Concat(a.factors, b.factors)}
	*steps = append(*steps, p)
	return p, ok && alsoOK && moderate(p.constant)
}

func recogniseActivation(r *rewriter, n *node) []edge { return activationWithin(r, n, float32Rounding) }

func activationWithin(r *rewriter, n *node, t tolerance) []edge {
	if !rewrite.IsFloat32(n) {
		return nil
	}
	var steps []product
	p, ok := multiplied(r, n, maxActivationDepth, &steps)
	if !ok || len(p.factors) != 2 {
		return nil
	}
	for i, x := range p.factors {
		g, ok := gateOf(r, p.factors[1-i], x)
		if !ok || !t.equal(p.constant*g.height, 1) {
			continue
		}
		// Where the gate is open, a partial product is x times its gain, and overflows before x does if that is above 1.
		gain := 0.0
		for _, step := range steps {
			if len(step.factors) == 2 {
				gain = max(gain, math.Abs(step.constant*g.height))
			} else if slices.Contains(step.factors, x) {
				gain = max(gain, math.Abs(step.constant))
			}
		}
		switch kind := g.activation(t); {
		case kind != vec.KindNone && t.equal(gain, 1):
			return emitActivation(r, vec.Activation{Kind: kind}, x)
		case kind == vec.KindHardSwish && gain == 6:
			return emitActivation(r, vec.Activation{Kind: vec.KindHardSwishQuotient}, x)
		}
	}
	return nil
}

// activation returns what x times the gate, at a height of 1, is known as.
func (g gate) activation(t tolerance) vec.Kind {
	for _, known := range gatedActivations {
		if g.kind == known.kind && slices.EqualFunc(g.argument[:], known.argument[:], t.equal) {
			return known.is
		}
	}
	return vec.KindNone
}

// gateOf reads e as a gate of x.
func gateOf(r *rewriter, e, x edge) (g gate, ok bool) {
	of := func(kind gateKind, height float64, argument edge, factor float64) (gate, bool) {
		p, ok := cubicOf(r, argument, x, maxActivationDepth)
		return gate{kind, p.scaled(factor), height}, ok
	}
	if n := r.Sole(e, "Sigmoid"); n != nil {
		return of(logistic, 1, n.In[0], 1)
	}
	if n := r.Sole(e, "Erfc"); n != nil {
		return of(normal, 2, n.In[0], -1)
	}
	if inner, low, high := clamped(r, e); inner != e && low == 0 && moderate(high) {
		return of(ramp, high, inner, 1/high)
	}
	sum := r.Sole(e, "Add", "AddV2")
	for i := 0; sum != nil && i < 2; i++ { // c + c*f(p), for an f that rises from -1 to 1
		c, isScalar := rewrite.ScalarOf(sum.In[i])
		p, ok := productOf(r, sum.In[1-i], 1, new([]product))
		if !isScalar || !ok || p.constant != c || len(p.factors) != 1 {
			continue
		}
		if n := r.Sole(p.factors[0], "Erf"); n != nil {
			return of(normal, 2*c, n.In[0], 1)
		}
		if n := r.Sole(p.factors[0], "Tanh"); n != nil {
			return of(logistic, 2*c, n.In[0], 2)
		}
	}
	return g, false
}

// cubicOf reads e as a polynomial in x.
func cubicOf(r *rewriter, e, x edge, depth int) (p cubic, ok bool) {
	if v, isScalar := rewrite.ScalarOf(e); isScalar {
		return cubic{v}, moderate(v)
	}
	if e == x {
		return cubic{1: 1}, true
	}
	n := r.Producer(e, "Add", "AddV2", "Sub", "Mul", "RealDiv", "Neg", "Square")
	if n == nil || depth == 0 {
		return p, false
	}
	a, ok := cubicOf(r, n.In[0], x, depth-1)
	b := a
	if ok && len(n.In) == 2 {
		b, ok = cubicOf(r, n.In[1], x, depth-1)
	}
	switch {
	case !ok:
		return p, false
	case n.Op == "Neg":
		return a.scaled(-1), true
	case n.Is("Mul", "Square"):
		p, ok = a.times(b)
	case n.Op == "RealDiv":
		p, ok = a.scaled(1/b[0]), b == cubic{b[0]}
	case n.Op == "Sub":
		p, ok = a.plus(b.scaled(-1))
	default:
		p, ok = a.plus(b)
	}
	return p, ok && !slices.ContainsFunc(p[:], func(c float64) bool { return c != 0 && !moderate(c) })
}

func (p cubic) scaled(factor float64) cubic {
	for i := range p {
		p[i] *= factor
	}
	return p
}

// plus returns p+q, unless they have like terms.
func (p cubic) plus(q cubic) (sum cubic, ok bool) {
	for i := range sum {
		if p[i] != 0 && q[i] != 0 {
			return sum, false
		}
		sum[i] = p[i] + q[i]
	}
	return sum, true
}

// times returns p*q, unless that has like terms or too high a degree.
func (p cubic) times(q cubic) (result cubic, ok bool) {
	for i, a := range p {
		for j, b := range q {
			if a == 0 || b == 0 {
				continue
			}
			if i+j >= len(result) || result[i+j] != 0 {
				return result, false
			}
			result[i+j] = a * b
		}
	}
	return result, true
}
