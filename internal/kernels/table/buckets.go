package table

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/hashes"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

// buckets describes the open-addressed table that TensorFlow would keep for a MutableDenseHashTable. Checkpoints hold
// that table's arrays as they are, so an export must put each key where TensorFlow will look for it.
type buckets struct {
	reserved keyList // the empty key, then the deleted key
	least    int
	maxLoad  float64
}

func bucketsOf(c *op.Call) (buckets, error) {
	empty, deleted := c.In[0], c.In[1]
	b := buckets{least: c.Node.Int("initial_num_buckets"), maxLoad: float64(c.Node.Float("max_load_factor"))}
	switch {
	case empty.Rank() > 1 || empty.Len() == 0 || empty.Type() != deleted.Type() || dense.Equal(empty, deleted):
		return b, status.Invalidf("empty_key %s and deleted_key %s must be distinct scalars, or vectors of one length",
			empty, deleted)
	case b.least < 4 || b.least&(b.least-1) != 0:
		return b, status.Invalidf("initial_num_buckets is %d, and must be a power of 2, at least 4", b.least)
	case !(b.maxLoad > 0 && b.maxLoad < 1):
		return b, status.Invalidf("max_load_factor is %g, and must be between 0 and 1", b.maxLoad)
	}
	both := dense.New(empty.DType(), 2*empty.Len())
	dense.Copy(both, 0, empty, 0, empty.Len())
	dense.Copy(both, empty.Len(), deleted, 0, empty.Len())
	b.reserved = listKeys(c, both, empty.Len())
	b.reserved.ints = slices.Clone(b.reserved.ints) // it may be a temporary
	return b, nil
}

func (b *buckets) reserves(keys keyList, i int) bool {
	if len(keys.ints) > 0 {
		return slices.Contains(b.reserved.ints, keys.ints[i])
	}
	return slices.Contains(b.reserved.strs, keys.strs[i])
}

// export makes the outputs of LookupTableExportV2: a row for each bucket, with the empty key in those not used.
func (b *buckets) export(c *op.Call, s *contents) {
	n := b.least
	for float64(s.size) > float64(n)*b.maxLoad && n < math.MaxInt/2 {
		n *= 2
	}
	keys, values := c.NewOutput(0, n, s.keyWidth), c.NewOutput(1, n, s.valueWidth)
	from := slices.Repeat([]int{-1}, n)
	for row := range s.size {
		at := int(hashKey(s.keys, row*s.keyWidth, s.keyWidth) & uint64(n-1))
		for probes := 1; from[at] >= 0; probes++ {
			at = (at + probes) & (n - 1)
		}
		from[at] = row
	}
	rows.Fill(keys, b.reserved.source.Slice(0, []int{s.keyWidth}))
	values.Zero()
	rows.Take(keys, s.keys, from, s.keyWidth)
	rows.Take(values, s.values, from, s.valueWidth)
}

func hashKey(keys dense.Tensor, start, width int) (hash uint64) {
	for i := start; i < start+width; i++ {
		var part uint64
		if keys.DType() == dense.String {
			part = hashes.Murmur(dense.Data[string](keys)[i])
		} else {
			part = uint64(keys.Int(i))
		}
		if width == 1 {
			return part
		}
		hash = hashes.Combine(hash, part)
	}
	return hash
}

// load returns the contents that export, or TensorFlow, wrote out as buckets.
func (t *table) load(c *op.Call, keys, values dense.Tensor) (contents, error) {
	next := t.empty()
	n := keys.Len() / next.keyWidth
	if keys.DType() != t.keyType || values.DType() != t.valueType ||
		keys.Len() != n*next.keyWidth || values.Len() != n*next.valueWidth {
		return next, status.Invalidf("keys %s and values %s are not the buckets of %s", keys.Type(), values.Type(), t)
	}
	list := listKeys(c, keys, next.keyWidth)
	var used []int
	for i := range n {
		if !t.buckets.reserves(list, i) {
			used = append(used, i)
		}
	}
	usedKeys, usedValues := c.Temp(t.keyType, len(used), next.keyWidth), c.Temp(t.valueType, len(used), next.valueWidth)
	rows.Take(usedKeys, keys, used, next.keyWidth)
	rows.Take(usedValues, values, used, next.valueWidth)
	list = listKeys(c, usedKeys, next.keyWidth)
	next.reserve(len(used))
	next.putAll(&list, usedValues)
	return next, nil
}
