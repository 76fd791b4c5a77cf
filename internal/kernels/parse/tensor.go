package parse

import (
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("SerializeTensor", op.Def{
		Shape: op.ScalarOutputs,
		Kernel: op.Always(func(c *op.Call) error {
			c.SetOutput(0, dense.Scalar(op.Must(wire.Serialize(c.In[0], wire.Listed))))
			return nil
		}),
		Grad: op.NoGradient,
	})
	op.Define("ParseTensor", op.Def{
		Shape: func(s *op.Infer) error {
			s.Scalars(0)
			return nil
		},
		Kernel: op.Always(func(c *op.Call) error {
			c.Out[0] = op.Must(wire.Parse(dense.Data[string](c.In[0])[0], c.Node.OutTypes[0]))
			return nil
		}),
		Grad: op.NoGradient,
	})
	op.Define("DecodeJSONExample", op.Def{Shape: op.LikeInput(0), Kernel: op.Always(decodeJSON)})
}

func decodeJSON(c *op.Call) error {
	out := dense.Data[string](c.Output(0))
	for i, text := range dense.Data[string](c.In[0]) {
		c.Check()
		var record tfpb.Example
		if err := protojson.Unmarshal([]byte(text), &record); err != nil {
			return status.Invalidf("record %d is not a tf.Example in JSON: %w", i, err)
		}
		out[i] = string(op.Must(proto.MarshalOptions{Deterministic: true}.Marshal(&record)))
	}
	return nil
}
