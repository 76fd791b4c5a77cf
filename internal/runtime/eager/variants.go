package eager

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// Variants gives the Ops of one name whose attributes follow from a key. It keeps the last few, so that a key that
// recurs builds no attributes and looks up no binding. It is safe for concurrent use.
type Variants[K comparable] struct {
	Name  string
	Attrs func(K) op.Attrs

	ring[K]
}

// ring holds the last few variants that were added.
type ring[K any] struct {
	kept  [8]atomic.Pointer[variant[K]]
	added atomic.Uint32
}

// add makes an Op in place of the oldest.
func (r *ring[K]) add(key K, name string, attrs op.Attrs) *Op {
	v := &variant[K]{key, Op{Name: name, Attrs: attrs}}
	r.kept[(r.added.Add(1)-1)%uint32(len(r.kept))].Store(v)
	return &v.op
}

type variant[K any] struct {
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
	return vs.add(key, vs.Name, vs.Attrs(key))
}

// named holds the recent Ops of each op that has been asked for by name.
var named sync.Map

// recentOps are the Op without attributes, and the last few with simple ones.
type recentOps struct {
	bare Op
	ring[[]attr]
}

type attr struct {
	name  string
	value any
}

// OpNamed returns an Op, which is likely to be one that has run before if its attributes are simple.
func OpNamed(name string, attrs op.Attrs) *Op {
	found, ok := named.Load(name)
	if !ok {
		if op.Lookup(name) == nil { // functions' names have no bound
			return &Op{Name: name, Attrs: attrs}
		}
		found, _ = named.LoadOrStore(name, &recentOps{bare: Op{Name: name}})
	}
	recent := found.(*recentOps)
	if len(attrs) == 0 {
		return &recent.bare
	}
	for i := range recent.kept {
		if v := recent.kept[i].Load(); v != nil && len(v.key) == len(attrs) &&
			!slices.ContainsFunc(v.key, func(a attr) bool { return a.value != attrs[a.name] }) {
			return &v.op
		}
	}
	key := make([]attr, 0, 8)
	for attrName, value := range attrs {
		switch value.(type) {
		case bool, int, dense.DType:
			key = append(key, attr{attrName, value})
		default:
			return &Op{Name: name, Attrs: attrs}
		}
	}
	return recent.add(slices.Clone(key), name, maps.Clone(attrs))
}
