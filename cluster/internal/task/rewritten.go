package task

import (
	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/status"
)

// This file has the ops that TensorFlow's runtime and optimizer leave in the functions that they send.

// standardOp returns the op that an internal one only renames, or else the same name.
func standardOp(name string) string {
	switch name {
	case "_EagerConst":
		return "Identity"
	case "_HostCast":
		return "Cast"
	}
	return name
}

func init() {
	for fused, base := range map[string]string{
		"_FusedMatMul": "MatMul", "_FusedConv2D": "Conv2D", "_FusedConv3D": "Conv3D",
		"_FusedDepthwiseConv2dNative": "DepthwiseConv2dNative",
	} {
		sig := &op.Signature{
			Name: fused,
			Inputs: []op.Arg{{Name: "x", TypeAttr: "T"}, {Name: "w", TypeAttr: "T"},
				{Name: "args", TypeAttr: "T", NumberAttr: "num_args"}},
			Outputs: []op.Arg{{Name: "output", TypeAttr: "T"}},
			Attrs: []op.AttrDef{
				{Name: "T", Kind: "type"}, {Name: "num_args", Kind: "int"},
				optional("fused_ops", "list(string)", []string{}),
				optional("epsilon", "float", float32(1e-4)), optional("leakyrelu_alpha", "float", float32(0.2)),
				optional("transpose_a", "bool", false), optional("transpose_b", "bool", false),
				optional("strides", "list(int)", []int{}), optional("padding", "string", ""),
				optional("explicit_paddings", "list(int)", []int{}), optional("dilations", "list(int)", []int{}),
				optional("data_format", "string", ""), optional("filter_format", "string", ""),
				optional("use_cudnn_on_gpu", "bool", true), optional("TArgs", "list(type)", []dense.DType{}),
				optional("num_host_args", "int", 0),
			},
		}
		if base == "MatMul" {
			sig.Outputs[0].Name = "product"
		}
		defineChain(sig, base, "fused_ops")
	}
	defineChain(&op.Signature{
		Name: "_UnaryOpsComposition", Inputs: []op.Arg{{Name: "x", TypeAttr: "T"}},
		Outputs: []op.Arg{{Name: "y", TypeAttr: "T"}},
		Attrs:   []op.AttrDef{{Name: "T", Kind: "type"}, {Name: "op_names", Kind: "list(string)"}},
	}, "Identity", "op_names")
}

func optional(name, kind string, value any) op.AttrDef {
	return op.AttrDef{Name: name, Kind: kind, Default: value}
}

// defineChain defines an op as base followed by the ops that an attribute lists. Each takes the result so far, and then
// as many of the remaining inputs as it needs.
func defineChain(sig *op.Signature, base, listAttr string) {
	op.Define(sig.Name, op.Def{
		Signature: sig, SelfChecking: true, Shape: func(*op.Infer) error { return nil },
		Kernel: func(n *op.Node) (op.Kernel, error) {
			var chain []*op.Node
			used := 1
			for _, name := range append([]string{base}, n.Strs(listAttr)...) {
				step, err := bindLink(n, name)
				if err != nil {
					return nil, err
				}
				chain, used = append(chain, step), used+len(step.InTypes)-1
			}
			if used != len(n.InTypes) {
				return nil, status.Invalidf("%v takes %d inputs, not %d", n.Strs(listAttr), used, len(n.InTypes))
			}
			return func(c *op.Call) error {
				x, rest := c.In[0], c.In[1:]
				for _, step := range chain {
					extra := len(step.InTypes) - 1
					out, err := step.Eval(c.Env, append([]dense.Tensor{x}, rest[:extra]...))
					if err != nil {
						return err
					}
					x, rest = c.Hold(out[0]), rest[extra:]
				}
				c.SetOutput(0, x)
				return nil
			}, nil
		},
	})
}

// bindLink binds one op of a chain, with those of the chain's attributes that it has and that are set.
func bindLink(chain *op.Node, name string) (*op.Node, error) {
	sig, err := op.SignatureOf(name)
	if err != nil {
		return nil, err
	}
	if len(sig.Inputs) == 0 || len(sig.Outputs) == 0 {
		return nil, status.Invalidf("%s cannot be fused", name)
	}
	attrs := op.Attrs{}
	for _, def := range sig.Attrs {
		value, has := chain.Attrs[def.Name]
		if list, isList := value.([]int); has && value != "" && (!isList || len(list) > 0) {
			attrs[def.Name] = value
		}
	}
	switch name {
	case "LeakyRelu":
		attrs["alpha"] = chain.Float("leakyrelu_alpha")
	case "FusedBatchNorm":
		attrs["is_training"] = false
	case "BiasAdd":
		if chain.Op == "_FusedConv3D" {
			delete(attrs, "data_format")
		}
	}
	dtypes := make([]dense.DType, len(sig.Inputs))
	for i := range dtypes {
		dtypes[i] = chain.Type("T")
	}
	return op.Bind(name, attrs, dtypes)
}
