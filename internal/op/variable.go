package op

import (
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Variable is the resource behind a variable handle. Reads share its buffer; a write changes the buffer in place unless
// a reader still holds it, and then works on a copy.
type Variable struct {
	Name  string
	DType dense.DType
	Shape Shape // as declared

	// AssetIn, if set, is the model in which the variable's value names a file.
	AssetIn fs.FS

	mu      sync.RWMutex
	value   dense.Tensor
	replica Replica // if set, a copy of the value, or the only one if value is not valid
	version atomic.Uint64
}

// Replica is a variable's value in the memory of a device, or in another form. It is fetched only when needed.
type Replica interface {
	// Fetch returns a copy, with a reference for the caller.
	Fetch() (dense.Tensor, error)
}

// VariableOf returns the variable that a resource tensor refers to.
func VariableOf(handle dense.Tensor) (*Variable, error) { return Unbox[*Variable](handle, "variable") }

// Handle returns a resource tensor that refers to v.
func (v *Variable) Handle() dense.Tensor { return dense.Box(dense.Resource, v) }

func (v *Variable) String() string {
	return "variable " + v.Name + " " + v.DType.String() + v.Shape.String()
}

// Version changes with every write.
func (v *Variable) Version() uint64 { return v.version.Load() }

// Initialized reports whether the variable has a value.
func (v *Variable) Initialized() bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.value.Valid() || v.replica != nil
}

// Read returns the present value, with a reference for the caller.
func (v *Variable) Read() (dense.Tensor, error) {
	v.mu.RLock()
	if v.value.Valid() {
		defer v.mu.RUnlock()
		return v.value.Retain(), nil
	}
	v.mu.RUnlock()
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.fetch(); err != nil {
		return dense.Tensor{}, err
	}
	return v.value.Retain(), nil
}

// Cede is Read for a caller that may take the value over. If nobody else holds the value, Cede passes it to take, with
// the replica if there is one. Unless take returns nil, its result alone holds the value for the variable from then on.
func (v *Variable) Cede(take func(dense.Tensor, Replica) Replica) (dense.Tensor, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.fetch(); err != nil {
		return dense.Tensor{}, err
	}
	if value := v.value; value.Exclusive() {
		if r := take(value, v.replica); r != nil {
			v.value, v.replica = dense.Tensor{}, r
			return value, nil
		}
	}
	return v.value.Retain(), nil
}

// fetch makes sure that the host has the value. The caller holds the lock.
func (v *Variable) fetch() (err error) {
	switch {
	case v.value.Valid():
	case v.replica == nil:
		err = v.uninitialized()
	default:
		v.value, err = v.replica.Fetch()
	}
	return err
}

// Replicate returns the variable's replica if suits accepts it. Otherwise it replaces that by one that create makes
// from a reference to the value. It returns nil if there is no value.
func (v *Variable) Replicate(suits func(Replica) bool, create func(dense.Tensor) Replica) (Replica, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.replica == nil && !v.value.Valid() || v.replica != nil && suits(v.replica) {
		return v.replica, nil
	}
	if err := v.fetch(); err != nil {
		return nil, err
	}
	v.replica = create(v.value.Retain())
	return v.replica, nil
}

// Snapshot is a Replica that never changes, in memory that should be given back promptly.
type Snapshot interface {
	Replica
	Free()
}

// Commit records a write on a device, after which r alone holds the value. It takes over the value from before, for
// the journal; either may be nil.
func (v *Variable) Commit(j *Journal, r Replica, previous Snapshot) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if j != nil {
		j.record(v, func(e *entry) { e.whole, e.replica, previous = true, previous, nil })
	}
	if previous != nil {
		previous.Free()
	}
	v.set(nil, dense.Tensor{}, r)
}

// Assign makes t the value, and retains it. The old value goes to pool, which may be nil. Kernels use Call.Assign.
func (v *Variable) Assign(pool *dense.Pool, t dense.Tensor) error { return v.assign(pool, nil, t) }

// Assign is Variable.Assign in the call's journal.
func (c *Call) Assign(v *Variable, t dense.Tensor) error { return v.assign(c.Pool, c.journal(), t) }

func (c *Call) journal() *Journal {
	if c.Env == nil {
		return nil
	}
	return c.Env.Journal
}

func (v *Variable) assign(pool *dense.Pool, j *Journal, t dense.Tensor) error {
	if t.DType() != v.DType {
		return status.Invalidf("cannot assign %s to %s", t.Type(), v)
	}
	v.replace(pool, j, t.Retain())
	return nil
}

// Destroy drops the value, which leaves the variable uninitialized.
func (v *Variable) Destroy() { v.replace(nil, nil, dense.Tensor{}) }

func (v *Variable) replace(pool *dense.Pool, j *Journal, t dense.Tensor) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if j != nil {
		j.record(v, (*entry).saveWhole)
	}
	v.set(pool, t, nil)
}

// set takes over a reference to t. The caller holds the lock.
func (v *Variable) set(pool *dense.Pool, t dense.Tensor, r Replica) {
	pool.Release(v.value)
	v.value, v.replica = t, r
	v.version.Add(1)
}

// Update calls change with v's value, which it may modify, under v's lock and in the call's journal. To leave v as it
// was after a failure, change must check before it writes, and run its loops under team.Never. Nested updates of
// several variables must be of distinct ones.
func (c *Call) Update(v *Variable, change func(value dense.Tensor) error) error {
	return c.UpdateRows(v, dense.Tensor{}, change)
}

// UpdateRows is Update for a change to no other rows than those in indices, or to any if that is the zero Tensor.
func (c *Call) UpdateRows(v *Variable, indices dense.Tensor, change func(value dense.Tensor) error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.fetch(); err != nil {
		return err
	}
	if j := c.journal(); j != nil {
		j.record(v, func(e *entry) { e.saveRows(c.Pool, indices) })
	}
	v.own(c.Pool)
	v.version.Add(1)
	return change(v.value)
}

// own makes the value, which the host has, the only form and nobody else's. The caller holds the lock.
func (v *Variable) own(pool *dense.Pool) {
	if v.replica = nil; !v.value.TryOverwrite() {
		old := v.value
		v.value = pool.Private(old)
		pool.Release(old)
	}
}

func (v *Variable) uninitialized() error {
	return status.Errorf(status.FailedPrecondition, "variable %q has no value: it was never initialized, or was deleted",
		v.Name)
}
