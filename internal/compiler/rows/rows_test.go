package rows_test

import (
	"math"
	"os"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/compiler/rows"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
	"github.com/runnel-ml/runnel/savedmodel"
)

type (
	scope  = *runnel.Scope
	tensor = *runnel.Tensor
	layer  = func(s scope, x tensor) tensor
)

func numbers(shape ...int) tensor {
	values := make([]float32, runnel.Shape(shape).Size())
	for i := range values {
		values[i] = float32(math.Sin(float64(i * i)))
	}
	return runnel.FromSlice(values, shape...)
}

func ints(values ...int32) tensor { return runnel.FromSlice(values) }

func count(s scope, x tensor) tensor {
	return ops.Gather(s, ops.Shape(s, x), runnel.Scalar[int32](0), 0)
}

// shape returns the number of x's rows, followed by some sizes.
func shape(s scope, x tensor, rest ...int32) tensor {
	return ops.Concat(s, 0, ops.Reshape(s, count(s, x), 1), ints(rest...))
}

func prove(t *testing.T, s scope, f layer) error {
	t.Helper()
	traced, err := runnel.Trace(f, runnel.TraceShapes(runnel.Shape{runnel.Open, 4, 4})).Function(s, numbers(4, 4, 4))
	if err != nil {
		t.Fatal(err)
	}
	return rows.Independent(op.Must((*eager.Function)(traced).Graph()), 1)
}

// loop applies a step three times.
func loop(s scope, x tensor, step layer) tensor {
	return ops.While(s, []tensor{runnel.Scalar[int32](0), x},
		func(s scope, v []tensor) tensor { return ops.Less(s, v[0], 3) },
		func(s scope, v []tensor) []tensor { return []tensor{ops.Add(s, v[0], 1), step(s, v[1])} })[1]
}

// Every axis has four places, so that mistaking one for another still runs.
func TestProvedGraphsKeepRowsApart(t *testing.T) {
	s, x := runnel.New().Scope(t.Context()), numbers(4, 4, 4)
	for name, f := range map[string]layer{
		"dense": func(s scope, x tensor) tensor {
			return ops.Tanh(s, ops.Add(s, ops.MatMul(s, x, numbers(4, 4)), numbers(4)))
		},
		"attention": func(s scope, x tensor) tensor { return ops.Softmax(s, ops.Einsum(s, "bqd,bkd->bqk", x, x)) },
		"centred":   func(s scope, x tensor) tensor { return ops.Sub(s, x, ops.Mean(s, x, ops.Along(1, 2), ops.KeepDims())) },
		"merged": func(s scope, x tensor) tensor {
			return ops.Reshape(s, ops.MatMul(s, ops.Reshape(s, x, -1, 4), numbers(4, 4)), -1, 16)
		},
		"time first": func(s scope, x tensor) tensor { return ops.Sum(s, ops.Transpose(s, x, 1, 0, 2), ops.Along(0)) },
		"token": func(s scope, x tensor) tensor {
			return ops.Concat(s, 1, raw.Tile(s, numbers(1, 1, 4), shape(s, x, 1, 1)), x)
		},
		"state": func(s scope, x tensor) tensor {
			zeros := raw.Fill(s, shape(s, x, 4, 4), runnel.Scalar[float32](0))
			return loop(s, zeros, func(s scope, h tensor) tensor { return ops.Tanh(s, ops.Add(s, ops.MatMul(s, h, x), x)) })
		},
		"dilated": func(s scope, x tensor) tensor {
			none := ops.Reshape(s, ints(0, 0), 1, 2)
			return raw.BatchToSpaceND(s, ops.Square(s, raw.SpaceToBatchND(s, x, ints(2), none)), ints(2), none)
		},
	} {
		if err := prove(t, s, f); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		var alone []tensor
		for _, row := range ops.Split(s, x, 0, 4) {
			alone = append(alone, f(s, row))
		}
		got, want := op.Must(runnel.Data[float32](f(s, x))), op.Must(runnel.Data[float32](ops.Concat(s, 0, alone...)))
		if !slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-5 }) {
			t.Errorf("%s: the batch gives %v, and its rows %v", name, got, want)
		}
	}
}

func TestMixingIsNotProved(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	for name, f := range map[string]layer{
		"centred":     func(s scope, x tensor) tensor { return ops.Sub(s, x, ops.Mean(s, x, ops.Along(0))) },
		"clipped":     func(s scope, x tensor) tensor { return ops.Div(s, x, ops.Maximum(s, ops.Max(s, x), 1e9)) },
		"counted":     func(s scope, x tensor) tensor { return ops.Mul(s, x, ops.Cast(s, count(s, x), runnel.Float32)) },
		"by position": func(s scope, x tensor) tensor { return ops.Add(s, x, numbers(4, 1, 1)) },
		"transposed":  func(s scope, x tensor) tensor { return ops.Transpose(s, x, 1, 0, 2) },
		"crossed":     func(s scope, x tensor) tensor { return ops.Add(s, x, ops.Transpose(s, x, 1, 0, 2)) },
		"broadcast":   func(s scope, x tensor) tensor { return ops.Add(s, x, ops.Sum(s, x, ops.Along(2))) },
		"reversed":    func(s scope, x tensor) tensor { return raw.ReverseV2(s, x, ints(-3)) },
		"running":     func(s scope, x tensor) tensor { return raw.Cumsum(s, x, runnel.Scalar[int32](0)) },
		"contracted":  func(s scope, x tensor) tensor { return ops.Einsum(s, "aqd,bqd->ab", x, x) },
		"diagonal":    func(s scope, x tensor) tensor { return ops.Einsum(s, "bbd->bd", x) },
		"spread":      func(s scope, x tensor) tensor { return ops.Max(s, ops.Einsum(s, "bqd->bb", x), ops.Along(1)) },
		"softmax":     func(s scope, x tensor) tensor { return ops.Softmax(s, ops.Sum(s, x, ops.Along(1, 2))) },
		"paired": func(s scope, x tensor) tensor {
			return ops.Reshape(s, ops.Softmax(s, ops.Reshape(s, x, -1, 32)), -1, 16)
		},
		"dealt":      func(s scope, x tensor) tensor { return ops.Transpose(s, ops.Reshape(s, x, 16, -1), 1, 0) },
		"time first": func(s scope, x tensor) tensor { return ops.Reshape(s, ops.Transpose(s, x, 1, 0, 2), -1, 16) },
		"gathered":   func(s scope, x tensor) tensor { return ops.Gather(s, x, ints(1, 0, 3, 2), 0) },
		"squeezed":   func(s scope, x tensor) tensor { return raw.Squeeze(s, x) },
		"stride": func(s scope, x tensor) tensor {
			return raw.StridedSlice(s, x, ints(0), ints(0), ints(-1), runnel.Attrs{"begin_mask": 1, "end_mask": 1})
		},
		"left in tiles": func(s scope, x tensor) tensor {
			return raw.SpaceToBatchND(s, x, ints(2), ops.Reshape(s, ints(0, 0), 1, 2))
		},
		"later rounds": func(s scope, x tensor) tensor {
			return loop(s, x, func(s scope, h tensor) tensor { return ops.Transpose(s, h, 1, 2, 0) })
		},
		"rounds by rows": func(s scope, x tensor) tensor {
			return ops.While(s, []tensor{count(s, x), x},
				func(s scope, v []tensor) tensor { return ops.Greater(s, v[0], 0) },
				func(s scope, v []tensor) []tensor { return []tensor{ops.Sub(s, v[0], 1), ops.Tanh(s, v[1])} })[1]
		},
	} {
		if prove(t, s, f) == nil {
			t.Errorf("%s was proved", name)
		}
	}
}

func TestSavedModels(t *testing.T) {
	for _, name := range []string{"dense", "vocabulary"} {
		model := op.Must(savedmodel.Load(t.Context(), os.DirFS(modeltest.Path(t, "models/"+name))))
		g := op.Must((*eager.Function)(op.Must(model.Signature("").Function())).Graph())
		if err := rows.Independent(g, len(g.Inputs)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
