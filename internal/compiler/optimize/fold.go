package optimize

import (
	"hash/maphash"
	"reflect"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// maxGrowth is how many bytes folding may add: a large Fill is cheaper to run than to keep.
const maxGrowth = 256 << 10

func foldConstants(r *rewriter, n *node) []edge {
	if len(n.In) == 0 || len(n.OutTypes) == 0 || !pure(n) || n.Def.Kernel == nil ||
		slices.ContainsFunc(n.In, func(e edge) bool { return !isConstant(e) }) {
		return nil
	}
	inputs, budget := make([]dense.Tensor, len(n.In)), maxGrowth
	for i, e := range n.In {
		inputs[i] = e.Fact().Value
		budget += inputs[i].Len() * max(inputs[i].DType().Size(), n.OutTypes[0].Size())
	}
	for i, fact := range n.Facts {
		if n.OutTypes[i] == dense.Variant || (fact.Shape.Known() && dense.Count(fact.Shape.Dims) > budget/n.OutTypes[i].Size()) {
			return nil
		}
	}
	if slices.Contains(n.InTypes, dense.Resource) {
		return nil
	}
	outputs, err := r.evaluate(n, inputs)
	if err != nil {
		return nil // it fails again if it is ever run
	}
	edges := make([]edge, len(outputs))
	for i, t := range outputs {
		edges[i] = r.constant(t)
	}
	return edges
}

// foldShapes replaces a node whose outputs inference has worked out.
func foldShapes(r *rewriter, n *node) []edge {
	if len(n.In) == 0 || len(n.Facts) == 0 || !pure(n) ||
		slices.ContainsFunc(n.Facts, func(f op.Fact) bool { return !f.Value.Valid() }) {
		return nil
	}
	edges := make([]edge, len(n.Facts))
	for i, fact := range n.Facts {
		edges[i] = r.constant(fact.Value)
	}
	return edges
}

// foldLike turns ZerosLike and OnesLike of a known shape into a Fill, which frees their input.
func foldLike(r *rewriter, n *node) []edge {
	shape, dtype := n.In[0].Shape(), n.OutTypes[0]
	if !shape.Known() || (!dtype.IsFloat() && !dtype.IsInteger()) {
		return nil
	}
	value := 0.0
	if n.Op == "OnesLike" {
		value = 1
	}
	return one(r.op("Fill", r.ints(shape.Dims...), r.constant(dense.Scalar(value).As(dtype))))
}

func dropTrueAssert(_ *rewriter, n *node) []edge {
	if t, ok := n.In[0].Value(); ok && t.Rank() == 0 && dense.Data[bool](t)[0] {
		return []edge{}
	}
	return nil
}

func sameConstant(a, b edge) bool {
	return isConstant(a) && isConstant(b) && dense.Equal(a.Fact().Value, b.Fact().Value)
}

// expression is the cheap part of a node's identity, which picks the candidates for a full comparison.
type expression struct {
	op, device string
	inputs     uint64 // a hash
	value      string
}

var expressionSeed = maphash.MakeSeed()

// maxMergedConstant is the size in bytes of the largest constant that is compared with others.
const maxMergedConstant = 64

func mergeCommon(r *rewriter, n *node) []edge {
	if !pure(n) || len(n.OutTypes) == 0 {
		return nil
	}
	key := expression{op: n.Op, device: n.Device}
	if n.Op == "Const" {
		t := n.Tensor("value")
		if t.DType().IsBoxed() || len(t.Bytes()) > maxMergedConstant {
			return nil
		}
		key.value = string(t.Bytes())
	}
	for _, e := range n.In {
		key.inputs = 31*key.inputs + maphash.Comparable(expressionSeed, e)
	}
	for _, m := range r.seen[key] {
		if slices.Equal(m.In, n.In) && sameOp(m, n) {
			if len(m.OutTypes) == 1 && r.uses[m.Out(0)] == 0 {
				r.use(m.In...) // it had been given up for dead
			}
			return m.Outs()
		}
	}
	r.seen[key] = append(r.seen[key], n)
	return nil
}

func sameOp(a, b *node) bool {
	if a.Op == "Const" {
		return sameConstant(a.Out(0), b.Out(0))
	}
	return a.Node == b.Node || !slices.ContainsFunc(a.Sig.Attrs, func(def op.AttrDef) bool {
		return !reflect.DeepEqual(a.Attrs[def.Name], b.Attrs[def.Name])
	})
}
