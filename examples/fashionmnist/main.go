// Fashionmnist trains a small convolutional network to tell ten kinds of clothing apart.
//
//	go run ./examples/fashionmnist
//
// In the folder that -out names it leaves a checkpoint, a plot of the loss, and a SavedModel. Ctrl-C stops it after the
// present step; run it again and it goes on from there, to the same result.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/nn"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

const (
	batchSize = 64
	seed      = 1
)

type config struct {
	data, out string
	epochs    int
}

func main() {
	var c config
	flag.StringVar(&c.data, "data", "/usr/share/datasets/fashion-mnist", "the `folder` with the data")
	flag.StringVar(&c.out, "out", "fashionmnist-run", "the `folder` for the checkpoint, the plot and the model")
	flag.IntVar(&c.epochs, "epochs", 4, "passes over the training set")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second Ctrl-C ends the program at once
	if err := run(ctx, c, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "fashionmnist:", err)
		os.Exit(1)
	}
}

// trainer holds one run. All that changes in it is in state, which is what the checkpoint holds.
type trainer struct {
	config
	log           io.Writer
	s             *runnel.Scope
	train         dataset
	stepsPerEpoch int
	params        *nn.Params
	net           *network
	step          *runnel.Func[batch, *runnel.Tensor]
	state         map[string]*runnel.Variable
	losses        []float32 // of every step so far
}

func run(ctx context.Context, c config, log io.Writer) error {
	if c.epochs < 1 {
		return fmt.Errorf("-epochs must be at least 1, but is %d", c.epochs)
	}
	train, err := readDataset(c.data, "train")
	if err != nil {
		return err
	}
	test, err := readDataset(c.data, "t10k")
	if err != nil {
		return err
	}
	// Ctrl-C must not cancel the ops: a step that stopped half way would have updated only some of the weights.
	t := newTrainer(runnel.New().Scope(context.WithoutCancel(ctx)), c, train, log)
	if err := t.resume(); err != nil {
		return err
	}
	start := time.Now()
	for len(t.losses) < c.epochs*t.stepsPerEpoch {
		if err := t.finishEpoch(ctx); err != nil {
			return err
		}
		if err := t.save(); err != nil {
			return err
		}
		if ctx.Err() != nil {
			t.say("stopped after step %d: run the same command to go on", len(t.losses))
			return nil
		}
	}
	accuracy, err := t.accuracy(test)
	if err != nil {
		return err
	}
	t.say("test accuracy %.2f%%, after %.0f s", 100*accuracy, time.Since(start).Seconds())
	return t.export()
}

func newTrainer(s *runnel.Scope, c config, train dataset, log io.Writer) *trainer {
	t := &trainer{config: c, log: log, s: s, train: train, params: nn.NewParams(s, seed)}
	t.net, t.stepsPerEpoch = newNetwork(t.params), (len(train.labels)+batchSize-1)/batchSize
	steps := c.epochs * t.stepsPerEpoch
	optimizer := nn.NewOptimizer(s, t.params.Trainable(), nn.Adam{},
		nn.Warmup(steps/20, nn.CosineDecay(3e-3, steps-steps/20)))
	t.step = runnel.Trace(func(s *runnel.Scope, b batch) *runnel.Tensor {
		return optimizer.Minimize(s, func(s *runnel.Scope) *runnel.Tensor {
			return nn.CrossEntropy(s, t.net.logits(s, b.Images, true), b.Labels)
		})
	})
	t.state = t.params.Variables()
	maps.Copy(t.state, optimizer.Variables())
	growing := runnel.VariableShape(runnel.Shape{runnel.Open})
	t.state["losses"] = runnel.NewVariable(s, runnel.Zeros(runnel.Float32, 0), growing)
	return t
}

func (t *trainer) say(format string, args ...any) { _, _ = fmt.Fprintf(t.log, format+"\n", args...) }

// finishEpoch trains until the present epoch ends, or ctx does.
func (t *trainer) finishEpoch(ctx context.Context) error {
	epoch, done := len(t.losses)/t.stepsPerEpoch, len(t.losses)%t.stepsPerEpoch
	order := rand.New(rand.NewPCG(seed, uint64(epoch))).Perm(len(t.train.labels)) // the same after a restart
	bar := progressbar.NewOptions(t.stepsPerEpoch, progressbar.OptionSetWriter(t.log), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(200*time.Millisecond))
	_ = bar.Set(done) // a progress bar that cannot be drawn is no reason to stop
	defer t.say("")
	var sum float32
	for items := range slices.Chunk(order[done*batchSize:], batchSize) {
		loss, err := runnel.Item[float32](t.step.Call(t.s, t.train.pick(items)))
		if err != nil {
			return err
		}
		t.losses, sum = append(t.losses, loss), sum+loss
		steps := len(t.losses) - epoch*t.stepsPerEpoch - done
		bar.Describe(fmt.Sprintf("epoch %d/%d, loss %.3f", epoch+1, t.epochs, sum/float32(steps)))
		if _ = bar.Add(1); ctx.Err() != nil {
			break
		}
	}
	return nil
}

// resume restores the checkpoint, if there is one.
func (t *trainer) resume() error {
	r, err := checkpoint.Open(os.DirFS(t.out), "checkpoint")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := r.Restore(t.s, t.state); err != nil {
		return err
	}
	t.losses, err = runnel.Data[float32](t.state["losses"].Read(t.s))
	t.say("resuming after step %d", len(t.losses))
	return err
}

// save writes the checkpoint and the plot.
func (t *trainer) save() error {
	if err := t.state["losses"].Assign(t.s, runnel.FromSlice(t.losses)); err != nil {
		return err
	}
	if err := checkpoint.SaveVariables(t.s, filepath.Join(t.out, "checkpoint"), t.state); err != nil {
		return err
	}
	return plotLosses(filepath.Join(t.out, "loss.png"), t.losses, t.stepsPerEpoch)
}

// accuracy returns the share of d that the network gets right.
func (t *trainer) accuracy(d dataset) (float64, error) {
	count := runnel.Trace(func(s *runnel.Scope, b batch) *runnel.Tensor {
		guesses := ops.Cast(s, ops.ArgMax(s, t.net.logits(s, b.Images, false), 1), runnel.Int32)
		return ops.Sum(s, ops.Cast(s, ops.Equal(s, guesses, b.Labels), runnel.Int64))
	})
	all := make([]int, len(d.labels))
	for i := range all {
		all[i] = i
	}
	total := runnel.Scalar(0)
	for items := range slices.Chunk(all, 250) {
		total = ops.Add(t.s, total, count.Call(t.s, d.pick(items)))
	}
	right, err := runnel.Item[int](total)
	return float64(right) / float64(len(all)), err
}

// export writes the network as a SavedModel.
func (t *trainer) export() error {
	classify := savedmodel.Function{
		Inputs: map[string]runnel.Spec{"image": {DType: runnel.Uint8, Shape: runnel.Shape{runnel.Open, side, side, 1}}},
		Body: func(s *runnel.Scope, in runnel.Named) runnel.Named {
			return runnel.Named{"probabilities": ops.Softmax(s, t.net.logits(s, in["image"], false))}
		},
	}
	dir := filepath.Join(t.out, "model")
	err := savedmodel.Save(t.s, dir, savedmodel.Module{
		Signatures: map[string]savedmodel.Function{savedmodel.DefaultSignature: classify},
		Trainable:  t.params.Trainable(),
	})
	if err == nil {
		t.say("wrote %s and %s", dir, filepath.Join(t.out, "loss.png"))
	}
	return err
}
