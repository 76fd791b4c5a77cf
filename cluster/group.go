package cluster

import (
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cluster/internal/distribute"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Group is a set of devices that run collectives together: the first Size to use its Key, ranked by name.
//
// Each member calls the same method with the same instance key, on a scope for its own device, and waits for the
// others. So members in one process need a goroutine and a scope each, or one traced function that spans them. A key
// may be used again for the same collective and shape, but after a failure only by a new connection.
type Group struct{ Key, Size int }

// Reduction is how AllReduce combines the members' values.
type Reduction string

// The reductions.
const (
	Sum     Reduction = "Add"
	Product Reduction = "Mul"
	Min     Reduction = "Min"
	Max     Reduction = "Max"
	Mean    Reduction = "Mean"
)

func (g Group) keys(instance int) []*runnel.Tensor {
	var keys []*runnel.Tensor
	for _, v := range []int{g.Size, g.Key, instance} {
		if int(int32(v)) != v {
			return []*runnel.Tensor{runnel.Poison(status.Invalidf("a collective's size or key cannot be %d", v))}
		}
		keys = append(keys, (*runnel.Tensor)(tensor.Literal(dense.Scalar(int32(v)))))
	}
	return keys
}

func one(outputs []*runnel.Tensor, err error) *runnel.Tensor {
	if len(outputs) == 0 {
		return runnel.Poison(err)
	}
	return outputs[0]
}

// AllReduce combines every member's x, element by element, and gives each the same result.
func (g Group) AllReduce(s *runnel.Scope, instance int, x *runnel.Tensor, how Reduction) *runnel.Tensor {
	attrs := runnel.Attrs{"merge_op": string(how), "final_op": "Id"}
	if how == Mean {
		attrs["merge_op"], attrs["final_op"] = "Add", "Div"
	}
	return one(s.Execute("CollectiveReduceV2", attrs, slices.Insert(g.keys(instance), 0, x)...))
}

// AllGather concatenates every member's x along the first axis, in the order of their ranks.
func (g Group) AllGather(s *runnel.Scope, instance int, x *runnel.Tensor) *runnel.Tensor {
	return one(s.Execute("CollectiveGatherV2", nil, slices.Insert(g.keys(instance), 0, x)...))
}

// Broadcast returns the x of the one member that passes true for source. The others' x only gives the dtype and shape.
func (g Group) Broadcast(s *runnel.Scope, instance int, x *runnel.Tensor, source bool) *runnel.Tensor {
	if source {
		return one(s.Execute("CollectiveBcastSendV2", nil, slices.Insert(g.keys(instance), 0, x)...))
	}
	shape := one(s.Execute("Shape", nil, x))
	return one(s.Execute("CollectiveBcastRecvV2", runnel.Attrs{"T": x.DType()}, append(g.keys(instance), shape)...))
}

// AutoParallel returns a training step that splits its batch over devices. Step is traced for one device's share, and
// batched numbers its arguments whose first axis is the batch.
//
// The new step gives what the whole batch would. Whatever depends on the batch runs on every device, and variables stay
// where they are. The devices' gradients are averaged as they leave [runnel.Grad], so clipping, whether an optimizer's
// or your own, applies to the mean. A Mean over the batch is averaged too, and a result with rows is concatenated.
//
// It fails with [runnel.Unimplemented] where that cannot be known to be right: unless the loss is a sum of such means
// and of terms that leave the batch aside, or if rows affect each other, as in a batch norm, or for a sparse update.
func AutoParallel(step *runnel.Function, devices []string, batched ...int) (*runnel.Function, error) {
	if step == nil || len(devices) == 0 || len(batched) == 0 {
		return nil, status.Invalidf("AutoParallel needs a function, devices, and arguments to split")
	}
	f := (*eager.Function)(step)
	if slices.Min(batched) < 0 || slices.Max(batched) >= len(f.Params()) {
		return nil, status.Invalidf("cannot split the arguments %v of a function that has %d", batched, len(f.Params()))
	}
	g, err := f.GraphWithBackward()
	if err == nil {
		g, err = distribute.AutoParallel(g, devices, batched)
	}
	if err != nil {
		return nil, err
	}
	return (*runnel.Function)(f.Rewritten(g)), nil
}
