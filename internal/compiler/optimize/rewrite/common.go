package rewrite

import (
	"hash/maphash"
	"reflect"
	"slices"

	"github.com/runnel-ml/runnel/internal/op"
)

var expressionSeed = maphash.MakeSeed()

// maxMergedConstant is the size in bytes of the largest constant that is compared with others.
const maxMergedConstant = 64

// MergeCommon is the rule that replaces n by an equal node that the sweep has passed.
func (r *Rewriter) MergeCommon(n *node) []edge {
	if !n.Pure() || len(n.OutTypes) == 0 {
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
