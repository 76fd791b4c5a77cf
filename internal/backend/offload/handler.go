// Package offload is the op handler of a device that compiles StableHLO.
//
// An eager op is a graph of one node. A graph runs as a sequence of parts (see package lower), each compiled whole and
// kept for the next time. Between two parts the host does what the device cannot: it runs a kernel, drives a loop, or
// just reads a value that a shape depends on.
package offload

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"weak"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/runnel-ml/runnel/internal/backend/xla"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/lower"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	rtensor "github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// maxExecutables bounds the executables that are found again by their text. Those in use are kept in any case.
const maxExecutables = 1024

// hostPasses are the optimizations that serve the host's kernels. XLA does its own.
const hostPasses = optimize.Remap | optimize.Layout | optimize.Loops | optimize.Memory | optimize.JIT

// Handler runs one runtime's ops on one device.
type Handler struct {
	rt            *eager.Runtime
	device        xla.Device
	tensorFloat32 bool

	programs    *sync.Map // from weak.Pointer[op.Node] to its *program
	executables *lru.Cache[string, xla.Executable]

	// variables guards the tensors of all replicas. A part that writes variables frees their old buffers, so it must
	// not run between another's look-up and launch.
	variables sync.RWMutex
}

// New returns a handler for rt. See lower.Lowerer for tensorFloat32.
func New(rt *eager.Runtime, device xla.Device, tensorFloat32 bool) *Handler {
	h := &Handler{rt: rt, device: device, tensorFloat32: tensorFloat32, programs: new(sync.Map)}
	h.executables, _ = lru.New[string, xla.Executable](maxExecutables) // fails only for a size below one
	return h
}

// Name implements eager.Handler.
func (h *Handler) Name() string { return h.device.Handler() }

// ReachesHostResources implements eager.Accelerator.
func (*Handler) ReachesHostResources() {}

// Accepts implements eager.Handler.
func (*Handler) Accepts(n *op.Node) bool {
	isFunction := n.Def != nil && n.Def.Kernel == nil
	return isFunction || n.Op == "Const" || lower.Supports(n) || usesHostObjects(n)
}

// usesHostObjects reports whether an op works on tables, lists and the like, which live on the host wherever their
// handles are placed.
func usesHostObjects(n *op.Node) bool {
	return slices.ContainsFunc(slices.Concat(n.InTypes, n.OutTypes), dense.DType.IsOpaque)
}

// Upload implements eager.Uploader. The copy waits for the first use, since a tensor that steers a shape needs none.
func (h *Handler) Upload(_ context.Context, _ *eager.Device, t dense.Tensor) (rtensor.Buffer, error) {
	return onHost(t.Retain()), nil
}

// Run implements eager.Handler.
func (h *Handler) Run(r *eager.Request) ([]eager.Value, error) {
	env := *r.Env
	if r.Function != nil {
		env = r.Function.Environment(r.Env)
	}
	p, err := h.program(r, &env)
	if err != nil {
		return nil, err
	}
	args := make([]*tensor, len(r.Inputs))
	for i, v := range r.Inputs {
		if args[i], _ = v.Buffer.(*tensor); args[i] == nil {
			args[i] = onHost(v.Host.Retain())
		}
	}
	var journal op.Journal
	if env.Journal == nil && env.Context.Done() != nil {
		env.Journal = &journal
	}
	results, err := (&run{h, p, r, &env}).call(args)
	journal.End(env.Context, nil, err)
	values := make([]eager.Value, len(results))
	for i, t := range results {
		if values[i].Buffer = t; r.Node.OutTypes[i].IsBoxed() && err == nil {
			values[i].Buffer = nil
			values[i].Host, err = t.Fetch(context.WithoutCancel(env.Context)) // the updates are made
			t.Free()
		}
	}
	return values, err
}

// program returns the program of a request, which lasts as long as the runtime keeps the request's node.
func (h *Handler) program(r *eager.Request, env *op.Env) (*program, error) {
	key := weak.Make(r.Node)
	if p, ok := h.programs.Load(key); ok {
		return p.(*program), nil
	}
	g, err := h.graphOf(r, env)
	if err != nil {
		return nil, err
	}
	p, raced := h.programs.LoadOrStore(key, h.newProgram(g))
	if !raced {
		op.Own(env.Resources, p.(*program))
		programs := weak.Make(h.programs)
		runtime.AddCleanup(r.Node, func(key weak.Pointer[op.Node]) {
			if m := programs.Value(); m != nil {
				m.Delete(key)
			}
		}, key)
	}
	return p.(*program), nil
}

func (h *Handler) graphOf(r *eager.Request, env *op.Env) (*graph.Graph, error) {
	if f := r.Function; f != nil {
		g, err := f.Graph()
		if err != nil {
			return nil, err
		}
		settings := optimize.Settings{Options: h.rt.OptimizeFor(f, "GPU"), Context: env.Context}
		if settings.Disable |= hostPasses; env.Resources != h.rt.Resources() { // the function's own, which never change
			settings.Env = &op.Env{Context: context.Background(), Resources: env.Resources}
		}
		return optimize.General(g, settings)
	}
	g := graph.OfNode(r.Node.Twin())       // a copy, which does not keep r.Node alive
	g.Targets[0].Name, g.Targets = "", nil // the runtime says where an eager op failed
	return g, nil
}
