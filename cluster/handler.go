package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/runnel-ml/runnel/cluster/internal/distribute"
	"github.com/runnel-ml/runnel/cluster/internal/task"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// handler is the runtime's side of a client. It implements eager.Cluster.
type handler struct {
	*Client
	host   string // the first local device
	merged bool

	preparing sync.Mutex
	functions *lru.Cache[*eager.Function, *function]
}

// cachedFunctions is the number of functions whose parts are kept on the other tasks.
const cachedFunctions = 256

func newHandler(c *Client, o options) *handler {
	local, _ := c.context.Devices()
	functions, _ := lru.New[*eager.Function, *function](cachedFunctions) // fails only for a size below one
	return &handler{Client: c, host: local[0], merged: o.merged, functions: functions}
}

// payload is a tensor of the cluster inside a handle. It implements tensor.Located.
type payload struct {
	*task.Tensor
	context *task.Client
}

func (p payload) Device() string { return p.Tensor.Device }

func (p payload) Fetch(ctx context.Context) (dense.Tensor, error) {
	return p.context.Fetch(ctx, p.Tensor)
}

func (*handler) Name() string { return "remote" }

// Accepts leaves it to the other task, which may be TensorFlow, to say what it has a kernel for.
func (*handler) Accepts(*op.Node) bool { return true }

func (*handler) Claims(name string) bool { return task.Waits(name) }

// Upload sends nothing yet: each task gets its copy when an op there first needs it.
func (h *handler) Upload(_ context.Context, _ *eager.Device, t dense.Tensor) (tensor.Buffer, error) {
	return payload{task.Local(t.Retain(), h.host), h.context}, nil
}

// tensors returns the inputs of a request, and appends to lent those that are made for it.
func (h *handler) tensors(values []eager.Value, lent *[]*task.Tensor) (list []*task.Tensor, err error) {
	list = make([]*task.Tensor, len(values))
	for i, v := range values {
		switch p, _ := v.Buffer.(payload); {
		case v.Packed != nil:
			members, err := h.tensors(v.Packed, lent)
			if err != nil {
				return nil, err
			}
			list[i] = &task.Tensor{DType: members[0].DType, Members: members}
		case v.Buffer == nil || p.Host.Valid() && v.Device != "":
			if v.Buffer != nil {
				v.Host = p.Host
			}
			list[i] = task.Local(v.Host.Retain(), cmp.Or(v.Device, h.host))
			*lent = append(*lent, list[i])
		case p.context != h.context:
			return nil, status.Invalidf("input %d belongs to another client", i)
		default:
			list[i] = p.Tensor
		}
	}
	return list, nil
}

func (h *handler) Run(r *eager.Request) ([]eager.Value, error) {
	var lent, out []*task.Tensor
	defer func() {
		for _, t := range lent {
			t.Free()
		}
	}()
	in, err := h.tensors(r.Inputs, &lent)
	if err != nil {
		return nil, err
	}
	device := r.Device.Name()
	if r.Function != nil {
		out, err = h.call(r, device, in)
	} else {
		// A function may have left a resource elsewhere than its handle says.
		if i := slices.Index(r.Node.InTypes, dense.Resource); i >= 0 {
			device = in[i].Device
		}
		out, err = h.context.Run(r.Env, r.Node, device, in)
	}
	values := make([]eager.Value, len(out))
	for i, t := range out {
		if values[i].Host = t.Host; !t.Host.Valid() {
			values[i].Buffer = payload{t, h.context}
		}
	}
	return values, err
}

// function is an eager.Function as the cluster runs it.
type function struct {
	task.Function
	frozen plan.Frozen
}

func (h *handler) call(r *eager.Request, device string, in []*task.Tensor) ([]*task.Tensor, error) {
	env := r.Function.Environment(r.Env)
	f, err := h.prepare(r.Function, &env)
	if err != nil {
		return nil, err
	}
	return h.context.Call(&env, &f.Function, device, in)
}

func (h *handler) prepare(source *eager.Function, env *op.Env) (_ *function, err error) {
	h.preparing.Lock()
	defer h.preparing.Unlock()
	f := new(function)
	if old, ok := h.functions.Get(source); ok {
		if old.frozen.Fresh() {
			return old, nil
		}
		f.frozen = old.frozen.Thaw()
	}
	own := source.Options()
	f.Options = plan.Options{Library: own.Library, Optimize: h.runtime.OptimizeFor(source, "CPU")}
	if own.Resources != nil {
		f.Resources = h.host
	}
	if f.Graph, err = source.Graph(); err == nil && own.Freeze {
		err = f.freeze(env)
	}
	if err == nil && h.merged {
		f.Graph, err = distribute.ScopedAllocation(f.Graph)
	}
	if err == nil {
		h.functions.Add(source, f)
	}
	return f, err
}

// freeze turns the variables that a model only reads into constants, which travel once, with the function. The passes
// that make ops of Runnel's own are left to the task that runs it.
func (f *function) freeze(env *op.Env) (err error) {
	const portable = optimize.Inline | optimize.Prune | optimize.Fold | optimize.Dependency
	f.Graph, err = optimize.General(f.Graph, optimize.Settings{
		Options: optimize.Options{Disable: optimize.All &^ portable}, Env: env, Freeze: f.frozen.Freeze,
	})
	return err
}
