package search

import (
	"hash/maphash"
	"math"
	"math/bits"
	"math/rand/v2"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/kernels/index"
	"github.com/runnel-ml/runnel/internal/op"
)

// classify numbers the distinct elements of x in the order of their first appearance, and returns the number of each
// element. As in any comparison, the two zeros are equal and NaN equals nothing.
func classify(c *op.Call, x dense.Tensor) []int64 {
	ids := op.Scratch[int64](c, x.Len())
	switch dtype := x.DType(); {
	case dtype == dense.String:
		numberStrings(c, ids, dense.Data[string](x))
	case dtype.IsBoxed():
		op.Fail(c.Node.NoKernel("T"))
	case dtype.IsComplex():
		numberByMap(c, ids, dense.Data[complex128](c.Convert(x, dense.Complex128)))
	case dtype.IsFloat():
		for i, v := range dense.Data[float64](c.Convert(x, dense.Float64)) {
			if ids[i] = int64(math.Float64bits(v + 0)); math.IsNaN(v) {
				ids[i] = ^int64(i) // the bits of a NaN that no other element has
			}
		}
		numberByHash(c, ids, ids)
	case len(ids) > 0:
		keys := index.Int64s(c, x)
		least, greatest := fold.All(fold.Min, keys), fold.All(fold.Max, keys)
		if span := uint64(greatest - least); span < 4*uint64(len(ids)) && len(ids) < math.MaxInt32 {
			numberByTable(c, ids, keys, least, op.Scratch[int32](c, int(span)+1))
		} else {
			numberByHash(c, ids, keys)
		}
	}
	return ids
}

// numberStrings numbers the hashes of x, and starts again with a map if two different strings share one.
func numberStrings(c *op.Call, ids []int64, x []string) {
	seed := maphash.MakeSeed()
	for i, s := range x {
		pace(c.Stop(), i)
		ids[i] = int64(maphash.String(seed, s))
	}
	numberByHash(c, ids, ids)
	firsts := op.Scratch[int64](c, len(x))[:0]
	for i, id := range ids {
		if pace(c.Stop(), i); id == int64(len(firsts)) {
			firsts = append(firsts, int64(i))
		} else if x[i] != x[firsts[id]] {
			numberByMap(c, ids, x)
			return
		}
	}
}

func numberByMap[T comparable](c *op.Call, ids []int64, x []T) {
	seen := make(map[T]int64, min(len(x), 1024))
	for i, v := range x {
		pace(c.Stop(), i)
		id, ok := seen[v]
		if !ok {
			id = int64(len(seen))
			seen[v] = id
		}
		ids[i] = id
	}
}

// piece is how many keys are numbered between two checks.
const piece = 1 << 12

// numberByTable has a place in its table for every key from least on, where it keeps the key's number plus one.
func numberByTable(c *op.Call, ids, keys []int64, least int64, table []int32) {
	clear(table)
	for done, distinct := 0, int32(0); done < len(keys); done += piece {
		c.Check()
		ids := ids[done:min(done+piece, len(ids))]
		for i, key := range keys[done:][:len(ids)] {
			id := table[key-least]
			isNew := int32(count(id == 0))
			distinct += isNew
			id |= distinct & -isNew
			table[key-least], ids[i] = id, int64(id-1)
		}
	}
}

// A hashTable holds the number of each key plus one, at the first free slot from its hash on.
type hashTable struct {
	slots []uint32
	keys  []int64 // by number plus one
	seed  uint64  // is random, so that no input is slow
}

// find returns the slot that has the key, or else the free one where it belongs.
func (t *hashTable) find(key int64) *uint32 {
	t.keys[0] = key // so a free slot matches too
	high, low := bits.Mul64(uint64(key)^t.seed, 0x9e3779b97f4a7c15)
	for at := (high ^ low) * (t.seed | 1) >> 28; ; at++ {
		if slot := &t.slots[at&uint64(len(t.slots)-1)]; t.keys[*slot] == key {
			return slot
		}
	}
}

// numberByHash may be given ids for keys.
func numberByHash(c *op.Call, ids, keys []int64) {
	if len(keys) >= math.MaxInt32 {
		numberByMap(c, ids, keys)
		return
	}
	t, distinct := hashTable{keys: op.Scratch[int64](c, len(keys)+1), seed: rand.Uint64()}, uint32(0)
	var buffer *scratch.Buffer
	defer func() { buffer.Release() }()
	for done := 0; done < len(keys); done += piece {
		c.Check()
		ids := ids[done:min(done+piece, len(ids))]
		if most := int(distinct) + len(ids); len(t.slots)/4 < most { // at most a quarter full
			buffer.Release()
			buffer = nil
			t.slots, buffer = scratch.Get[uint32](4 << bits.Len(uint(min(3*most, len(keys)))))
			clear(t.slots)
			for id := uint32(1); id <= distinct; id++ {
				*t.find(t.keys[id]) = id
			}
		}
		for i, key := range keys[done:][:len(ids)] {
			slot := t.find(key)
			id, isNew := *slot, uint32(count(*slot == 0))
			t.keys[distinct+1] = key
			distinct += isNew
			id |= distinct & -isNew
			*slot, ids[i] = id, int64(id-1)
		}
	}
}
