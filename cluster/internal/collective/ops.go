package collective

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// The first version of each op has its group's size and the two keys as attributes, and V2 has them as inputs.
func init() {
	for _, version := range []string{"", "V2"} {
		op.Define("CollectiveReduce"+version, op.Def{Shape: op.LikeInput(0), Kernel: op.Always(reduceKernel)})
		op.Define("CollectiveGather"+version, op.Def{Shape: gatherShape, Kernel: op.Always(gatherKernel)})
		op.Define("CollectiveBcastSend"+version, op.Def{Shape: op.LikeInput(0), Kernel: op.Always(sendKernel)})
		op.Define("CollectiveBcastRecv"+version, op.Def{Shape: recvShape, Kernel: op.Always(recvKernel)})
	}
}

// Is reports whether an op is a collective.
func Is(name string) bool { return strings.HasPrefix(name, "Collective") }

func gatherShape(s *op.Infer) error {
	dims := slices.Clone(s.Dims(0))
	if len(dims) == 0 {
		dims = []int{1}
	}
	rows := dims[0]
	dims[0] = op.Unknown
	s.Set(0, slices.Clone(dims)...)
	size := s.Int("group_size")
	if s.NumInputs() > 1 {
		size = s.IntValue(1)
	}
	if size < 1 || size > math.MaxInt32 {
		return status.Invalidf("group_size must be positive, but is %d", size)
	}
	if rows != op.Unknown {
		dims[0] = rows * size
		s.Set(0, dims...)
	}
	return nil
}

func recvShape(s *op.Infer) error {
	if s.NumInputs() > 0 {
		s.Set(0, s.ShapeValue(3)...)
	} else if s.SetShape(0, s.Shape("shape")); !s.Shape("shape").Known() {
		return status.Invalidf("the shape must be fully known, but is %s", s.Shape("shape"))
	}
	return nil
}

func reduceKernel(c *op.Call) error {
	out, r := c.Output(0), reduction{op: c.Node.Str("merge_op"), mean: c.Node.Str("final_op") == "Div"}
	return launch(c, kindReduce, func(x *run) error { return x.reduce(c.In[0], out, r) })
}

func gatherKernel(c *op.Call) error {
	out := c.Output(0)
	return launch(c, kindGather, func(x *run) error { return x.gather(c.In[0], out) })
}

func sendKernel(c *op.Call) error {
	c.SetOutput(0, c.In[0])
	return launch(c, kindBroadcast, func(x *run) error { return x.broadcast(c.In[0]) })
}

func recvKernel(c *op.Call) error {
	out := c.Output(0)
	return launch(c, kindBroadcast, func(x *run) error {
		defer wire.Normalize(out, false)
		return x.broadcast(out)
	})
}

// launch runs a kernel's body once its output exists.
func launch(c *op.Call, kind int32, body func(*run) error) error {
	ctx, n, out := c.Env.Context, c.Node, c.Out[0]
	p, ok := ctx.Value(placeKey{}).(place)
	if !ok {
		return status.Errorf(status.FailedPrecondition,
			"collectives need a runtime that cluster.Connect has been given")
	}
	var keys [3]int32
	for i, name := range []string{"group_size", "group_key", "instance_key"} {
		keys[i] = int32(n.Int(name))
		if at, _ := n.InputRange(name); at >= 0 {
			if c.In[at].Len() != 1 {
				return status.Invalidf("%s must be one number, but is %s", name, c.In[at].Type())
			}
			keys[i] = int32(c.In[at].Int(0))
		}
	}
	if seconds := n.Float("timeout_seconds"); seconds > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, time.Duration(min(float64(seconds), 1e9)*float64(time.Second)))
		defer cancel()
	}
	return p.execute(ctx, &pb.CompleteInstanceRequest{
		Name: strings.TrimSuffix(n.Op, "V2"), Type: kind, IsSource: strings.Contains(n.Op, "Send"),
		DataType: wire.DTypeProto(out.DType()), Shape: wire.ShapeProto(op.Dims(out.Shape()...)),
		GroupSize: keys[0], GroupKey: keys[1], InstanceKey: keys[2],
	}, body)
}

// reduction is how members' values are combined.
type reduction struct {
	op   string // Add, Mul, Min or Max
	mean bool   // divide by the size of the group at the end
}

// merge combines x into dst, and then divides by divisor.
func (r reduction) merge(dst, x dense.Tensor, divisor int) {
	switch dst.DType() {
	case dense.Float32:
		if sum := dense.Data[float32](dst); r.op == "Add" {
			if vec.Add(sum, sum, dense.Data[float32](x)); divisor > 1 {
				vec.DivScalar(sum, sum, float32(divisor))
			}
			return
		}
		combine[float32](r.op, dst, x, divisor)
	case dense.Float64:
		combine[float64](r.op, dst, x, divisor)
	case dense.Int32:
		combine[int32](r.op, dst, x, divisor)
	case dense.Int64:
		combine[int64](r.op, dst, x, divisor)
	default:
		wide := dst.As(dense.Float32)
		r.merge(wide, x.As(dense.Float32), divisor)
		dense.Convert(dst, wide)
	}
}

func combine[T dense.Real](how string, into, from dense.Tensor, divisor int) {
	dst := dense.Data[T](into)
	for i, v := range dense.Data[T](from) {
		switch how {
		case "Add":
			dst[i] += v
		case "Mul":
			dst[i] *= v
		case "Min":
			dst[i] = min(dst[i], v)
		default:
			dst[i] = max(dst[i], v)
		}
		if divisor > 1 {
			dst[i] /= T(divisor)
		}
	}
}
