// Package fallback hands ops to TensorFlow, be that a library in this process or a worker of a cluster.
package fallback

import (
	"context"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Backend is a TensorFlow that runs single ops. It is called from several goroutines at once.
type Backend interface {
	HasOp(name string) bool
	// AddFunction adds a serialized FunctionDef. It may be given the same one again.
	AddFunction(ctx context.Context, def []byte) error
	// Run takes and returns host tensors. A resource or variant is a scalar that holds whatever the backend likes.
	Run(ctx context.Context, n *op.Node, in []dense.Tensor) ([]dense.Tensor, error)
}

// maxPrepared is how many nodes with functions among their attributes a handler remembers.
const maxPrepared = 1024

// Handler is the eager.Handler for a backend.
type Handler struct {
	name     string
	backend  Backend
	prepared *lru.Cache[*op.Node, *op.Node]
}

// New returns a handler that the op log knows by the given name.
func New(name string, b Backend) *Handler {
	prepared, _ := lru.New[*op.Node, *op.Node](maxPrepared) // fails only for a size below one
	return &Handler{name, b, prepared}
}

// Install makes h the fallback of a runtime, for the ops without a kernel and the named ones.
func (h *Handler) Install(c *eager.Config, prefer []string) {
	c.Fallback, c.PreferFallback = h, func(name string) bool { return slices.Contains(prefer, name) }
}

// InstallForAll is Install for every op but those of resources and variants. They stay native, since that is where a
// loader puts a model's variables and tables.
func (h *Handler) InstallForAll(c *eager.Config) {
	c.Fallback, c.PreferFallback = h, func(name string) bool {
		sig, err := op.SignatureOf(name)
		return err == nil && !slices.ContainsFunc(slices.Concat(sig.Inputs, sig.Outputs), func(arg op.Arg) bool {
			return arg.Type.IsOpaque()
		})
	}
}

// Name implements eager.Handler.
func (h *Handler) Name() string { return h.name }

// Accepts implements eager.Handler. It declines what has a meaning only inside a graph, and the ops that only pass on a
// resource or variant.
func (h *Handler) Accepts(n *op.Node) bool {
	generic := func(arg op.Arg) bool { return arg.TypeAttr+arg.TypeListAttr != "" }
	passesOn := n.Def != nil && slices.ContainsFunc(n.InTypes, dense.DType.IsOpaque) &&
		slices.ContainsFunc(n.Sig.Inputs, generic) &&
		!slices.ContainsFunc(n.Sig.Inputs, func(arg op.Arg) bool { return arg.Type.IsOpaque() })
	return !passesOn && !strings.HasPrefix(n.Op, "_") && !slices.Contains(graphOnly, n.Op) &&
		!slices.ContainsFunc(slices.Concat(n.Sig.Inputs, n.Sig.Outputs), func(arg op.Arg) bool { return arg.Ref }) &&
		h.backend.HasOp(n.Op)
}

var graphOnly = []string{
	"Placeholder", "PlaceholderV2", "Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond",
}

// Run implements eager.Handler.
func (h *Handler) Run(r *eager.Request) ([]eager.Value, error) {
	n, err := h.prepare(r.Env.Context, r.Node, r.Library)
	if err != nil {
		return nil, err
	}
	out, err := h.run(r.Env.Context, n, xslices.Map(r.Inputs, onHost))
	return xslices.Map(out, func(t dense.Tensor) eager.Value { return eager.Value{Host: t} }), err
}

func onHost(v eager.Value) dense.Tensor { return v.Host }

// run swaps each of the backend's objects for what it stands for, and back. It changes in.
func (h *Handler) run(ctx context.Context, n *op.Node, in []dense.Tensor) ([]dense.Tensor, error) {
	for i, t := range in {
		if !t.DType().IsOpaque() {
			continue
		}
		kept, err := op.Unbox[*object](t, "")
		if err != nil || kept.keeper != h {
			return nil, status.Invalidf("input %s is a %s that was not made by %s, and cannot move there: "+
				"prefer the fallback for the op that makes it", n.InputName(i), t.DType(), h.name)
		}
		in[i] = kept.tensor
	}
	out, err := h.backend.Run(ctx, n, in)
	for i, t := range out {
		if t.DType().IsOpaque() {
			out[i] = dense.Box(t.DType(), &object{h, t})
		}
	}
	return out, err
}

// object is the content of a resource or variant that the backend made. It is a plan.Foreign, so the ops on it follow
// it there even if they have native kernels.
type object struct {
	keeper *Handler
	tensor dense.Tensor
}

func (o *object) String() string { return "an object in " + o.keeper.name }

func (o *object) Kernel(c *op.Call) error {
	out, err := o.keeper.run(c.Env.Context, c.Node, slices.Clone(c.In))
	copy(c.Out, out)
	return err
}
