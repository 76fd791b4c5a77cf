package fuse

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// Layer normalisation is scale*(x-mean)*inverse + offset, where inverse is 1/sqrt(variance+epsilon), multiplied out in
// whichever way a library likes. So an expression is expanded into a polynomial in those three, whose coefficients are
// constants for each channel, and it is a layer norm if the terms are x*inverse, minus as much mean*inverse, and 1.
// Like terms are never added, and constants never multiplied, since that would merge what the graph keeps apart.

type monomial uint8

const (
	hasX monomial = 1 << iota
	hasMean
	hasInverse
)

// polynomial holds the coefficients of each monomial: one for each channel, or nil for none.
type polynomial [8][]float32

// normMatch is the state of one attempt to expand an expression.
type normMatch struct {
	*rewriter
	x       edge
	epsilon float32
	inverse *node // the Rsqrt or Sqrt
}

const maxNormDepth = 7

func recogniseLayerNorm(r *rewriter, n *node) []edge {
	if !rewrite.IsFloat32(n) || rewrite.LastDim(n.Out(0)) <= 0 {
		return nil
	}
	m := &normMatch{rewriter: r}
	if !m.findInverse(n, maxNormDepth) || rewrite.LastDim(m.x) != rewrite.LastDim(n.Out(0)) {
		return nil
	}
	p, ok := m.expand(n.Out(0), maxNormDepth)
	scale, offset := p[hasX|hasInverse], p[0]
	if !ok || scale == nil || !slices.EqualFunc(scale, p[hasMean|hasInverse], func(a, b float32) bool { return a == -b }) {
		return nil
	}
	p[0], p[hasX|hasInverse], p[hasMean|hasInverse] = nil, nil, nil
	if slices.ContainsFunc(p[:], func(c []float32) bool { return c != nil }) {
		return nil
	}
	if offset == nil {
		offset = slices.Repeat([]float32{float32(math.Copysign(0, -1))}, len(scale))
	}
	return r.Emit("_LayerNorm", op.Attrs{"epsilon": m.epsilon}, m.x, r.Constant(dense.Of(scale)), r.Constant(dense.Of(offset)))
}

// findInverse looks behind n for the latest square root of a variance over the last axis plus a constant.
func (m *normMatch) findInverse(n *node, depth int) bool {
	if n.Is("Rsqrt", "Sqrt") {
		sum := m.Producer(n.In[0], "Add", "AddV2")
		for i := 0; sum != nil && i < 2; i++ {
			epsilon, constant := rewrite.NumberOf(sum.In[i])
			if x, ok := m.varianceOf(sum.In[1-i]); ok && constant && rewrite.SpreadsOver(sum.In[i].Shape(), x.Shape()) {
				m.x, m.epsilon, m.inverse = x, float32(epsilon), n
				return true
			}
		}
	}
	if depth == 0 || !n.Is(rewrite.Linear...) {
		return false
	}
	in := slices.Clone(n.In)
	slices.SortFunc(in, func(a, b edge) int { return m.Position(b.Node) - m.Position(a.Node) })
	return slices.ContainsFunc(in, func(e edge) bool { return m.findInverse(e.Node, depth-1) })
}

// meanOf returns what e is the mean of, over its last axis, which it keeps.
func (m *normMatch) meanOf(e edge) (edge, bool) {
	n := m.Producer(e, "Mean")
	if n == nil || !n.Bool("keep_dims") || n.In[0].Shape().Rank() < 1 {
		return e, false
	}
	axes, _ := rewrite.IntsOf(n.In[1])
	return n.In[0], len(axes) == 1 && (axes[0] == -1 || axes[0] == n.In[0].Shape().Rank()-1)
}

// varianceOf returns what e is the variance of.
func (m *normMatch) varianceOf(e edge) (edge, bool) {
	squares, ok := m.meanOf(e)
	if !ok {
		return e, false
	}
	difference := squares.Node
	if difference.Op == "Square" || (difference.Op == "Mul" && difference.In[0] == difference.In[1]) {
		if difference = difference.In[0].Node; difference.Op != "Sub" {
			return e, false
		}
	} else if difference.Op != "SquaredDifference" {
		return e, false
	}
	x, ok := m.meanOf(difference.In[1])
	return x, ok && x == difference.In[0]
}

func (m *normMatch) term(which monomial) (p polynomial) {
	p[which] = slices.Repeat([]float32{1}, rewrite.LastDim(m.x))
	return p
}

func (m *normMatch) expand(e edge, depth int) (p polynomial, ok bool) {
	n := e.Node
	switch of, isMean := m.meanOf(e); {
	case e == m.x:
		return m.term(hasX), true
	case isMean && of == m.x:
		return m.term(hasMean), true
	case n == m.inverse && n.Op == "Rsqrt":
		return m.term(hasInverse), true
	case rewrite.IsConstant(e):
		values := dense.Data[float32](e.Fact().Value)
		if !rewrite.SpreadsOver(e.Shape(), m.x.Shape()) || (len(values) != 1 && len(values) != rewrite.LastDim(e)) ||
			len(values) == 0 || !(magnitude(e) <= maxShift) {
			return p, false
		}
		p[0] = slices.Repeat(values, rewrite.LastDim(m.x)/len(values))
		return p, true
	case depth == 0 || m.Producer(e, rewrite.Linear...) == nil:
		return p, false
	}
	a, ok := m.expand(n.In[0], depth-1)
	switch {
	case !ok:
		return p, false
	case n.Op == "Neg":
		return p.plus(a, -1)
	case n.Op == "RealDiv" && n.In[1].Node == m.inverse && m.inverse.Op == "Sqrt":
		return a.times(m.term(hasInverse))
	case n.Op == "RealDiv":
		return p, false
	}
	b, ok := m.expand(n.In[1], depth-1)
	switch {
	case !ok:
		return p, false
	case n.Op == "Mul":
		return a.times(b)
	case n.Op == "Sub":
		return a.plus(b, -1)
	}
	return a.plus(b, 1)
}

// plus returns p + sign*q, unless they have like terms.
func (p polynomial) plus(q polynomial, sign float32) (sum polynomial, ok bool) {
	for which, coefficients := range q {
		if coefficients != nil && p[which] != nil {
			return sum, false
		} else if coefficients != nil {
			p[which] = xslices.Map(coefficients, func(c float32) float32 { return sign * c })
		}
	}
	return p, true
}

// times returns p*q, unless that has like terms, squares one of the variables, or multiplies two constants.
func (p polynomial) times(q polynomial) (result polynomial, ok bool) {
	weighs := func(c float32) bool { return c != 1 && c != -1 }
	for i, a := range p {
		for j, b := range q {
			if a == nil || b == nil {
				continue
			}
			if i&j != 0 || result[i|j] != nil || (slices.ContainsFunc(a, weighs) && slices.ContainsFunc(b, weighs)) {
				return result, false
			}
			result[i|j] = slices.Clone(a)
			for c := range b {
				result[i|j][c] *= b[c]
			}
		}
	}
	return result, true
}

// batchNormToLayerNorm recognises the layer norm of Keras 2: a training batch norm whose channels are the rows.
func batchNormToLayerNorm(r *rewriter, n *node) []edge {
	shape := n.In[0].Shape()
	if !rewrite.IsFloat32(n) || !n.Bool("is_training") || n.Str("data_format") != "NCHW" || !r.OnlyFirstOutput(n) ||
		!shape.Known() || shape.Rank() != 4 || shape.Dims[0] != 1 || slices.Contains(shape.Dims, 0) ||
		!rewrite.IsAll(n.In[1], 1, n.In[1]) || !rewrite.IsAll(n.In[2], 0, n.In[2]) {
		return nil
	}
	width := dense.Count(shape.Dims[2:])
	ones, zeros := dense.Of(slices.Repeat([]float32{1}, width)), dense.New(dense.Float32, width)
	y := r.Emit("_LayerNorm", n.Only("epsilon"), r.Reshape(n.In[0], -1, width), r.Constant(ones), r.Constant(zeros))
	return rewrite.FirstOutput(n, r.Reshape(y[0], shape.Dims...))
}
