package plan

import (
	"maps"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/kernels/weights"
	"github.com/runnel-ml/runnel/internal/op"
)

// Frozen records the variables that one optimized graph holds as constants. The zero value has none yet.
type Frozen struct {
	variables []frozenVariable
	thawed    map[*op.Variable]bool // written from outside once, and so never frozen again
}

type frozenVariable struct {
	*op.Variable
	version uint64
	adopt   func() // see weights.Freeze
}

// Freeze returns the value of v and records it, unless v has none or was thawed. It serves as optimize.Settings.Freeze.
func (f *Frozen) Freeze(v *op.Variable) (dense.Tensor, bool) {
	if f.thawed[v] {
		return dense.Tensor{}, false
	}
	version := v.Version() // before the read, so that a racing write is noticed
	value, adopt, err := weights.Freeze(v)
	if err == nil {
		f.variables = append(f.variables, frozenVariable{v, version, adopt})
	}
	return value, err == nil
}

// adopt lets the optimized graph pack its weights where they lie.
func (f *Frozen) adopt() {
	for _, v := range f.variables {
		if v.adopt != nil {
			v.adopt()
		}
	}
}

// Fresh reports whether every variable still has the value that was frozen.
func (f *Frozen) Fresh() bool {
	for _, v := range f.variables {
		if v.Version() != v.version {
			return false
		}
	}
	return true
}

// Thaw returns an empty record for the next optimization, which refuses the variables that have been written.
func (f *Frozen) Thaw() Frozen {
	thawed := map[*op.Variable]bool{}
	maps.Copy(thawed, f.thawed)
	for _, v := range f.variables {
		if v.Version() != v.version {
			thawed[v.Variable] = true
		}
	}
	return Frozen{thawed: thawed}
}
