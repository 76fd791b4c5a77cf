package eager

import (
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/op"
)

// Variants gives the Ops of one name whose attributes follow from a key. It keeps the last few, so that a key that
// recurs builds no attributes and looks up no binding. It is safe for concurrent use.
type Variants[K comparable] struct {
	Name  string
	Attrs func(K) op.Attrs

	kept   [8]atomic.Pointer[variant[K]]
	misses atomic.Uint32
}

type variant[K comparable] struct {
	key K
	op  Op
}

// ByAttr returns the variants of an op whose key is the value of one attribute.
func ByAttr[K comparable](name, attr string) *Variants[K] {
	return &Variants[K]{Name: name, Attrs: func(value K) op.Attrs { return op.Attrs{attr: value} }}
}

// Of returns the Op for a key.
func (vs *Variants[K]) Of(key K) *Op {
	for i := range vs.kept {
		if v := vs.kept[i].Load(); v != nil && v.key == key {
			return &v.op
		}
	}
	v := &variant[K]{key, Op{Name: vs.Name, Attrs: vs.Attrs(key)}}
	vs.kept[(vs.misses.Add(1)-1)%uint32(len(vs.kept))].Store(v)
	return &v.op
}

// bareOps holds the Op without attributes of each op that has been asked for by name.
var bareOps sync.Map

// OpNamed returns an Op, which is one that has run before if there are no attributes.
func OpNamed(name string, attrs op.Attrs) *Op {
	if len(attrs) > 0 {
		return &Op{Name: name, Attrs: attrs}
	}
	if o, ok := bareOps.Load(name); ok {
		return o.(*Op)
	}
	o := &Op{Name: name}
	if op.Lookup(name) != nil { // functions' names have no bound
		bareOps.Store(name, o)
	}
	return o
}
