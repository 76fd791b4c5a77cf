package fuse_test

import (
	"math"
	"runtime"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func TestMaskedKeysCountWhereTheyWouldUnfused(t *testing.T) {
	const n = 70
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	masks := map[string]func(query, key int) bool{
		"padding":       func(_, key int) bool { return key < 40 },
		"a window":      func(query, key int) bool { return key <= query && key > query-9 },
		"holes":         func(query, key int) bool { return key > 3 && key < 60 && (query+key)%3 > 0 },
		"an empty row":  func(query, key int) bool { return key < 40 && query != 5 },
		"both padded":   func(query, key int) bool { return key > 2 && key < 40 && query < 40 },
		"nothing kept":  func(_, _ int) bool { return false },
		"whole queries": func(query, _ int) bool { return query < 50 },
	}
	for name, keeps := range masks {
		keep := dense.New(dense.Bool, n, n)
		for i := range n * n {
			dense.Data[bool](keep)[i] = keeps(i/n, i%n)
		}
		t.Run(name, func(t *testing.T) {
			for _, fill := range []float32{-1e9, -inf, -1500, -20, 1, nan} {
				b := graphtest.New(t)
				q, k, v := b.Input(dense.Float32, 1, n, 4), b.Input(dense.Float32, 1, n, 4), b.Input(dense.Float32, 1, n, 4)
				mask := b.Input(dense.Bool, n, n)
				added := b.Op("SelectV2", mask, 0.0, dense.Scalar(fill))
				b.Outputs = edges{
					b.Op("SelectV2", mask, b.Op("BatchMatMulV2", q, k, op.Attrs{"adj_y": true}), dense.Scalar(fill)),
					b.Op("AddV2", b.Op("BatchMatMulV2", k, q, op.Attrs{"adj_y": true}), added),
				}
				for i, scores := range b.Outputs {
					b.Outputs[i] = b.Op("BatchMatMulV2", b.Op("Softmax", scores), v)
				}
				for spoilt := range 3 {
					for _, last := range []float32{0.5, 1e12, nan, inf} {
						in := []dense.Tensor{optest.Random(1, dense.Float32, 1, n, 4), optest.Random(2, dense.Float32, 1, n, 4), weights(1, n, 4), keep}
						dense.Data[float32](in[spoilt])[4*n-1] = last
						optimizetest.Agree(t, b, 1e-3, in...)
					}
				}
			}
		})
	}
}

func TestSplitSentencesKeepTheirBatchSize(t *testing.T) {
	b := graphtest.New(t)
	split := b.Node("StringSplitV2", b.Input(dense.String, 3), dense.Scalar("")).Outs()
	ids := b.Op("StridedSlice", split[0], []int{0, 0}, []int{0, 1}, []int{1, 1},
		op.Attrs{"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 2})
	rows := b.Op("StridedSlice", split[2], []int{0}, []int{1}, []int{1}, op.Attrs{"shrink_axis_mask": 1})
	b.Outputs = edges{b.Op("RaggedTensorToTensor", []int{-1, 2}, b.Op("StringLength", split[1]), 0, rows, ids,
		op.Attrs{"row_partition_types": []string{"FIRST_DIM_SIZE", "VALUE_ROWIDS"}})}
	optimizetest.Agree(t, b, 0, dense.Of([]string{"a bb ccc", "dddd", ""}))
	if g := optimizetest.Optimized(t, b, optimize.Options{}); !g.Outputs[0].Shape().Equal(op.Dims(3, 2)) {
		t.Errorf("the result should have the shape [3,2]:\n%s", g)
	}
}

func TestSequenceKernelsGiveTheSameBitsOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	check := func(name string, attrs op.Attrs, in ...dense.Tensor) {
		t.Helper()
		runtime.GOMAXPROCS(1)
		want := op.Must(op.Eval(nil, name, attrs, in...))
		for _, threads := range []int{2, 5} {
			runtime.GOMAXPROCS(threads)
			for i, got := range op.Must(op.Eval(nil, name, attrs, in...)) {
				if !dense.Equal(got, want[i]) {
					t.Errorf("%s of %s: output %d differs on %d threads", name, dense.Types(in), i, threads)
				}
			}
		}
	}
	for _, gates := range [][]int{{0}, {0, 1, 2}, {0, 1, 2, 3}} {
		for _, size := range [][2]int{{1, 300}, {3, 300}, {5, 100}, {101, 40}} {
			batch, units, width := size[0], size[1], len(gates)*size[1]
			in := []dense.Tensor{weights(9, batch, 70), weights(70, width), weights(width), weights(units, width), positive(width)}
			if in = append(in, weights(batch, units)); len(gates) == fused.LSTMCell {
				in = append(in, weights(batch, units))
			}
			attrs := op.Attrs{"N": len(in) - 5, "M": 0, "recurrence": fused.Recurrence{Gates: gates}}
			check("_Recurrent", attrs, in...)
			attrs["other"] = fused.Recurrence{Gates: gates, In: fused.Walk{Reversed: true}}
			check("_RecurrentPair", attrs, append(in, in...)...)
		}
	}
	relu := vec.Activation{Kind: vec.KindClamp, Beta: 6}
	check("_DenseStack", op.Attrs{"N": 3, "activations": []vec.Activation{relu, relu, {}}}, weights(301, 40),
		weights(40, 256).Constant(), weights(256, 256).Constant(), weights(256, 1).Constant(), weights(256), weights(0), weights(1))
	axes, heads := []int{0, 2, 1, 3}, weights(1, 200, 3, 16)
	check("_Attention", op.Attrs{"N": 0, "M": 0, "scale": float32(0.3), "axes": fused.AttentionAxes{Q: axes, K: axes, V: axes, Y: axes}},
		heads, heads, heads)
}
