package neural_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// hotCalls returns functions that run the tuned kernels as a warm plan does: with known shapes and pooled memory.
func hotCalls(t testing.TB) map[string]func() {
	x, y, c := single(1, 64, 26, 26, 32), single(2, 64, 13, 13, 32), single(3, 32)
	logits, row, w, norm := single(1, 512, 1024), single(2, 1024), window(2, 2, "VALID"), op.Attrs{"epsilon": 2}
	calls := map[string]func(){}
	add := func(name string, attrs op.Attrs, in ...dense.Tensor) {
		var types []dense.DType
		var facts []op.Fact
		for _, input := range in {
			types, facts = append(types, input.DType()), append(facts, op.FactOf(input))
		}
		n := op.Must(op.Bind(name, attrs, types))
		shapes, _, err := n.InferShapes(facts)
		call := &op.Call{
			Node: n, Env: op.NewEnv(t.Context()), In: in, Out: make(tensors, len(shapes)),
			Pool: new(dense.Pool), Known: op.Must(shapes, err),
		}
		if calls[name] != nil {
			name += "/" + in[0].Type()
		}
		calls[name] = func() {
			op.Must(0, call.Run(op.Must(n.Kernel())))
			for _, out := range call.Out {
				call.Pool.Release(out)
			}
			clear(call.Out)
		}
	}
	add("Softmax", nil, logits)
	add("LogSoftmax", nil, logits)
	add("SparseSoftmaxCrossEntropyWithLogits", nil, logits, dense.New(dense.Int64, 512))
	add("Softmax", nil, single(1, 6000, 10))
	add("LogSoftmax", nil, random(1, 512, 100))
	add("SparseSoftmaxCrossEntropyWithLogits", nil, single(1, 256, 10), dense.New(dense.Int32, 256))
	add("_LayerNorm", norm, logits, row, row)
	add("MaxPool", w, x)
	add("MaxPoolGrad", w, x, y, y)
	add("AvgPool", w, x)
	add("AvgPoolGrad", w, ints(x.Shape()...), y)
	add("FusedBatchNormV3", norm, x, c, c, c, c)
	add("FusedBatchNormGradV3", norm, x, x, c, c, c, c)
	return calls
}

func TestWarmKernelsDoNotAllocate(t *testing.T) {
	for name, call := range hotCalls(t) {
		n := testing.AllocsPerRun(1, call)
		for try := 0; n > 0 && try < 100; try++ { // The race detector makes pools drop some of what they are given.
			n = testing.AllocsPerRun(1, call)
		}
		if n > 0 {
			t.Errorf("%s allocated %v times per run", name, n)
		}
	}
}

func BenchmarkKernels(b *testing.B) {
	for name, call := range hotCalls(b) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				call()
			}
		})
	}
}
