// Package table defines lookup tables and the ops on them.
package table

import (
	"fmt"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// kind is which of TensorFlow's tables a table behaves as.
type kind uint8

const (
	static   kind = iota // filled once
	mutable              // changed at will
	bucketed             // mutable, with two reserved keys, and exported as the buckets of an open-addressed table
)

// layout is what is fixed when a table is made.
type layout struct {
	kind                 kind
	keyType, valueType   dense.DType
	keyShape, valueShape []int
}

// table maps keys to rows of values. It is safe for concurrent use.
type table struct {
	layout
	name    string
	buckets buckets // of a bucketed table

	mu                sync.RWMutex
	filled, destroyed bool
	contents
}

func (t *table) String() string {
	return fmt.Sprintf("table %q from %s to %s", t.name, t.keyType, t.valueType)
}

// Destroy implements op.Destroyer.
func (t *table) Destroy() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.destroyed, t.contents = true, contents{}
}

// read runs f while nothing changes the table.
func (t *table) read(f func() error) error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.unlessDestroyed(f)
}

// write runs f while nothing else uses the table.
func (t *table) write(f func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.unlessDestroyed(f)
}

func (t *table) unlessDestroyed(f func() error) error {
	if t.destroyed {
		return status.Errorf(status.NotFound, "%s was deleted", t)
	}
	return f()
}

func (t *table) checkFilled(code status.Code) error {
	if t.kind == static && !t.filled {
		return status.Errorf(code, "%s is not initialized: run its initializer first, "+
			"which in a TensorFlow 1 graph is usually the target init_all_tables", t)
	}
	return nil
}

// batchOf returns the shape of keys without the axes of one key.
func (t *table) batchOf(keys dense.Tensor) ([]int, error) {
	rank := keys.Rank() - len(t.keyShape)
	if keys.DType() != t.keyType || rank < 0 || !slices.Equal(keys.Shape()[rank:], t.keyShape) {
		return nil, status.Invalidf("the keys are %s, but each key of %s is %s%s",
			keys.Type(), t, t.keyType, dense.FormatShape(t.keyShape))
	}
	return keys.Shape()[:rank:rank], nil
}

func (t *table) checkEntries(keys, values dense.Tensor) error {
	batch, err := t.batchOf(keys)
	if err != nil {
		return err
	}
	want := slices.Concat(batch, t.valueShape)
	if values.DType() != t.valueType || !slices.Equal(values.Shape(), want) {
		return status.Invalidf("the values are %s, but for keys %s they must be %s%s",
			values.Type(), keys.Type(), t.valueType, dense.FormatShape(want))
	}
	return nil
}

// keysOf checks keys that an op gives to the table, and returns them in the form that its index takes.
func (t *table) keysOf(c *op.Call, keys dense.Tensor) (keyList, error) {
	if _, err := t.batchOf(keys); err != nil {
		return keyList{}, err
	}
	list := listKeys(c, keys, dense.Count(t.keyShape))
	for i := 0; t.kind == bucketed && i < list.len(); i++ {
		if t.buckets.reserves(list, i) {
			return list, status.Invalidf("key %d is the empty key or the deleted key of %s", i, t)
		}
	}
	return list, nil
}

// fill gives a static table its contents. Doing so again changes nothing, as when an init op is run twice.
func (t *table) fill(c *op.Call, keys, values dense.Tensor) error {
	next, list := t.empty(), op.Must(t.keysOf(c, keys))
	if list.len() == 0 {
		return status.Invalidf("%s cannot be initialized with no entries", t)
	}
	next.reserve(list.len())
	next.putAll(&list, values)
	if next.size < list.len() {
		if err := next.checkRepeats(&list, values); err != nil {
			return err
		}
	}
	return t.write(func() error {
		if !t.filled {
			t.contents, t.filled = next, true
		} else if t.size != next.size {
			return status.Errorf(status.FailedPrecondition, "%s is already initialized, with other entries", t)
		}
		return nil
	})
}

// checkRepeats fails if keys, from which s was made, give one key two values.
func (s *contents) checkRepeats(keys *keyList, values dense.Tensor) error {
	var found [batch]int
	firsts := make([]int, 0, s.size) // rows are in the order of their first mention
	for i := range keys.len() {
		if i%batch == 0 {
			s.index.find(found[:min(batch, keys.len()-i)], keys, i)
		}
		if row := found[i%batch]; row == len(firsts) {
			firsts = append(firsts, i)
		} else if old := values.Slice(firsts[row], nil); !dense.Equal(old, values.Slice(i, nil)) {
			return status.Errorf(status.FailedPrecondition, "key %s has two values, %s and %s",
				keys.source.FormatElement(i), old, values.FormatElement(i))
		}
	}
	return nil
}
