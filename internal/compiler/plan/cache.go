package plan

import (
	"hash/maphash"
	"math"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// A function keeps the programs that ran last: minPrograms of them, and more while they fit in maxProgramBytes.
const (
	minPrograms     = 8
	maxProgramBytes = 32 << 20
	bytesPerNode    = 1 << 10 // with its step and its kernel
)

// specialisation is the program for arguments of certain shapes.
type specialisation struct {
	types   []dense.DType
	facts   []op.Fact
	program *program
	bytes   int
}

func (s *specialisation) matches(args []dense.Tensor) bool {
	if len(args) != len(s.facts) {
		return false
	}
	for i := range args {
		shape, dtype, fact := args[i].Shape(), args[i].DType(), &s.facts[i]
		if dtype != s.types[i] || (dtype == dense.Resource && !heldShape(args[i]).Equal(fact.Held)) {
			return false
		}
		if !fact.Shape.Compatible(op.Shape{Ranked: true, Dims: shape}) {
			return false
		}
	}
	return true
}

func heldShape(t dense.Tensor) op.Shape {
	if v, ok := op.ObjectIn(t).(*op.Variable); ok {
		return v.Shape
	}
	return op.Shape{}
}

// programCache holds specialisations by a hash of their shapes.
type programCache struct {
	open   []bool // the arguments whose shapes do not choose the program
	latest atomic.Pointer[specialisation]

	mu     sync.Mutex
	recent *simplelru.LRU[uint64, *specialisation]
	bytes  int
}

func newProgramCache(open []bool) *programCache {
	recent, _ := simplelru.NewLRU[uint64, *specialisation](math.MaxInt, nil) // fails only for a size below one
	return &programCache{open: open, recent: recent}
}

var shapeSeed = maphash.MakeSeed()

func (c *programCache) key(args []dense.Tensor) (hash uint64) {
	for i, arg := range args[:min(len(args), len(c.open))] {
		shape := arg.Shape()
		if c.open[i] {
			shape = nil
		}
		for _, dims := range [...][]int{shape, heldShape(arg).Dims} {
			hash = maphash.Comparable(shapeSeed, [2]uint64{hash, uint64(len(dims))})
			for _, d := range dims {
				hash = maphash.Comparable(shapeSeed, [2]uint64{hash, uint64(d)})
			}
		}
	}
	return hash
}

// find returns the program for args, or nil.
func (c *programCache) find(args []dense.Tensor) *program {
	if s := c.latest.Load(); s != nil && s.matches(args) {
		return s.program
	}
	key := c.key(args)
	c.mu.Lock()
	defer c.mu.Unlock()
	s, ok := c.recent.Get(key)
	if !ok || !s.matches(args) {
		return nil
	}
	c.latest.Store(s)
	return s.program
}

func (c *programCache) add(args []dense.Tensor, s *specialisation) {
	key := c.key(args)
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, ok := c.recent.Peek(key); ok {
		c.bytes -= old.bytes
	}
	c.recent.Add(key, s)
	for c.bytes += s.bytes; c.bytes > maxProgramBytes && c.recent.Len() > minPrograms; {
		_, old, _ := c.recent.RemoveOldest()
		c.bytes -= old.bytes
	}
	c.latest.Store(s)
}

// ownBytes estimates the memory of a specialised graph's program, without the constants that it shares with general.
func ownBytes(g, general *graph.Graph) (bytes int) {
	counted := map[unsafe.Pointer]bool{}
	general.Walk(func(g *graph.Graph) {
		for _, n := range g.Nodes {
			counted[n.Tensor("value").Memory()] = true
		}
	})
	g.Walk(func(g *graph.Graph) {
		for _, n := range g.Nodes {
			bytes += bytesPerNode
			if t := n.Tensor("value"); t.Valid() && !counted[t.Memory()] {
				counted[t.Memory()] = true
				bytes += 2 * t.Len() * t.DType().Size() // weights gain a packed form
			}
		}
	})
	return bytes
}
