// Finetune trains a model that Keras exported, and saves it for Python to load again.
//
//	go run ./examples/finetune -model testdata/models/dense -out tuned
//
// The model must have one input, and one output that scores classes by logits. Give it data with -data, as a file from
// numpy.savez(path, x=inputs, y=classes). Without that, it learns a made-up task on random inputs.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/nn"
	"github.com/runnel-ml/runnel/npy"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

const batchSize = 32

type config struct {
	model, data, out string
	epochs           int
	rate             float64
}

func main() {
	var c config
	flag.StringVar(&c.model, "model", "testdata/models/dense", "the `folder` that model.export wrote")
	flag.StringVar(&c.data, "data", "", "an .npz `file` with the inputs x and their integer classes y")
	flag.StringVar(&c.out, "out", "tuned", "the `folder` for the trained model")
	flag.IntVar(&c.epochs, "epochs", 10, "passes over the data")
	flag.Float64Var(&c.rate, "rate", 0.01, "the learning rate; a large model wants far less")
	flag.Parse()
	if err := run(context.Background(), c, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "finetune:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, c config, log io.Writer) error {
	rt := runnel.New()
	s := rt.Scope(ctx)
	model, err := savedmodel.Load(ctx, os.DirFS(c.model), savedmodel.WithRuntime(rt))
	if err != nil {
		return err
	}
	signature := model.Signature("")
	if err := signature.Err(); err != nil {
		return err
	}
	if len(signature.Inputs()) != 1 || len(signature.Outputs()) != 1 {
		return fmt.Errorf("the model must have one input and one output, but is %s", signature)
	}
	input, output := signature.Inputs()[0], signature.Outputs()[0]
	x, y, err := readData(s, c.data, input, output)
	if err != nil {
		return err
	}

	optimizer := nn.NewOptimizer(s, model.TrainableVariables(), nn.AdamW{}, nn.Constant(c.rate), nn.ClipGlobalNorm(1))
	step := runnel.Trace(func(s *runnel.Scope, items *runnel.Tensor) *runnel.Tensor {
		return optimizer.Minimize(s, func(s *runnel.Scope) *runnel.Tensor {
			out, _ := signature.Call(s, runnel.Named{input.Name: ops.Gather(s, x, items, 0)}) // out holds any failure
			return nn.CrossEntropy(s, out[output.Name], ops.Gather(s, y, items, 0))
		})
	})
	random, count := rand.New(rand.NewPCG(1, 1)), x.Shape().Dim(0)
	for epoch := range c.epochs {
		var sum float32
		for items := range slices.Chunk(random.Perm(count), batchSize) {
			loss, err := runnel.Item[float32](step.Call(s, runnel.FromSlice(items)))
			if err != nil {
				return err
			}
			sum += loss * float32(len(items))
		}
		_, _ = fmt.Fprintf(log, "epoch %d, loss %.4f\n", epoch+1, sum/float32(count))
	}
	return savedmodel.Save(s, c.out, model)
}

// readData returns the inputs and classes in a file. If there is none, the class of an input is the place of the
// largest among its first few numbers.
func readData(s *runnel.Scope, path string, input, output savedmodel.Port) (x, y *runnel.Tensor, err error) {
	if path == "" {
		const count = 1024
		if input.Shape.Rank() < 1 || input.Shape[1:].Size() < output.Shape.Dim(-1) || output.Shape.Dim(-1) < 1 {
			return nil, nil, fmt.Errorf("there is no made-up task from %s to %s, so give -data", input, output)
		}
		x = ops.NewGenerator(s, 1).Normal(s, input.DType, append([]int{count}, input.Shape[1:]...)...)
		y = ops.ArgMax(s, ops.Slice(s, ops.Reshape(s, x, count, -1), []int{0, 0}, []int{-1, output.Shape.Dim(-1)}), 1)
		return x, y, y.Err()
	}
	arrays, err := npy.LoadArchive(path)
	if err != nil {
		return nil, nil, err
	}
	x, y = arrays["x"], arrays["y"]
	if n := x.Shape().Dim(0); n < 1 || n != y.Shape().Dim(0) {
		return nil, nil, fmt.Errorf("%s must hold arrays x and y of one length, but their shapes are %s and %s",
			path, x.Shape(), y.Shape())
	}
	return ops.Cast(s, x, input.DType), y, nil
}
