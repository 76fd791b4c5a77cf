package nn

import (
	"maps"
	"path"
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/ops"
)

// Params makes a model's variables, and keeps them by name. It is not safe for concurrent use, though layers are.
type Params struct {
	prefix string
	*store
}

// store is what a Params shares with those derived from it.
type store struct {
	scope     *runnel.Scope
	random    *ops.Generator
	all       map[string]*runnel.Variable
	trainable []*runnel.Variable
}

// NewParams returns an empty set, whose variables go on the scope's device. The seed decides their first values, and
// what dropout drops.
func NewParams(s *runnel.Scope, seed uint64) *Params {
	return &Params{store: &store{scope: s, random: ops.NewGenerator(s, seed), all: map[string]*runnel.Variable{}}}
}

// orFailing returns p or, for nil, a set whose variables are poisoned.
func (p *Params) orFailing() *Params {
	if p == nil {
		return NewParams((*runnel.Scope)(new(eager.Scope).Failing(status.Nil("set of parameters"))), 0)
	}
	return p
}

// In returns a view of the same set that puts name and a slash before each new name. Give each layer its own.
func (p *Params) In(name string) *Params {
	p = p.orFailing()
	return &Params{path.Join(p.prefix, name), p.store}
}

// New adds a trainable variable. It is poisoned if the name is taken.
func (p *Params) New(name string, init Initializer, shape ...int) *runnel.Variable {
	p = p.orFailing()
	v := p.NewState(name, init, shape...)
	p.trainable = append(p.trainable, v)
	return v
}

// NewState is [Params.New] for a variable that is saved but not trained, such as a moving average.
func (p *Params) NewState(name string, init Initializer, shape ...int) *runnel.Variable {
	if p = p.orFailing(); init == nil {
		return runnel.NewVariable(p.scope, runnel.Poison(status.Nil("initializer")))
	}
	initial := init(p.scope, p.random, shape)
	defer initial.Release()
	return p.add(name, runnel.NewVariable(p.scope, initial, p.named(name)))
}

func (p *Params) named(name string) runnel.VariableOption {
	return runnel.VariableName(path.Join(p.prefix, name))
}

func (p *Params) add(name string, v *runnel.Variable) *runnel.Variable {
	if name = path.Join(p.prefix, name); p.all[name] != nil {
		v = runnel.NewVariable(p.scope, invalid("two variables are named %q: give each layer its own Params.In", name))
	}
	p.all[name] = v
	return v
}

// Trainable returns the variables of the whole set that [Params.New] made, oldest first.
func (p *Params) Trainable() []*runnel.Variable { return slices.Clone(p.orFailing().trainable) }

// Variables returns every variable of the whole set by name, as package checkpoint takes them.
func (p *Params) Variables() map[string]*runnel.Variable { return maps.Clone(p.orFailing().all) }

func invalid(format string, args ...any) *runnel.Tensor {
	return runnel.Poison(status.Invalidf(format, args...))
}
