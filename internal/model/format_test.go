package model_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/internal/model/saved"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/models"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

// importScale is all that a format has to write. A file holds one number w, and stands for y = w * x.
func importScale(fsys fs.FS, name string, _ *model.Options) (*model.Model, error) {
	text, err := fs.ReadFile(fsys, name)
	if err != nil {
		return nil, err
	}
	value, err := strconv.ParseFloat(string(text), 32)
	if err != nil {
		return nil, status.Errorf(status.DataLoss, "%s is damaged: %w", name, err)
	}
	resources := new(op.Resources)
	w, err := op.Shared(resources, "", "w", func() *op.Variable {
		return &op.Variable{Name: "w", DType: dense.Float32, Shape: op.Dims()}
	})
	if err != nil {
		return nil, err
	}
	x := model.Port{Name: "x", DType: dense.Float32, Shape: op.Dims(-1)}
	y := model.Port{Name: "y", DType: x.DType, Shape: x.Shape}
	translate := func() (*graph.Graph, error) {
		b := graph.NewBuilder("scale")
		handle := b.OpWith("VarHandleOp", op.Attrs{"dtype": w.DType, "shape": w.Shape, "shared_name": "w"})
		weight := b.OpWith("ReadVariableOp", op.Attrs{"dtype": w.DType}, handle)
		return b.Finish(b.Op("Mul", weight, b.AddInput(x.Name, x.DType, x.Shape)))
	}
	return &model.Model{
		File: name, Resources: resources, Variables: []model.Variable{{Resource: w, Trainable: true}},
		Signatures: []*model.Signature{{
			Program: model.Program{Name: models.DefaultSignature, Graph: translate},
			Inputs:  []model.Port{x}, Outputs: []model.Port{y},
		}},
		Restore: func(context.Context, func(model.Program) error) error {
			return w.Assign(nil, dense.Scalar(float32(value)))
		},
	}, nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestAnImporterOnlyTranslates(t *testing.T) {
	model.AddFormat(t, ".scale", importScale)
	ctx, x := t.Context(), runnel.FromSlice([]float32{1, 2})
	files := fstest.MapFS{"in/three.scale": {Data: []byte("3")}, "bad.scale": {Data: []byte("three")}}
	m, s := must(models.Load(ctx, files, "in/three.scale")), runnel.New().Scope(ctx)
	check := func(what string, got any, want string) {
		t.Helper()
		if fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", what, got, want)
		}
	}
	check("the signature", m, "serving_default(x float32[?]) -> (y float32[?])")
	check("the output", must(m.Predict(ctx, x)), "[3 6]")
	_, err := m.Predict(ctx, runnel.Scalar[float32](1))
	check("a scalar input", err, `input "x" of serving_default must be float32[?], but is float32[]`)

	_, gradients := runnel.Grad(s, m.TrainableVariables(), func(s *runnel.Scope) *runnel.Tensor {
		return ops.Sum(s, must(m.Signature("").Call(s, runnel.Named{"x": x}))["y"])
	})
	check("the gradient", gradients, "[3]")

	def := saved.SignatureDefs(model.Of(m).Load())[models.DefaultSignature]
	check("the metadata", def.GetInputs()["x"].GetDtype(), "DT_FLOAT")

	dir := filepath.Join(t.TempDir(), "saved")
	must(0, m.Variables()[0].Assign(s, runnel.Scalar[float32](5)))
	must(0, savedmodel.Save(s, dir, m))
	again := must(models.Open(ctx, dir))
	check("the output once saved", must(again.Predict(ctx, x)), "[5 10]")
	check("the trainable variables once saved", len(again.TrainableVariables()), "1")

	must(0, m.Close())
	check("saving once closed", runnel.CodeOf(savedmodel.Save(s, dir, m)), runnel.FailedPrecondition.String())
	_, err = models.Load(ctx, files, "bad.scale")
	check("a damaged file", strings.HasPrefix(err.Error(), "loading bad.scale: bad.scale is damaged"), "true")
}

func TestAPathMayNameAFolderOrItsGraph(t *testing.T) {
	dense, all := modeltest.Path(t, "models/dense"), os.DirFS(modeltest.Path(t, "."))
	for _, m := range []*savedmodel.Model{
		must(models.Open(t.Context(), dense)),
		must(models.Open(t.Context(), filepath.Join(dense, "saved_model.pb"))),
		must(models.Load(t.Context(), all, "models/dense")),
		must(models.Load(t.Context(), all, "models/dense/saved_model.pb")),
	} {
		if n := len(m.Variables()); n != 4 {
			t.Errorf("%s has %d variables, want 4", m, n)
		}
	}
}
