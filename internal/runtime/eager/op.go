package eager

import (
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Op is the name and attributes of an op or function. It remembers what they were bound to for the last dtypes that
// it saw, so that running the same Op again costs no look-up. It is safe for concurrent use.
type Op struct {
	Name  string
	Attrs op.Attrs // must not change once the Op has run

	recent [4]atomic.Pointer[binding]
}

// binding is an op with its attributes checked, its dtypes fixed and its handler on the host chosen.
type binding struct {
	node        *op.Node
	epoch       uint64
	kernel      op.Kernel // nil unless a native kernel runs it
	noKernel    error     // why there is none
	transient   bool      // see op.Node.IsTransient
	route       route
	function    *Function // set for a call, or for control flow wrapped as one
	plan        *plan.Function
	opaque      bool                    // a function that is never replayed
	bodies      []*graph.Graph          // of a replayed node whose kernel calls them
	outputs     []*Device               // where a function leaves each result, if not all are on the device of its call
	distributed bool                    // it, or a node of its function, is for a Cluster to run
	scatters    bool                    // a function has ops on devices that a plan cannot reach
	variables   func() []*tensor.Handle // see variablesOf
	accepted    sync.Map                // from *Device to whether its handler takes the op
}

// maxCachedKey keeps ops with large constants among their attributes out of the cache.
const maxCachedKey = 4 << 10

// slot spreads the common dtypes over Op.recent.
func slot(in []*tensor.Handle) int {
	if len(in) == 0 {
		return 0
	}
	return int(in[0].DType()^in[0].DType()>>3) & 3
}

// last returns the binding that o last had for a first input like this one, or nil. It may not fit the inputs.
func (o *Op) last(in []*tensor.Handle) *binding { return o.recent[slot(in)].Load() }

func (rt *Runtime) bind(o *Op, in []*tensor.Handle) (*binding, error) {
	if b := o.last(in); b != nil && b.epoch == rt.epoch.Load() &&
		slices.EqualFunc(in, b.node.InTypes, func(h *tensor.Handle, d dense.DType) bool { return h.DType() == d }) {
		return b, nil
	}
	key := append(append(make([]byte, 0, 128), o.Name...), 0)
	for _, h := range in {
		key = append(key, byte(h.DType()))
	}
	key = append(key, 0xff)
	if len(o.Attrs) > 0 {
		key = o.Attrs.AppendKey(key)
	}
	b, ok := rt.bindings.Get(string(key))
	if !ok || b.epoch != rt.epoch.Load() {
		var err error
		if b, err = rt.newBinding(o, tensor.DTypes(in)); err != nil {
			return nil, err
		}
		rt.stats.opMisses.Add(1)
		if len(key) > maxCachedKey {
			return b, nil
		}
		rt.bindings.Add(string(key), b)
	}
	o.recent[slot(in)].Store(b)
	return b, nil
}

func (rt *Runtime) newBinding(o *Op, dtypes []dense.DType) (*binding, error) {
	node, err := op.Bind(o.Name, o.Attrs, dtypes)
	if err != nil {
		return nil, err
	}
	if node.Calls() { // it runs as a function of one node
		b := NewFunction(graph.OfNode(node), FunctionOptions{Library: &rt.library}).bind(rt)
		if b.plan == nil {
			return nil, b.noKernel
		}
		return b, nil
	}
	return rt.bindNode(node), nil
}

// bindNode chooses what runs a node on the host.
func (rt *Runtime) bindNode(node *op.Node) *binding {
	b := &binding{node: node, epoch: rt.epoch.Load(), transient: node.IsTransient()}
	b.distributed = rt.claims(node.Op)
	if !b.distributed {
		b.route = rt.routeOf(node)
	}
	if !b.distributed && b.route != toFallback {
		b.kernel, b.noKernel = node.Kernel()
	}
	return b
}

// effect reports whether the op must keep its place among the side effects of its executor.
func (b *binding) effect() bool { return b.node.IsEffect() }

// declaredOutputs returns the number of outputs of an op that could not be bound, as far as its attributes tell.
func declaredOutputs(o *Op, inputs int) (count int) {
	sig, err := op.SignatureOf(o.Name)
	if err != nil {
		return 0
	}
	for _, arg := range sig.Outputs {
		attr := arg.NumberAttr + arg.TypeListAttr
		switch length, given := o.Attrs[attr]; {
		case !arg.IsList():
			count++
		case given:
			count += ListLength(length)
		case len(sig.Inputs) == 1 && sig.Inputs[0].NumberAttr+sig.Inputs[0].TypeListAttr == attr:
			count += inputs
		}
	}
	return count
}

// ListLength returns the number of tensors that a count or a list of dtypes declares, or zero if that is absurd.
func ListLength(attr any) int {
	const limit = 1 << 20
	switch v := reflect.ValueOf(attr); {
	case v.CanInt() && v.Int() >= 0 && v.Int() <= limit:
		return int(v.Int())
	case v.Kind() == reflect.Slice:
		return v.Len()
	}
	return 0
}
