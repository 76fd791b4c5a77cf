package offload

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/backend/xla"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/lower"
	"github.com/runnel-ml/runnel/internal/op"
)

// maxVariants is how many parts are kept for one place in a graph. The oldest go first.
const maxVariants = 256

// program is a function's graph, with what has been compiled of it and of its bodies.
type program struct {
	handler  *Handler
	graph    *graph.Graph
	hostOnly bool // a node needs a plan, or it has TensorFlow 1's dead tensors
	lowerer  lower.Lowerer

	mu        sync.Mutex
	parts     map[*graph.Node][]*part // by first node, newest first
	constants map[constantKey]*tensor // so that each is uploaded once
}

type constantKey struct {
	data unsafe.Pointer
	form string
}

// part is a lowered part that is compiled when it first runs.
type part struct {
	*lower.Part
	constants map[int]*tensor // by parameter

	start    func()        // begins the compilation, once
	compiled chan struct{} // closed when the rest is set
	result   xla.Executable
	err      error
}

// executable waits for the compilation, which cannot be stopped, and serves later calls if ctx ends first.
func (p *part) executable(ctx context.Context) (xla.Executable, error) {
	p.start()
	select {
	case <-p.compiled:
		return p.result, p.err
	case <-ctx.Done():
		return nil, team.StopWith(ctx).Err()
	}
}

func (h *Handler) newProgram(g *graph.Graph) *program {
	p := &program{handler: h, graph: g, parts: map[*graph.Node][]*part{}, constants: map[constantKey]*tensor{}}
	p.lowerer.TensorFloat32 = h.tensorFloat32
	g.Walk(func(g *graph.Graph) {
		p.hostOnly = p.hostOnly || g.Conditional() != nil || slices.ContainsFunc(g.Nodes, needsPlan)
	})
	return p
}

// needsPlan reports whether a node is recursive, or has a kernel that calls functions.
func needsPlan(n *graph.Node) bool { return n.Calls() && (n.Bodies == nil || n.Form() == graph.Plain) }

// constant returns a tensor that the program keeps.
func (p *program) constant(t dense.Tensor) *tensor {
	key := constantKey{t.Pointer(), t.Type()}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.constants[key] == nil {
		p.constants[key] = onHost(t.Retain())
	}
	return p.constants[key]
}

// Close gives back the device memory of the constants.
func (p *program) Close() error {
	p.mu.Lock()
	constants := slices.Collect(maps.Values(p.constants))
	p.mu.Unlock()
	p.handler.variables.Lock()
	defer p.handler.variables.Unlock()
	return errors.Join(xslices.Map(constants, (*tensor).evict)...)
}

// partAt returns a part that starts at a node, and holds for the frame's values.
func (f *frame) partAt(start int) *part {
	p, first := f.program, f.graph.Nodes[start]
	p.mu.Lock()
	known := p.parts[first]
	p.mu.Unlock()
	if i := slices.IndexFunc(known, f.satisfies); i >= 0 {
		return known[i]
	}
	made := &part{Part: p.lowerer.Part(f.graph, start, f), constants: map[int]*tensor{}, compiled: make(chan struct{})}
	h := f.Handler
	compile := func() {
		defer close(made.compiled)
		defer status.Catch(&made.err)
		made.result, made.err = h.compile(made.Part)
		if status.CodeOf(made.err) == status.ResourceExhausted { // which may pass, so the next call compiles again
			p.mu.Lock()
			defer p.mu.Unlock()
			p.parts[first] = slices.DeleteFunc(slices.Clone(p.parts[first]), func(other *part) bool { return other == made })
		}
	}
	made.start = sync.OnceFunc(func() { go compile() })
	for i, slot := range made.Params {
		if slot.Const.Valid() && !slot.Variable {
			made.constants[i] = p.constant(slot.Const)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	known = p.parts[first]
	p.parts[first] = append([]*part{made}, known[:min(len(known), maxVariants-1)]...)
	return made
}

func (f *frame) satisfies(p *part) bool {
	var variables map[*op.Variable]bool
	for _, guard := range p.Guards {
		if t, err := f.Type(guard.Slot); err != nil || !t.Equal(guard.Type) {
			return false
		}
		if guard.Value.Valid() {
			if t, err := f.Value(guard.Edge); err != nil || !dense.Equal(t, guard.Value) {
				return false
			}
		}
		if guard.Variable {
			v, _ := f.variable(guard.Slot) // Type found it
			if variables[v] {
				return false
			} else if variables == nil {
				variables = make(map[*op.Variable]bool, len(p.Guards))
			}
			variables[v] = true
		}
	}
	return true
}

func (h *Handler) compile(p *lower.Part) (xla.Executable, error) {
	if e, ok := h.executables.Get(p.Text); ok {
		return e, nil
	}
	results := xslices.Map(p.Outputs, func(t lower.Type) xla.Type {
		return xla.Type{DType: t.DType.Storage(), Dims: t.Dims}
	})
	e, err := h.device.Compile(p.Text, results)
	if err == nil {
		h.executables.Add(p.Text, e)
	}
	return e, err
}
