package offload

import (
	"time"

	"github.com/runnel-ml/runnel/internal/backend/xla"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/lower"
	"github.com/runnel-ml/runnel/internal/op"
)

// Type implements lower.Source.
func (f *frame) Type(s lower.Slot) (lower.Type, error) {
	if !s.Variable {
		return f.values[s.Edge].Type, nil
	}
	b, err := f.bind(s)
	if err != nil {
		return lower.Type{}, err
	}
	return b.typeOf(), nil
}

// Value implements lower.Source.
func (f *frame) Value(e graph.Edge) (dense.Tensor, error) { return f.values[e].Fetch(f.env.Context) }

func (f *frame) variable(s lower.Slot) (*op.Variable, error) {
	if s.Const.Valid() {
		return op.VariableOf(s.Const)
	}
	handle, err := f.Value(s.Edge)
	if err != nil {
		return nil, err
	}
	return op.VariableOf(handle)
}

// bound is a variable with its replica on the device.
type bound struct {
	*replica
	variable *op.Variable
}

func (f *frame) bind(s lower.Slot) (b bound, err error) {
	if b.variable, err = f.variable(s); err == nil {
		b.replica, err = f.replicaOf(b.variable, f.env.Resources)
	}
	return b, err
}

// launch runs a part, and reports whether its checks passed. If they did not, nothing has changed.
func (f *frame) launch(p *part) (passed bool, err error) {
	start := time.Now()
	var outputs []*tensor
	if p.Text != "" {
		if outputs, passed, err = f.execute(p); !passed {
			return false, err
		}
	}
	for _, r := range p.Results {
		switch {
		case r.From == nil:
			f.values[r.Edge] = outputs[r.Output]
		case r.From.Edge.Node != nil:
			f.values[r.Edge] = f.values[r.From.Edge].retain()
		default:
			f.values[r.Edge] = onHost(r.From.Const.Retain())
		}
	}
	if f.request.Observe != nil {
		for _, step := range p.Steps { // the first takes the time of all
			f.observe(step, step.Folded, start)
			start = time.Now()
		}
	}
	return true, nil
}

// execute runs a part's module, and stores the variables that it writes.
func (f *frame) execute(p *part) (outputs []*tensor, passed bool, err error) {
	executable, err := p.executable(f.env.Context)
	if err != nil {
		return nil, false, err
	}
	// Variables lock before replicas do, so they are looked up before the launch, and told of it afterwards.
	read, written := make([]bound, len(p.Params)), make([]bound, len(p.Writes))
	for i, slot := range p.Params {
		if slot.Variable && err == nil {
			read[i], err = f.bind(slot)
		}
	}
	for i, w := range p.Writes {
		if err == nil {
			written[i], err = f.bind(w.Variable)
		}
	}
	if err != nil {
		return nil, false, err
	}
	outputs, passed, err = f.exchange(p, executable, read, written)
	if passed {
		for i, w := range p.Writes {
			var previous op.Snapshot
			if t := outputs[w.Output]; t != nil {
				previous = snapshot{t}
			}
			written[i].variable.Commit(f.env.Journal, written[i].replica, previous)
		}
	}
	return outputs, passed, err
}

// exchange is the part of execute that holds the lock of the replicas. In place of each new value of a variable, it
// returns the old one.
func (f *frame) exchange(p *part, e xla.Executable, read, written []bound) (_ []*tensor, passed bool, err error) {
	lock := f.variables.RLocker()
	if len(written) > 0 {
		lock = &f.variables
	}
	lock.Lock()
	defer lock.Unlock()
	args := make([]xla.Buffer, len(p.Params))
	for i, slot := range p.Params {
		t := p.constants[i]
		switch {
		case slot.Variable:
			t = read[i].value
		case slot.Draw != nil:
			t = onHost(slot.Draw())
			defer t.Free()
		case t == nil:
			t = f.values[slot.Edge]
		}
		if args[i], err = t.on(f.device); err != nil {
			return nil, false, err
		}
	}
	buffers, err := persist(func() ([]xla.Buffer, error) { return e.Execute(f.env.Context, args) })
	if err != nil {
		return nil, false, err
	}
	outputs := make([]*tensor, len(buffers))
	for i, b := range buffers {
		outputs[i] = onDevice(p.Outputs[i], b)
	}
	if p.Checked {
		flag := outputs[len(outputs)-1]
		if ok, err := flag.Fetch(f.env.Context); err != nil || !dense.Data[bool](ok)[0] {
			freeAll(outputs)
			return nil, false, err
		}
		flag.Free()
	}
	for i, w := range p.Writes {
		written[i].value, outputs[w.Output] = outputs[w.Output], written[i].value
	}
	return outputs, true, nil
}
