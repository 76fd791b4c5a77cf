// Training is the half of check.py that trains and saves with Runnel. It works in the present folder.
package main

import (
	"context"
	"maps"
	"os"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/nn"
	"github.com/runnel-ml/runnel/npy"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

func main() {
	s := runnel.New().Scope(context.Background())
	module(s)
	rules(s)
	for _, name := range os.Args[1:] {
		fineTune(s, name)
	}
	wrap(s)
	resume(s)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// module trains a network with a layer of every kind, and writes a checkpoint, a model, and its outputs.
func module(s *runnel.Scope) {
	const width = 8
	p := nn.NewParams(s, 1)
	embed, attention := nn.NewEmbedding(p.In("embed"), 20, width), nn.NewAttention(p.In("attention"), width, 2, 3)
	layerNorm, lstm := nn.NewLayerNorm(p.In("layer_norm"), width), nn.NewLSTM(p.In("lstm"), width, 6)
	conv, batchNorm := nn.NewConv2D(p.In("conv"), 1, 4, 3, ops.SamePadding()), nn.NewBatchNorm(p.In("batch_norm"), 4)
	dropout, head := nn.NewDropout(p.In("dropout"), 0.1), nn.NewDense(p.In("head"), 4, 3)
	attend := func(s *runnel.Scope, ids *runnel.Tensor) *runnel.Tensor {
		x := embed.Call(s, ids)
		return layerNorm.Call(s, ops.Add(s, x, attention.Call(s, x, x, nn.CausalMask(s, x))))
	}
	logits := func(s *runnel.Scope, ids *runnel.Tensor, training bool) *runnel.Tensor {
		x, _ := lstm.Call(s, attend(s, ids), nn.LSTMState{})
		x = ops.Relu(s, batchNorm.Call(s, conv.Call(s, ops.ExpandDims(s, x, -1)), training))
		return head.Call(s, dropout.Call(s, ops.Mean(s, x, ops.Along(1, 2)), training))
	}
	optimizer := nn.NewOptimizer(s, p.Trainable(), nn.Adam{}, nn.Constant(0.02))
	step := runnel.Trace(func(s *runnel.Scope, ids *runnel.Tensor) *runnel.Tensor {
		return optimizer.Minimize(s, func(s *runnel.Scope) *runnel.Tensor {
			return nn.CrossEntropy(s, logits(s, ids, true), ops.Mod(s, ops.Gather(s, ids, 0, 1), 3))
		})
	})
	random := ops.NewGenerator(s, 2)
	for range 30 {
		check(step.Call(s, random.Integers(s, runnel.Int64, 0, 20, 16, 5)).Err())
	}

	state, values := p.Variables(), runnel.Named{}
	maps.Copy(state, optimizer.Variables())
	for key, v := range state {
		values[key] = v.Read(s)
	}
	check(checkpoint.SaveVariables(s, "once", state))
	for range 2 { // the second replaces the first, and so has two shards
		check(checkpoint.SaveVariables(s, "twice", state))
	}
	check(npy.SaveArchive("state.npz", values))

	classify := savedmodel.Function{
		Inputs: map[string]runnel.Spec{"ids": {DType: runnel.Int64, Shape: runnel.Shape{runnel.Open, runnel.Open}}},
		Body: func(s *runnel.Scope, in runnel.Named) runnel.Named {
			y := logits(s, in["ids"], false)
			return runnel.Named{"logits": y, "class": ops.ArgMax(s, y, 1)}
		},
	}
	count := savedmodel.Function{Body: func(s *runnel.Scope, _ runnel.Named) runnel.Named {
		check(optimizer.Step().AssignAdd(s, runnel.Scalar(1)))
		return runnel.Named{"step": optimizer.Step().Read(s)}
	}}
	encode := savedmodel.Function{Inputs: classify.Inputs, Body: func(s *runnel.Scope, in runnel.Named) runnel.Named {
		return runnel.Named{"sum": ops.Sum(s, ops.Sin(s, attend(s, in["ids"])))}
	}}
	check(savedmodel.Save(s, "module", savedmodel.Module{
		Signatures: map[string]savedmodel.Function{
			savedmodel.DefaultSignature: classify, "count": count, "encode": encode,
		},
		Trainable: p.Trainable(),
	}))
	in := op.Must(npy.LoadArchive("module.in.npz"))
	check(npy.SaveArchive("module.out.npz", classify.Body(s, in)))
	_, grads := runnel.Grad(s, []*runnel.Variable{embed.Table, attention.Query},
		func(s *runnel.Scope) *runnel.Tensor { return encode.Body(s, in)["sum"] })
	named := runnel.Named{embed.Table.Name(): grads[0], attention.Query.Name(): grads[1]}
	check(npy.SaveArchive("gradients.npz", named))
}

// rules writes where a few steps of each optimizer lead.
func rules(s *runnel.Scope) {
	results := runnel.Named{}
	for name, rule := range map[string]nn.Rule{
		"sgd": nn.SGD{Momentum: 0.9, Nesterov: true}, "adam": nn.Adam{}, "adamw": nn.AdamW{},
		"rmsprop": nn.RMSprop{Momentum: 0.5},
	} {
		w := runnel.NewVariable(s, runnel.FromSlice([]float32{1, -2, 0.1}))
		optimizer := nn.NewOptimizer(s, []*runnel.Variable{w}, rule,
			nn.Warmup(2, nn.CosineDecay(0.1, 10)), nn.ClipGlobalNorm(3))
		loss := func(s *runnel.Scope) *runnel.Tensor { return ops.Sum(s, ops.Square(s, w)) }
		for range 8 {
			check(optimizer.Minimize(s, loss).Err())
		}
		results[name] = w.Read(s)
	}
	check(npy.SaveArchive("rules.npz", results))
}

// fineTune moves the output y of a model that Python saved towards one, and writes the model again with its outputs.
func fineTune(s *runnel.Scope, name string) {
	model := op.Must(savedmodel.Load(s.Context(), os.DirFS(name)))
	inputs, signature := op.Must(npy.LoadArchive(name+".in.npz")), model.Signature("")
	optimizer := nn.NewOptimizer(s, model.TrainableVariables(), nn.Adam{}, nn.Constant(0.05))
	step := runnel.Trace(func(s *runnel.Scope, inputs runnel.Named) *runnel.Tensor {
		return optimizer.Minimize(s, func(s *runnel.Scope) *runnel.Tensor {
			y := op.Must(signature.Call(s, inputs))["y"]
			return nn.MeanSquaredError(s, y, ops.OnesLike(s, y))
		})
	})
	for range 20 {
		check(step.Call(s, inputs).Err())
	}
	check(savedmodel.Save(s, name+".tuned", model))
	check(npy.SaveArchive(name+".out.npz", op.Must(signature.Run(s.Context(), inputs))))
}

// wrap saves a module that calls the signatures of the text model, and so needs its tables and its asset.
func wrap(s *runnel.Scope) {
	module := savedmodel.Module{Signatures: map[string]savedmodel.Function{}}
	for _, signature := range op.Must(savedmodel.Load(s.Context(), os.DirFS("text.tuned"))).Signatures() {
		module.Signatures[signature.Name()] = savedmodel.Function{
			Inputs: map[string]runnel.Spec{"word": {DType: runnel.String, Shape: runnel.Shape{runnel.Open}}},
			Body:   func(s *runnel.Scope, in runnel.Named) runnel.Named { return op.Must(signature.Call(s, in)) },
		}
	}
	check(savedmodel.Save(s, "text.wrapped", module))
}

// resume doubles every tensor of the latest checkpoint that Python saved, and saves the next.
func resume(s *runnel.Scope) {
	folder := os.DirFS("resumed")
	r := op.Must(checkpoint.Open(folder, op.Must(checkpoint.Latest(folder))))
	tensors := op.Must(r.Read(s.Context(), r.Keys()...))
	for key, t := range tensors {
		tensors[key] = ops.Add(s, t, t)
	}
	check(checkpoint.Save(s.Context(), "resumed/next", tensors))
}
