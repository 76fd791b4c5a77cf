package project

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"image"
	"io/fs"
	"path"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/cloudfs"
	"github.com/runnel-ml/runnel/cluster"
	"github.com/runnel-ml/runnel/gpu"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/models"
	"github.com/runnel-ml/runnel/nn"
	"github.com/runnel-ml/runnel/npy"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
	"github.com/runnel-ml/runnel/picture"
	"github.com/runnel-ml/runnel/savedmodel"
	"github.com/runnel-ml/runnel/serving"
	"github.com/runnel-ml/runnel/session"
)

type (
	scope  = *runnel.Scope
	tensor = *runnel.Tensor
)

// takeNil lists the functions that can be given nil. Of package raw it has one for each way to issue an op.
var takeNil = []any{
	runnel.CodeOf, runnel.CustomGrad, runnel.Data[float32], runnel.External, runnel.FromValue, runnel.Grad[tensor],
	runnel.Item[float32], runnel.New, runnel.NewVariable, runnel.Pack, runnel.PackVariables, runnel.Poison,
	runnel.ReadOnly, runnel.Record[*runnel.Variable], runnel.Trace[tensor, tensor], runnel.VJP[tensor],
	runnel.View[float32], runnel.WithFallback, runnel.WithGraphPass, runnel.WithOpLog,

	ops.Abs[tensor], ops.AddN, ops.Add[tensor, tensor], ops.All[tensor], ops.And[tensor, tensor], ops.Any[tensor],
	ops.ArgMax[tensor], ops.ArgMin[tensor], ops.Assert, ops.AvgPool[tensor], ops.BiasAdd[tensor, tensor],
	ops.BroadcastTo[tensor], ops.Cast[tensor], ops.Ceil[tensor], ops.Clip[tensor, tensor, tensor], ops.Concat,
	ops.Cond[tensor], ops.Conv2D[tensor, tensor], ops.Cos[tensor], ops.CrossEntropy, ops.Cumsum[tensor],
	ops.DepthwiseConv2D[tensor, tensor], ops.Div[tensor, tensor], ops.Einsum, ops.Elu[tensor],
	ops.Equal[tensor, tensor], ops.Erf[tensor], ops.Exp[tensor], ops.ExpandDims[tensor], ops.Expm1[tensor],
	ops.Fill[tensor], ops.FloorDiv[tensor, tensor], ops.Floor[tensor], ops.Gather[tensor, tensor], ops.Gelu[tensor],
	ops.GreaterEqual[tensor, tensor], ops.Greater[tensor, tensor], ops.Identity[tensor], ops.IsFinite[tensor],
	ops.IsNaN[tensor], ops.LeakyRelu[tensor], ops.LessEqual[tensor, tensor], ops.Less[tensor, tensor],
	ops.Log1p[tensor], ops.LogSoftmax[tensor], ops.Log[tensor], ops.MatMul[tensor, tensor], ops.MaxPool[tensor],
	ops.Max[tensor], ops.Maximum[tensor, tensor], ops.Mean[tensor], ops.Min[tensor], ops.Minimum[tensor, tensor],
	ops.Mod[tensor, tensor], ops.Mul[tensor, tensor], ops.Neg[tensor], ops.NewGenerator,
	ops.NotEqual[tensor, tensor], ops.Not[tensor], ops.OneHot[tensor], ops.OnesLike[tensor], ops.Or[tensor, tensor],
	ops.Pad[tensor], ops.Pow[tensor, tensor], ops.Prod[tensor], ops.Range[tensor, tensor, tensor],
	ops.Reciprocal[tensor], ops.Relu6[tensor], ops.Relu[tensor], ops.Reshape[tensor], ops.Round[tensor],
	ops.Rsqrt[tensor], ops.Shape[tensor], ops.Sigmoid[tensor], ops.Sign[tensor], ops.Sin[tensor], ops.Slice[tensor],
	ops.Softmax[tensor], ops.Softplus[tensor], ops.Split[tensor], ops.Sqrt[tensor], ops.Square[tensor],
	ops.SquaredDifference[tensor, tensor], ops.Squeeze[tensor], ops.Stack, ops.StopGradient[tensor],
	ops.Sub[tensor, tensor], ops.Sum[tensor], ops.Swish[tensor], ops.Switch[tensor], ops.Tan[tensor],
	ops.Tanh[tensor], ops.Tile[tensor], ops.TopK[tensor], ops.Transpose[tensor], ops.Unstack[tensor],
	ops.Where[tensor, tensor], ops.While[tensor], ops.ZerosLike[tensor],
	raw.Neg, raw.MatMul, raw.Unique, raw.Split, raw.NoOp,

	nn.BinaryCrossEntropy, nn.CausalMask, nn.CrossEntropy, nn.GlorotUniform, nn.HeNormal, nn.Huber, nn.MeanAbsoluteError,
	nn.MeanSquaredError, nn.NewAttention, nn.NewBatchNorm, nn.NewConv2D, nn.NewDense, nn.NewDropout, nn.NewEmbedding,
	nn.NewLSTM, nn.NewLayerNorm, nn.NewOptimizer, nn.NewParams, nn.Orthogonal, nn.Warmup,

	session.Load, session.LoadSavedModel, session.New, session.WithRuntime,
	models.Load, models.Open, models.WithRuntime,
	savedmodel.Load, savedmodel.Save[*savedmodel.Model], savedmodel.WithRuntime,
	checkpoint.Latest, checkpoint.Open, checkpoint.Save, checkpoint.SaveVariables,
	npy.Read, npy.ReadArchive, npy.Save, npy.Write, npy.WriteArchive, picture.Decode, picture.FromImage, picture.ToImage,
	serving.DecodeTensor, serving.EncodeTensor, cloudfs.New, cloudfs.Open, gpu.Attach,
	cluster.AutoParallel, cluster.Connect, cluster.NewServer, cluster.WithListener, cluster.WithMutualTLS,
	cluster.WithRuntimeOptions,
}

// saysNoNil matches the calls, by name and parameter, in which nil has a meaning or is not used yet, or in which
// another argument from soundValues is found wanting first. They must still not panic.
var saysNoNil = regexp.MustCompile(`^(` + strings.Join([]string{
	`runnel.(External|Poison) `, `.*\.WithProfile `, `runnel.Record 0`, `ops.Assert 3`, `cluster.AutoParallel 0`,
	`\*nn.Attention.Call [34]`, `nil .*\.(Close|Unpack|Functions|RunMetadata|WriteTimeline) `,
	`nil .*\.(AddFunctionDef|RemoveFunction) `,
}, "|") + `)`)

func nameOf(f any) string {
	name := path.Base(runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name())
	return strings.TrimSuffix(name, "[...]")
}

// soundValues returns a sound value of each type that the API takes or has methods on.
func soundValues(t *testing.T) []any {
	ctx, rt, x := t.Context(), runnel.New(), runnel.FromSlice([]float32{1, 2, 3, 4}, 2, 2)
	s, files := rt.Scope(ctx), modeltest.Files(t, "dense")
	p, v, traced := nn.NewParams(s, 1), runnel.NewVariable(s, x), runnel.Trace(ops.Neg[tensor])
	_, tape := runnel.Record(s, []tensor{x}, func(scope) []tensor { return nil })
	device := struct{ runnel.CustomDevice }{}
	model, server := op.Must(savedmodel.Load(ctx, files)), serving.New(serving.Options{})
	t.Cleanup(func() { _ = server.Close() })
	return []any{
		ctx, rt, s, x, v, traced, op.Must(traced.Function(s, x)), tape, new(runnel.Profile), runnel.NewOp("NoOp"),
		op.Must(rt.AddDevice("OWN:0", device)), device, runnel.Float32, ops.NewGenerator(s, 1),
		[]tensor{x}, []*runnel.Variable{v}, runnel.Named{"features": runnel.Zeros(runnel.Float32, 1, 4)},
		p, nn.SGD{}, nn.Constant(1), nn.Fill(0), nn.NewOptimizer(s, []*runnel.Variable{v}, nn.SGD{}, nn.Constant(1)),
		nn.NewDense(p.In("a"), 2, 2), nn.NewConv2D(p.In("b"), 2, 2, 1), nn.NewEmbedding(p.In("c"), 2, 2),
		nn.NewDropout(p.In("d"), 0.5), nn.NewLayerNorm(p.In("e"), 2), nn.NewBatchNorm(p.In("f"), 2),
		nn.NewLSTM(p.In("g"), 2, 2), nn.NewAttention(p.In("h"), 2, 1, 2),
		session.NewGraph(), session.New(session.NewGraph()), model, model.Signature(""), files,
		op.Must(checkpoint.Open(files, "variables/variables")), server, cluster.Group{Key: 1, Size: 1},
		cluster.Spec{Jobs: map[string][]string{"worker": {"127.0.0.1:0"}}, Job: "worker"},
		bytes.NewReader(nil), new(bytes.Buffer), image.NewGray(image.Rect(0, 0, 1, 1)),
		"CPU", 1, true, []int{2, 2}, []string{"serve"},
	}
}

// sampleOf returns a value that is not nil.
func sampleOf(want reflect.Type, values []any) reflect.Value {
	if i := slices.IndexFunc(values, func(v any) bool { return reflect.TypeOf(v).AssignableTo(want) }); i >= 0 {
		return reflect.ValueOf(values[i])
	}
	if want.Kind() != reflect.Func {
		return reflect.Zero(want)
	}
	return reflect.MakeFunc(want, func([]reflect.Value) (results []reflect.Value) {
		for result := range want.Outs() {
			results = append(results, sampleOf(result, values))
		}
		return results
	})
}

// failures returns the errors that a result holds, or would give in use, and whether it is of a kind that can.
func failures(result any) (text string, can bool) {
	x := runnel.Scalar[float32](1)
	switch v := result.(type) {
	case *error:
		return fmt.Sprint(*v, "."), true
	case *tensor:
		return fmt.Sprint(*v), true
	case *[]tensor:
		return fmt.Sprint(*v), len(*v) > 0
	case **runnel.Variable:
		return fmt.Sprint((*v).Err()), true
	case *scope:
		return fmt.Sprint(ops.Neg(*v, x)), true
	case **runnel.Runtime:
		return fmt.Sprint(ops.Neg((*v).Scope(context.Background()), x)), true
	case **runnel.Func[tensor, tensor]:
		return fmt.Sprint((*v).Call(runnel.New().Scope(context.Background()), x)), true
	case **session.Session:
		return fmt.Sprint(cmp.Or(*v, session.New(session.NewGraph())).Extend(nil)), true
	}
	return "", false
}

// callWithNil calls f with nil for one parameter, and reports unless the results say so.
func callWithNil(t *testing.T, name string, f reflect.Value, at int, values []any) {
	defer func() {
		if p := recover(); p != nil {
			t.Errorf("%s panics: %v", name, p)
		}
	}()
	var args []reflect.Value
	for i, param := range slices.Collect(f.Type().Ins()) {
		variadic := f.Type().IsVariadic() && i == f.Type().NumIn()-1
		switch {
		case i == at && variadic:
			args = append(args, reflect.Zero(param.Elem()))
		case i == at:
			args = append(args, reflect.Zero(param))
		case !variadic:
			args = append(args, sampleOf(param, values))
		case param.Elem() == reflect.TypeFor[tensor]():
			args = append(args, sampleOf(param.Elem(), values))
		}
	}
	all, can := "", false
	for _, result := range f.Call(args) {
		held := reflect.New(result.Type())
		held.Elem().Set(result)
		text, fails := failures(held.Interface())
		all, can = all+text, can || fails
	}
	if can && !strings.Contains(strings.ReplaceAll(all, "<nil>", ""), "nil") && !saysNoNil.MatchString(name) {
		t.Errorf("%s gives %s", name, all)
	}
}

func TestNilIsAnError(t *testing.T) {
	values := soundValues(t)
	t.Chdir(t.TempDir())
	each := func(name string, f reflect.Value, first int) {
		for i := first; i < f.Type().NumIn(); i++ {
			param := f.Type().In(i)
			if f.Type().IsVariadic() && i == f.Type().NumIn()-1 {
				param = param.Elem()
			}
			if k := param.Kind(); k == reflect.Pointer || k == reflect.Func || k == reflect.Interface {
				callWithNil(t, fmt.Sprint(name, " ", i), f, i, values)
			}
		}
	}
	for _, f := range takeNil {
		if name := nameOf(f); name == "gpu.Attach" { // with a runtime, it would look for a plugin
			callWithNil(t, name, reflect.ValueOf(f), 0, values)
		} else {
			each(name, reflect.ValueOf(f), 0)
		}
	}
	ours := regexp.MustCompile(`^\*?(runnel|ops|nn|session|models|checkpoint|serving|cluster)\.`)
	for _, v := range values {
		kind := reflect.TypeOf(v)
		for m := range kind.Methods() {
			name := kind.String() + "." + m.Name
			if !ours.MatchString(name) || slices.Contains([]string{"Format", "ServeHTTP", "RegisterGRPC"}, m.Name) {
				continue // only fmt, net/http and grpc have the arguments of those
			}
			if kind.Kind() == reflect.Pointer && strings.HasPrefix(name, "*runnel.") && kind.Elem().Name() != "Op" {
				callWithNil(t, "nil "+name+" ", m.Func, 0, values)
			}
			each(name, m.Func, 1)
		}
	}
}

func TestEveryFunctionThatTakesNilIsTried(t *testing.T) {
	tried := map[string]bool{}
	for _, f := range takeNil {
		tried[nameOf(f)] = true
	}
	takesNil := regexp.MustCompile(`(?m)^func (\w+)(\[.*?\])?\([^)]*(\*|func|Option\b|context\.|io\.|fs\.FS|error)`)
	for _, record := range op.Must(fs.Glob(root, "api/go/*.txt")) {
		pkg := strings.TrimSuffix(path.Base(record), ".txt")
		for _, match := range takesNil.FindAllSubmatch(op.Must(fs.ReadFile(root, record)), -1) {
			if name := pkg + "." + string(match[1]); !tried[name] && pkg != "raw" {
				t.Errorf("add %s to takeNil", name)
			}
		}
	}
}
