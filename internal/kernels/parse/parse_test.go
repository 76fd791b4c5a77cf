package parse_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/example"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

type attrs = op.Attrs

var call = optest.Call

func vector[T dense.Element](values ...T) dense.Tensor { return dense.Of(values) }

type types = []dense.DType

func in(tensors ...dense.Tensor) []dense.Tensor { return tensors }

var (
	first = example.Record{
		"s": example.Bytes("a", "b"), "d": example.Floats(1, 2), "v": example.Ints(1, -2), "r": example.Ints(7),
	}.Serialize()
	second = example.Record{"other": example.Floats(5), "v": example.Ints(3), "d": {}}.Serialize()

	everyLayout = attrs{
		"num_sparse": 1, "sparse_types": types{dense.String}, "dense_shapes": [][]int{{2}, {-1}},
		"ragged_value_types": types{dense.Int64}, "ragged_split_types": types{dense.Int32},
	}
)

func everyLayoutInputs(records, floatDefault dense.Tensor) []dense.Tensor {
	return in(records, vector[string](), vector("s"), vector("d", "v"), vector("r"), floatDefault, vector[int64](9))
}

func TestExamples(t *testing.T) {
	zeros := vector[float32](0, 0)
	// A float list whose two values are separate fields, in an entry whose value comes before its key.
	const unpacked = "\n\x13\n\x11\x12\x0c\x12\n\r\x00\x00\x80?\r\x00\x00\x00@\n\x01d"
	parse := func(records dense.Tensor) optest.Case {
		return call("ParseExampleV2", everyLayout, everyLayoutInputs(records, zeros)...)
	}
	optest.Table(t,
		parse(vector(first, second)).Gives(`[[0 0] [0 1]] ["a" "b"] [2 2] [[1 2] [0 0]] [[1 -2] [3 9]] [7] [0 1 1]`),
		parse(dense.Scalar(first)).Gives(`[[0] [1]] ["a" "b"] [2] [1 2] [1 -2] [7] []`),
		parse(dense.Scalar(second+first)).Gives(`[[0] [1]] ["a" "b"] [2] [1 2] [1 -2] [7] []`),
		parse(dense.Scalar(unpacked)).Gives(`[] [] [0] [1 2] [] [] []`),
		parse(vector[string]()).Gives(`[] [] [0 0] [] [] [] [0]`),
		parse(vector(example.Record{"d": example.Floats(1)}.Serialize())).Fails("shape [2] needs 2"),
		parse(vector(example.Record{"s": example.Ints(1)}.Serialize())).Fails("it holds int64, want string"),
		parse(vector(first[:len(first)-1])).Fails("not a serialized tf.Example"),
	)
}

func TestThreadsChangeNoResult(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	records := slices.Repeat([]string{first, second, "", first}, 2001)
	inputs := everyLayoutInputs(dense.Of(records), vector[float32](0, 0))
	want := optest.Run(t, "ParseExampleV2", everyLayout, inputs...)
	runtime.GOMAXPROCS(3)
	for i, got := range optest.Run(t, "ParseExampleV2", everyLayout, inputs...) {
		if !dense.Equal(got, want[i]) {
			t.Errorf("output %d is %v, want %v", i, got, want[i])
		}
	}
	records[4000], records[8000] = "bad", "bad"
	optest.Fails(t, status.InvalidArgument, "record 4000:", "ParseExampleV2", everyLayout, inputs...)
}

func TestIntegersOfEveryLength(t *testing.T) {
	var want []int64
	for shift := range 64 {
		want = append(want, 1<<shift, 1<<shift-1)
	}
	record := example.Record{"r": example.Ints(want...)}.Serialize()
	got := optest.Run(t, "ParseExampleV2", everyLayout, everyLayoutInputs(vector(record), vector[float32](0, 0))...)[5]
	if !dense.Equal(got, dense.Of(want)) {
		t.Errorf("got %v", got)
	}
}

func TestMissingFeatureIsNamed(t *testing.T) {
	inputs := everyLayoutInputs(vector(first, second), vector[float32]())
	_, err := op.Eval(op.NewEnv(t.Context()), "ParseExampleV2", everyLayout, inputs...)
	if want := `record 1: feature "d": it is required`; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %s", err, want)
	}
}

func TestKeysMayChangeBetweenCalls(t *testing.T) {
	ints := attrs{"Nsparse": 0, "Ndense": 1, "sparse_types": types{}, "dense_shapes": [][]int{{-1}}}
	n := op.Must(op.Bind("ParseExample", ints, types{dense.String, dense.String, dense.String, dense.Int64}))
	for key, want := range map[string][]int64{"v": {1, -2}, "r": {7}} {
		out, err := n.Eval(op.NewEnv(t.Context()), in(vector(first), vector(""), dense.Scalar(key), vector[int64](0)))
		if err != nil {
			t.Fatal(err)
		}
		optest.Close(t, out[0], dense.Of(want, 1, len(want)), 0)
	}
}

func TestSequences(t *testing.T) {
	record := example.Sequence{Lists: map[string][]example.Feature{
		"d": {example.Ints(1), example.Ints(2)}, "s": {{}, example.Bytes("a")},
	}}.Serialize()
	lists := func(optional ...string) attrs {
		return attrs{
			"feature_list_dense_missing_assumed_empty": optional,
			"context_sparse_keys":                      []string{}, "context_dense_keys": []string{},
			"Nfeature_list_sparse": 1, "feature_list_sparse_keys": []string{"s"},
			"feature_list_sparse_types": types{dense.String},
			"Nfeature_list_dense":       1, "feature_list_dense_keys": []string{"d"},
			"feature_list_dense_types": types{dense.Int64}, "feature_list_dense_shapes": [][]int{{}},
		}
	}
	optest.Table(t,
		call("ParseSequenceExample", lists("d"), vector(record, ""), vector[string]()).
			Gives(`[[0 1 0]] ["a"] [2 2 1] [[1 2] [0 0]] [2 0]`),
		call("ParseSequenceExample", lists(), vector(record, ""), vector[string]()).
			Fails("it is required, but missing"),
	)
}

func TestTensorsRoundTrip(t *testing.T) {
	for _, x := range in(vector("a", ""), optest.Random(1, dense.Float16, 2, 3), dense.Scalar(true)) {
		stored := optest.Run(t, "SerializeTensor", nil, x)[0]
		optest.Close(t, optest.Run(t, "ParseTensor", attrs{"out_type": x.DType()}, stored)[0], x, 0)
		optest.Fails(t, status.InvalidArgument, "want int8", "ParseTensor", attrs{"out_type": dense.Int8}, stored)
	}
}

func TestJSON(t *testing.T) {
	json := dense.Scalar(`{"features": {"feature": {"n": {"int64_list": {"value": [1, 2]}}}}}`)
	want := dense.Scalar(example.Record{"n": example.Ints(1, 2)}.Serialize())
	optest.Close(t, optest.Run(t, "DecodeJSONExample", nil, json)[0], want, 0)
	optest.Fails(t, status.InvalidArgument, "not a tf.Example in JSON", "DecodeJSONExample", nil, dense.Scalar("{"))
}

func BenchmarkBatchOf256(b *testing.B) {
	inputs := everyLayoutInputs(dense.Of(slices.Repeat([]string{first}, 256)), vector[float32](0, 0))
	run := optest.Warm(b, "ParseExampleV2", everyLayout, inputs...)
	for b.Loop() {
		run()
	}
}
