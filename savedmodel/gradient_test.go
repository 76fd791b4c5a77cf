package savedmodel_test

import (
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
	"github.com/runnel-ml/runnel/npy"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
	"github.com/runnel-ml/runnel/session"
)

var rows = runnel.FromSlice([]float32{1, 2, 3, 4, 0.5, -1.5, 2.25, 0}, 2, 4)

func only(outputs runnel.Named, err error) *runnel.Tensor {
	for _, y := range outputs {
		return y
	}
	return runnel.Poison(err)
}

// gradientsOf returns the gradient of a signature's sum, for its input and for the model's one trainable variable.
func gradientsOf(s *runnel.Scope, m *savedmodel.Model, signature string, x *runnel.Tensor) []*runnel.Tensor {
	_, grads := runnel.Grad(s, []*runnel.Tensor{x, m.TrainableVariables()[0].Handle()},
		func(s *runnel.Scope) *runnel.Tensor {
			return only(m.Signature(signature).Call(s, runnel.Named{"x": x}))
		})
	return grads
}

func TestCustomGradientsMatchTensorFlow(t *testing.T) {
	model, want := load(t, "gradients"), must(npy.LoadArchive(modeltest.Path(t, "models/gradients/want.npz")))
	s := runnel.New().Scope(t.Context())
	for _, signature := range model.Signatures() {
		name := signature.Name()
		gradients := func(s *runnel.Scope, x *runnel.Tensor) []*runnel.Tensor { return gradientsOf(s, model, name, x) }
		module := moduleOf(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
			return only(signature.Call(s, runnel.Named{"x": x}))
		})
		module.Trainable = model.TrainableVariables()
		dir := filepath.Join(t.TempDir(), "model")
		for way, grads := range map[string][]*runnel.Tensor{
			"sync":        gradients(s, rows),
			"async":       gradients(s.Async(), rows),
			"traced":      runnel.Trace(gradients).Call(s, rows),
			"saved":       gradientsOf(s, saveAndLoad(t, s, dir+"2", model), name, rows),
			"in a module": gradientsOf(s, saveAndLoad(t, s, dir, module), "", rows),
			"session":     sessionGradients(t, modeltest.Path(t, "models/gradients"), signature),
			"module's session": sessionGradients(t, dir,
				must(savedmodel.Load(t.Context(), os.DirFS(dir))).Signature("")),
		} {
			t.Run(name+", "+way, func(t *testing.T) {
				checkClose(t, grads[0], must(runnel.Data[float32](want[name+"_x"])), 1e-4)
				checkClose(t, grads[1], must(runnel.Data[float32](want[name+"_scale"])), 1e-3)
			})
		}
	}
}

func sessionGradients(t *testing.T, dir string, signature *savedmodel.Signature) []*runnel.Tensor {
	s, _, err := session.LoadSavedModel(t.Context(), os.DirFS(dir), nil)
	must(0, err)
	x, y := signature.Inputs()[0].Tensor, signature.Outputs()[0].Tensor
	grads := must(s.Graph().Gradients([]string{y}, []string{x, "scale"}))
	return must(s.Run(t.Context(), runnel.Named{x: rows}, grads))
}

func TestACustomGradientThatWasNotSavedIsAnError(t *testing.T) {
	files := modeltest.Files(t, "gradients")
	decoded := modeltest.Decode(t, files)
	decoded.GetMetaGraphs()[0].GetGraphDef().GetLibrary().RegisteredGradients = nil
	files[savedfs.BinaryName] = modeltest.Encode(t, decoded)
	model := must(savedmodel.Load(t.Context(), files))
	s := runnel.New().Scope(t.Context())
	checkError(t, gradientsOf(s, model, "reverse", rows)[0].Err(), runnel.NotFound, "CustomGradient-", "not saved")
	// An op's own gradient needs no saving.
	checkClose(t, ops.Min(s, gradientsOf(s, model, "rounded", rows)[0]), []float32{1.5}, 0)

	module := moduleOf(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		return only(model.Signature("square").Call(s, runnel.Named{"x": x}))
	})
	module.Trainable = model.TrainableVariables()
	again := saveAndLoad(t, s, filepath.Join(t.TempDir(), "model"), module)
	checkError(t, gradientsOf(s, again, "", rows)[0].Err(), runnel.NotFound, "not saved")
}

func TestARunInsideGradIsNotAConstant(t *testing.T) {
	model := load(t, "gradients")
	s := runnel.New().Scope(t.Context())
	_, grads := runnel.Grad(s, model.TrainableVariables(), func(s *runnel.Scope) *runnel.Tensor {
		y := only(model.Signature("square").Run(t.Context(), runnel.Named{"x": rows}))
		return ops.Mul(s, y, model.TrainableVariables()[0])
	})
	checkError(t, grads[0].Err(), runnel.FailedPrecondition, "another scope")
}

func TestACustomGradientIsSavedAsPythonReadsIt(t *testing.T) {
	s, dir := runnel.New().Scope(t.Context()), filepath.Join(t.TempDir(), "model")
	scale := runnel.NewVariable(s, runnel.Scalar[float32](2), runnel.VariableName("scale"))
	module := moduleOf(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		y := []*runnel.Tensor{ops.Mul(s, x, scale)}
		return runnel.CustomGrad(s, y, y, func(s *runnel.Scope, upstream []*runnel.Tensor) []*runnel.Tensor {
			return []*runnel.Tensor{ops.Mul(s, ops.Mul(s, upstream[0], y[0]), scale)}
		})[0]
	})
	module.Trainable = []*runnel.Variable{scale}
	model := saveAndLoad(t, s, dir, saveAndLoad(t, s, dir, module))
	checkClose(t, gradientsOf(s, model, "", rows)[0], []float32{8, 16, 24, 32, 4, -12, 18, 0}, 0)

	var decoded tfpb.SavedModel
	must(0, proto.Unmarshal(must(os.ReadFile(filepath.Join(dir, savedfs.BinaryName))), &decoded))
	meta := decoded.GetMetaGraphs()[0]
	objects, registered := meta.GetObjectGraphDef(), meta.GetGraphDef().GetLibrary().GetRegisteredGradients()
	bound := objects.GetConcreteFunctions()[registered[0].GetGradientFunc()].GetBoundInputs()
	if len(bound) != 2 || objects.GetNodes()[bound[0]].GetCapturedTensor() == nil ||
		objects.GetNodes()[bound[1]].GetVariable().GetName() != "scale" {
		t.Errorf("the gradient is bound to the objects %v of %v", bound, objects.GetNodes())
	}
}
