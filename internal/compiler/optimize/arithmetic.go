package optimize

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// views are the ops that change only the shape of their first input.
var views = []string{"Reshape", "Squeeze", "ExpandDims"}

func dropIdentity(_ *rewriter, n *node) []edge { return append([]edge{}, n.In...) }

// dropSameShape removes an op that can only move data by changing its shape, where the shape stays.
func dropSameShape(_ *rewriter, n *node) []edge {
	in, out := n.In[0].Shape(), n.Out(0).Shape()
	if !in.Ranked || !in.Equal(out) {
		return nil
	}
	sure := in.Known() || n.Op == "EnsureShape" ||
		(n.Op == "Reshape" && openSizes(in) == 1 && isConstant(n.In[1]) && !slices.Contains(in.Dims, 0))
	if !sure || slices.ContainsFunc(n.In[1:], func(e edge) bool { return !isConstant(e) }) {
		return nil
	}
	return n.In[:1:1]
}

func dropCast(_ *rewriter, n *node) []edge {
	if n.InTypes[0] != n.OutTypes[0] {
		return nil
	}
	return one(n.In[0])
}

// openSizes counts the axes of a shape whose sizes are not known.
func openSizes(s op.Shape) int {
	return len(slices.DeleteFunc(slices.Clone(s.Dims), func(d int) bool { return d != op.Unknown }))
}

// fits reports whether a view with a ranked result is sure to fit its input.
func fits(view *node) bool {
	in := view.In[0].Shape()
	if !in.Ranked || slices.ContainsFunc(view.In[1:], func(e edge) bool { return !isConstant(e) }) {
		return false
	}
	return in.Known() || (view.Op != "Reshape" && openSizes(in) == openSizes(view.Out(0).Shape()))
}

// mergeViews replaces a chain of views by one, which refuses the same inputs.
func mergeViews(r *rewriter, n *node) []edge {
	inner := r.producer(n.In[0], views...)
	switch {
	case inner == nil || !inner.Out(0).Shape().Ranked:
		return nil
	case n.Op == "Reshape" && fits(inner):
		return r.again(n, inner.In[0], n.In[1])
	case n.Out(0).Shape().Known() && inner.Out(0).Shape().Known() && (inner.Op == "Reshape" || fits(inner)):
		return one(r.reshape(inner.In[0], n.Out(0).Shape().Dims...))
	}
	return nil
}

// permutation returns the constant permutation of a valid Transpose.
func permutation(n *node) ([]int, bool) {
	perm, ok := intsOf(n.In[1])
	if !ok || !n.Out(0).Shape().Ranked || slices.ContainsFunc(perm, func(axis int) bool { return axis < 0 }) {
		return nil, false
	}
	return perm, true
}

func simplifyTranspose(r *rewriter, n *node) []edge {
	perm, ok := permutation(n)
	if !ok {
		return nil
	}
	x := n.In[0]
	if slices.IsSorted(perm) && x.Shape().Rank() == len(perm) {
		return one(x)
	}
	if inner := r.producer(x, "Transpose"); inner != nil {
		if first, ok := permutation(inner); ok {
			both := make([]int, len(perm))
			for i, axis := range perm {
				both[i] = first[axis]
			}
			return one(r.op("Transpose", inner.In[0], r.ints(both...)))
		}
	}
	// Moving only axes of size one moves no data.
	if x.Shape().Known() && slices.IsSorted(slices.DeleteFunc(perm, func(axis int) bool { return x.Shape().Dims[axis] == 1 })) {
		return one(r.reshape(x, n.Out(0).Shape().Dims...))
	}
	return nil
}

// absorbTranspose lets MatMul read a transposed operand where it lies.
func absorbTranspose(r *rewriter, n *node) []edge {
	for i, flag := range []string{"transpose_a", "transpose_b"} {
		if inner := r.producer(n.In[i], "Transpose"); inner != nil {
			if perm, _ := permutation(inner); slices.Equal(perm, []int{1, 0}) {
				in, attrs := slices.Clone(n.In), n.Only("transpose_a", "transpose_b")
				in[i], attrs[flag] = inner.In[0], !n.Bool(flag)
				return r.emit("MatMul", attrs, in...)
			}
		}
	}
	return nil
}

// spreadsOver reports whether broadcasting small with x is sure to give the shape of x.
func spreadsOver(small op.Shape, x op.Shape) bool {
	if !small.Known() || small.Rank() > max(0, x.Rank()) {
		return false
	}
	for i, d := range small.Dims {
		if d != 1 && d != x.Dims[x.Rank()-small.Rank()+i] {
			return false
		}
	}
	return true
}

// isAll reports whether e is a real constant that holds only the value v, and spreads over x. The sign of a float's zero
// counts.
func isAll(e edge, v float64, x edge) bool {
	t, ok := e.Value()
	if !ok || (!t.DType().IsFloat() && !t.DType().IsInteger()) || !spreadsOver(e.Shape(), x.Shape()) {
		return false
	}
	for i := range t.Len() {
		if f := t.Float(i); f != v || (t.DType().IsFloat() && math.Signbit(f) != math.Signbit(v)) {
			return false
		}
	}
	return true
}

var negativeZero = math.Copysign(0, -1)

func dropNeutral(_ *rewriter, n *node) []edge {
	neutral := 1.0
	if n.Is("Add", "AddV2") {
		neutral = negativeZero // adding +0 turns -0 into +0
	} else if n.Op == "Sub" {
		neutral = 0
	}
	a, b := n.In[0], n.In[1]
	switch {
	case isAll(b, neutral, a):
		return one(a)
	case n.Is("Add", "AddV2", "Mul") && isAll(a, neutral, b):
		return one(b)
	}
	return nil
}

// cheapenByConstant turns a division by a power of two into a product, and small powers into products.
func cheapenByConstant(r *rewriter, n *node) []edge {
	x := n.In[0]
	v, ok := numberOf(n.In[1])
	if !ok || x.DType() != dense.Float32 || !spreadsOver(n.In[1].Shape(), x.Shape()) {
		return nil
	}
	fraction, exponent := math.Frexp(v)
	switch {
	case n.Op == "Pow" && v == 2:
		return one(r.op("Square", x))
	case n.Op == "Pow" && v == 3:
		return one(r.op("Mul", r.op("Square", x), x))
	case n.Op == "RealDiv" && math.Abs(fraction) == 0.5 && exponent > -100 && exponent < 100:
		// Only a power of two has an exact reciprocal; with others, Floor(x/c) could change.
		return one(r.op("Mul", x, r.constant(dense.Scalar(float32(1/v)))))
	}
	return nil
}

// absorbNegation turns a + -b into a - b, and a - -b into a + b.
func absorbNegation(r *rewriter, n *node) []edge {
	if !n.OutTypes[0].IsFloat() {
		return nil
	}
	if neg := r.sole(n.In[1], "Neg"); neg != nil && n.Op == "Sub" {
		return one(r.op("AddV2", n.In[0], neg.In[0]))
	} else if neg != nil {
		return one(r.op("Sub", n.In[0], neg.In[0]))
	}
	if neg := r.sole(n.In[0], "Neg"); neg != nil && n.Op != "Sub" {
		return one(r.op("Sub", n.In[1], neg.In[0]))
	}
	return nil
}

// dropReduction turns a reduction over axes of size one into a view.
func dropReduction(r *rewriter, n *node) []edge {
	in, out := n.In[0].Shape(), n.Out(0).Shape()
	if axes, ok := intsOf(n.In[1]); ok && len(axes) == 0 {
		return one(n.In[0])
	}
	if !isConstant(n.In[1]) || !in.Known() || !out.Known() || dense.Count(in.Dims) != dense.Count(out.Dims) ||
		slices.Contains(in.Dims, 0) {
		return nil
	}
	return one(r.reshape(n.In[0], out.Dims...))
}

func dropSingleSum(_ *rewriter, n *node) []edge {
	if len(n.In) != 1 {
		return nil
	}
	return one(n.In[0])
}
