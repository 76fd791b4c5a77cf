package op

import (
	"context"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Journal is the undo log of one call of a function: what its variables held before it wrote them. With it, a call
// can stop anywhere and still leave all of its updates or none.
//
// It keeps at most two copies' worth of a variable however often that is written. The zero value is empty, the nil
// Journal records nothing, and it is safe for concurrent use.
type Journal struct {
	mu      sync.Mutex
	entries []entry
	index   map[*Variable]int
}

// entry is the way back for one variable: to the whole state if there is one, and then through the rows, last first.
type entry struct {
	variable *Variable
	version  uint64 // after the call's latest write; any other means that someone else has written since
	shared   bool   // someone else wrote between two writes of the call

	whole   bool
	value   dense.Tensor
	replica Replica

	rows []savedRows
	size int // of rows, in elements
}

type savedRows struct {
	at     []int
	values dense.Tensor
}

// record notes that v is about to be written, and lets save keep what that destroys. The caller holds v's lock.
func (j *Journal) record(v *Variable, save func(*entry)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	i, known := j.index[v]
	if !known {
		if j.index == nil {
			j.index = map[*Variable]int{}
		}
		i = len(j.entries)
		j.index[v], j.entries = i, append(j.entries, entry{variable: v, version: v.Version()})
	}
	e := &j.entries[i]
	e.shared = e.shared || e.version != v.Version()
	if !e.whole && !e.shared {
		save(e)
	}
	e.version = v.Version() + 1
}

// saveWhole only takes a reference, which makes an update work on a copy.
func (e *entry) saveWhole() {
	e.whole, e.value = true, e.variable.value.Retain()
	if !e.value.Valid() {
		e.replica = e.variable.replica
	}
}

// saveRows copies the rows that indices names, so that a sparse update of a large table stays cheap.
func (e *entry) saveRows(pool *dense.Pool, indices dense.Tensor) {
	value := e.variable.value
	if !indices.Valid() || value.Rank() == 0 || value.Len() == 0 {
		e.saveWhole()
		return
	}
	const bookkeeping = 32
	width := value.Len() / value.Dim(0)
	if e.size += indices.Len()*(width+2) + bookkeeping; e.size > value.Len() {
		e.saveWhole()
		return
	}
	at := slices.DeleteFunc(indices.Ints(), func(row int) bool { return row < 0 || row >= value.Dim(0) })
	saved := savedRows{at, pool.New(value.DType(), []int{len(at), width})}
	for i, row := range at {
		dense.Copy(saved.values, i*width, value, row*width, width)
	}
	e.rows = append(e.rows, saved)
}

// End empties the journal after a call under ctx that returned err. If the call ended because ctx did, its writes are
// undone; after any other failure they stay. A variable that someone else has written meanwhile stays as it is too,
// since going back would lose their update.
func (j *Journal) End(ctx context.Context, pool *dense.Pool, err error) {
	if len(j.entries) == 0 {
		return
	}
	stopped := err != nil && status.CodeOf(err) == status.CodeOf(ctx.Err())
	for i := range j.entries {
		e := &j.entries[i]
		if stopped && !e.shared {
			e.undo(pool)
		}
		e.release(pool)
	}
	clear(j.entries)
	clear(j.index)
	j.entries = j.entries[:0]
}

func (e *entry) undo(pool *dense.Pool) {
	v := e.variable
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.Version() != e.version {
		return
	}
	if e.whole {
		v.value, e.value, v.replica, e.replica = e.value, v.value, e.replica, nil
	}
	if len(e.rows) > 0 && v.fetch() == nil {
		v.own(pool)
		for _, saved := range slices.Backward(e.rows) {
			width := saved.values.Dim(1)
			for i, row := range saved.at {
				dense.Copy(v.value, row*width, saved.values, i*width, width)
			}
		}
	}
	v.version.Add(1)
}

func (e *entry) release(pool *dense.Pool) {
	pool.Release(e.value)
	if s, ok := e.replica.(Snapshot); ok {
		s.Free()
	}
	for _, saved := range e.rows {
		pool.Release(saved.values)
	}
}
