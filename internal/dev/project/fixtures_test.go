package project

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/nn"
	"github.com/runnel-ml/runnel/npy"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

// Each folder in released was written by one release, and is never written again. It holds:
//
//	state.*     a checkpoint of a network in training, its optimizer, and a tensor of each dtype
//	state.txt   every value in it
//	model       a SavedModel of that network and those tensors
//	model.txt   every value of its variables
//	samples.txt what its signature of that name returns
//	want.npz    an input, the network's output for it, and the losses of the next steps of training
const released = "../../../testdata/released"

var release = flag.String("release", "", "write the fixtures of the release with this `name`")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// network has every layer of package nn, so that the names and shapes of their variables are pinned too.
type network struct {
	state     map[string]*runnel.Variable
	trainable []*runnel.Variable
	averages  []*runnel.Variable
	logits    func(s *runnel.Scope, ids *runnel.Tensor, training bool) *runnel.Tensor
	optimizer *nn.Optimizer
}

func newNetwork(s *runnel.Scope, seed uint64) *network {
	p := nn.NewParams(s, seed)
	embedding, conv := nn.NewEmbedding(p.In("embedding"), 5, 4), nn.NewConv2D(p.In("conv"), 4, 2, 1)
	batchNorm, layerNorm := nn.NewBatchNorm(p.In("batch_norm"), 2), nn.NewLayerNorm(p.In("layer_norm"), 3)
	attention, lstm := nn.NewAttention(p.In("attention"), 2, 1, 2), nn.NewLSTM(p.In("lstm"), 2, 3)
	dropout, dense := nn.NewDropout(p.In("dropout"), 0.25), nn.NewDense(p.In("dense"), 3, 2)
	n := &network{state: p.Variables(), trainable: p.Trainable()}
	n.averages = []*runnel.Variable{batchNorm.Mean, batchNorm.Variance}
	n.optimizer = nn.NewOptimizer(s, n.trainable, nn.Adam{Epsilon: 1e-3}, nn.CosineDecay(0.05, 10))
	maps.Copy(n.state, n.optimizer.Variables())
	n.logits = func(s *runnel.Scope, ids *runnel.Tensor, training bool) *runnel.Tensor {
		x := ops.Squeeze(s, conv.Call(s, ops.ExpandDims(s, embedding.Call(s, ids), 1)), 1)
		x = batchNorm.Call(s, x, training)
		_, last := lstm.Call(s, ops.Add(s, x, attention.Call(s, x, x, nil)), nn.LSTMState{})
		return dense.Call(s, dropout.Call(s, layerNorm.Call(s, last.H), training))
	}
	return n
}

// train takes three steps, and returns their losses.
func (n *network) train(s *runnel.Scope, ids *runnel.Tensor) *runnel.Tensor {
	var losses []*runnel.Tensor
	for range 3 {
		losses = append(losses, n.optimizer.Minimize(s, func(s *runnel.Scope) *runnel.Tensor {
			return nn.CrossEntropy(s, n.logits(s, ids, true), runnel.FromSlice([]int32{0, 1}))
		}))
	}
	return ops.Stack(s, 0, losses...)
}

// samples returns a tensor of each dtype that has values, and some of awkward shapes.
func samples() runnel.Named {
	tensors := runnel.Named{
		"string": runnel.FromSlice([]string{"", "naïve", "\x00\xff"}), "bool": runnel.FromSlice([]bool{true, false}),
		"empty": runnel.Zeros(runnel.Float32, 2, 0), "scalar": runnel.Scalar(math.Inf(-1)),
	}
	for d := runnel.Float32; d <= runnel.Uint64; d++ {
		if d.Size() > 0 && d != runnel.Bool {
			data := make([]byte, 6*d.Size())
			for i := range data {
				data[i] = byte(37*i+int(d)) &^ 0x10 // never the exponent of a NaN
			}
			tensors[d.String()] = runnel.FromBytes(d, data, 2, 3)
		}
	}
	return tensors
}

// listing prints tensors exactly, one a line.
func listing(tensors runnel.Named) string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[key]
		if fmt.Fprintf(&text, "%s %v%v ", key, t.DType(), t.Shape()); t.DType() == runnel.String {
			fmt.Fprintf(&text, "%x\n", must(runnel.Data[string](t)))
		} else {
			fmt.Fprintf(&text, "[%x]\n", must(t.Bytes()))
		}
	}
	return text.String()
}

func valuesOf(s *runnel.Scope, variables []*runnel.Variable) runnel.Named {
	values := runnel.Named{}
	for _, v := range variables {
		values[v.Name()] = v.Read(s)
	}
	return values
}

func writeFixtures(s *runnel.Scope, dir string) {
	must(0, os.Mkdir(dir, 0o777))
	n, ids := newNetwork(s, 1), runnel.FromSlice([]int32{0, 3, 1, 4, 4, 2}, 2, 3)
	must(0, n.train(s, ids).Err())
	var sampled []*runnel.Variable
	state := runnel.Named{}
	for name, t := range samples() {
		state["sample/"+name] = t
		if t.DType() != runnel.QInt16 && t.DType() != runnel.QUint16 { // TensorFlow has no such variables
			sampled = append(sampled, runnel.NewVariable(s, t, runnel.VariableName("sample/"+name)))
		}
	}
	for name, v := range n.state {
		state[name] = v.Read(s)
	}
	must(0, checkpoint.Save(s.Context(), filepath.Join(dir, "state"), state))
	must(0, os.WriteFile(filepath.Join(dir, "state.txt"), []byte(listing(state)), 0o666))

	must(0, savedmodel.Save(s, filepath.Join(dir, "model"), savedmodel.Module{
		Trainable: n.trainable,
		Signatures: map[string]savedmodel.Function{
			"samples": {Body: func(s *runnel.Scope, _ runnel.Named) runnel.Named { return valuesOf(s, sampled) }},
			savedmodel.DefaultSignature: {
				Inputs: map[string]runnel.Spec{"ids": {DType: runnel.Int32, Shape: runnel.Shape{runnel.Open, runnel.Open}}},
				Body: func(s *runnel.Scope, in runnel.Named) runnel.Named {
					return runnel.Named{"logits": n.logits(s, in["ids"], false)}
				},
			},
		},
	}))
	saved := valuesOf(s, slices.Concat(sampled, n.trainable, n.averages))
	must(0, os.WriteFile(filepath.Join(dir, "model.txt"), []byte(listing(saved)), 0o666))
	must(0, os.WriteFile(filepath.Join(dir, "samples.txt"), []byte(listing(valuesOf(s, sampled))), 0o666))
	want := runnel.Named{"ids": ids, "logits": n.logits(s, ids, false), "losses": n.train(s, ids)}
	must(0, npy.SaveArchive(filepath.Join(dir, "want.npz"), want))
}

func TestFilesOfEveryReleaseOpen(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	if *release != "" {
		writeFixtures(s, filepath.Join(released, *release))
	}
	folders := must(filepath.Glob(released + "/*"))
	if len(folders) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, dir := range folders {
		want := must(npy.LoadArchive(filepath.Join(dir, "want.npz")))
		same := func(name string, got runnel.Named) {
			t.Helper()
			if diff := cmp.Diff(string(must(os.ReadFile(filepath.Join(dir, name)))), listing(got)); diff != "" {
				t.Errorf("%s: %s (-want +got):\n%s", dir, name, diff)
			}
		}
		near := func(name string, got *runnel.Tensor) {
			t.Helper()
			if !cmp.Equal(must(want[name].Value()), must(got.Value()), cmpopts.EquateApprox(1e-3, 1e-5)) {
				t.Errorf("%s: the %s are %v, want %v", dir, name, got, want[name])
			}
		}

		reader := must(checkpoint.Open(os.DirFS(dir), "state"))
		same("state.txt", must(reader.Read(t.Context(), reader.Keys()...)))
		resumed := newNetwork(s, 2)
		must(0, reader.Restore(s, resumed.state))
		near("losses", resumed.train(s, want["ids"]))

		model := must(savedmodel.Load(t.Context(), os.DirFS(filepath.Join(dir, "model"))))
		same("model.txt", valuesOf(s, model.Variables()))
		near("logits", must(model.Predict(t.Context(), want["ids"])))
		same("samples.txt", must(model.Signature("samples").Run(t.Context(), nil)))
	}
}
