package fuzz

import (
	"compress/gzip"
	"compress/zlib"
	"context"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel/cluster"
	"github.com/runnel-ml/runnel/example"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/dev/fuzz/fuzztest"
	"github.com/runnel-ml/runnel/internal/format/bundle"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/grant"
	"github.com/runnel-ml/runnel/internal/op/opspec"
	"github.com/runnel-ml/runnel/internal/op/optest"
	"github.com/runnel-ml/runnel/internal/runtime/device"
)

func eval(env *op.Env, name string, attrs op.Attrs, inputs ...dense.Tensor) error {
	outputs, err := op.Eval(env, name, attrs, inputs...)
	if err != nil {
		return err
	}
	return fuzztest.Sound(outputs...)
}

// kernel returns a reader that gives its data to an op, as a string ahead of the other inputs.
func kernel(name string, attrs op.Attrs, others ...dense.Tensor) fuzztest.Reader {
	return func(ctx context.Context, data []byte) error {
		return eval(op.NewEnv(ctx), name, attrs, slices.Insert(slices.Clone(others), 0, dense.Scalar(string(data)))...)
	}
}

// batched is kernel for a vector of strings, which are the fields numbered 1 of the data.
func batched(name string, attrs op.Attrs, others ...dense.Tensor) fuzztest.Reader {
	return func(ctx context.Context, data []byte) error {
		var records []string
		for record := range tfpb.Raw(data).All(1) {
			records = append(records, string(record))
		}
		return eval(op.NewEnv(ctx), name, attrs, slices.Insert(slices.Clone(others), 0, dense.Of(records))...)
	}
}

func batch(records ...string) (data tfpb.Raw) {
	for _, record := range records {
		data = data.With(1, []byte(record))
	}
	return data
}

func vector[T dense.Element](values ...T) dense.Tensor { return dense.Of(values) }

type types = []dense.DType

func addExamples(t *fuzztest.Target) {
	record := example.Record{
		"s": example.Bytes("a", "b"), "d": example.Floats(1, 2), "v": example.Ints(1, -2), "r": example.Ints(7),
	}
	other := example.Record{"other": example.Floats(5), "v": example.Ints(3), "d": {}}.Serialize()
	const unpacked = "\n\x13\n\x11\x12\x0c\x12\n\r\x00\x00\x80?\r\x00\x00\x00@\n\x01d"
	layout := op.Attrs{
		"num_sparse": 1, "sparse_types": types{dense.String}, "dense_shapes": [][]int{{2}, {-1}},
		"ragged_value_types": types{dense.Int64}, "ragged_split_types": types{dense.Int32},
	}
	keys := []dense.Tensor{
		vector[string](), vector("s"), vector("d", "v"), vector("r"), vector[float32](0, 0), vector[int64](9),
	}
	t.AddText("an Example", kernel("ParseExampleV2", layout, keys...), record.Serialize(), other, unpacked)
	t.Add("Examples", batched("ParseExampleV2", layout, keys...), batch(record.Serialize(), other, unpacked))

	sequence := example.Sequence{Context: record, Lists: map[string][]example.Feature{
		"d": {example.Ints(1, 2), example.Ints(3, 4)}, "s": {{}, example.Bytes("a")}, "r": {example.Floats(1, 2, 3)},
	}}.Serialize()
	t.Add("SequenceExamples", batched("ParseSequenceExampleV2", op.Attrs{
		"Ncontext_sparse": 1, "context_sparse_types": types{dense.String}, "context_dense_shapes": [][]int{{2}},
		"context_ragged_value_types": types{dense.Int64}, "context_ragged_split_types": types{dense.Int64},
		"Nfeature_list_sparse": 1, "feature_list_sparse_types": types{dense.String},
		"Nfeature_list_dense": 1, "feature_list_dense_types": types{dense.Int64}, "feature_list_dense_shapes": [][]int{{2}},
		"feature_list_ragged_value_types": types{dense.Float32}, "feature_list_ragged_split_types": types{dense.Int32},
	}, vector[string](), vector("s"), vector("d"), vector("r"), vector("s"), vector("d"), vector("r"), vector(true),
		vector[float32](0, 0)), batch(sequence), batch(sequence, "", sequence))
	t.AddText("an Example as JSON", kernel("DecodeJSONExample", nil),
		`{"features": {"feature": {"n": {"int64_list": {"value": [1, 2]}}, "b": {"bytesList": {"value": ["YQ=="]}}}}}`)
}

// readTensor reads a TensorProto, and checks that both of its encodings are read as the same tensor.
func readTensor(_ context.Context, data []byte) error {
	var p tfpb.TensorProto
	if err := tfpb.Unmarshal(data, &p); err != nil {
		return err
	}
	t, err := wire.Tensor(&p)
	if err != nil || t.DType().IsBoxed() && t.DType() != dense.String || t.Len() > 1000 { // a large one is slow to print
		return err
	}
	for _, write := range []func(dense.Tensor) (*tfpb.TensorProto, error){wire.TensorProto, wire.TensorProtoValues} {
		if again, err := wire.Tensor(op.Must(write(t))); err != nil || again.Type() != t.Type() ||
			again.String() != t.String() {
			return fuzztest.Wrong("%s %s did not survive being written: %v", t.Type(), t, err)
		}
	}
	return fuzztest.Sound(t)
}

func readAttr(_ context.Context, data []byte) error {
	var p tfpb.AttrValue
	if err := tfpb.Unmarshal(data, &p); err != nil {
		return err
	}
	value, err := wire.Attr(&p, op.Attrs{"T": dense.Float32})
	if err == nil {
		_, err = wire.AttrProto(value)
	}
	return err
}

func addTensors(t *fuzztest.Target) {
	stored := func(t dense.Tensor) []byte { return marshal(op.Must(wire.TensorProto(t))) }
	for _, dtype := range (types{dense.Float32, dense.Float16, dense.Int8, dense.Uint64, dense.Bool, dense.Complex128}) {
		x := optest.Counting(2, 3).As(dtype)
		t.Add("a TensorProto", readTensor, stored(x), marshal(op.Must(wire.TensorProtoValues(x))))
	}
	t.Add("a TensorProto", readTensor, stored(vector("a", "bc")),
		encode(new(tfpb.TensorProto), `dtype: DT_STRING tensor_shape {dim {size: 2}} tensor_content: "\1\2abc"`))
	t.Add("ParseTensor", kernel("ParseTensor", op.Attrs{"out_type": dense.Int32}), stored(optest.Ints(1, 2)))
	for _, text := range []string{
		`list {shape {dim {size: -1}} shape {unknown_rank: true}}`, `list {i: [1, 2]}`, `list {type: [1, 3]}`,
		`list {func {name: "f" attr {key: "T" value {placeholder: "T"}} attr {key: "s" value {s: "a"}}}}`,
		`list {tensor {dtype: DT_INT32 int_val: 1}}`,
	} {
		t.Add("an AttrValue", readAttr, encode(new(tfpb.AttrValue), text))
	}
	sparse := []string{
		string(stored(dense.Of([]int64{0, 1, 2, 0}, 2, 2))), string(stored(vector[float32](5, 6))),
		string(stored(vector[int64](3, 2))),
	}
	t.Add("sparse tensors", func(ctx context.Context, data []byte) error {
		var parts []string
		for part := range tfpb.Raw(data).All(1) {
			parts = append(parts, string(part))
		}
		rows := len(parts) / 3
		return eval(op.NewEnv(ctx), "DeserializeSparse", op.Attrs{"dtype": dense.Float32},
			dense.Of(parts[:3*rows]).Reshape([]int{rows, 3}))
	}, batch(sparse...), batch(slices.Repeat(sparse, 2)...))
}

func readVocabulary(ctx context.Context, data []byte) error {
	env := op.NewEnv(ctx)
	env.Files = grant.Read{FS: fstest.MapFS{"words": {Data: data}}}
	table, err := op.Eval(env, "AnonymousHashTable", op.Attrs{"key_dtype": dense.String, "value_dtype": dense.Int64})
	if err != nil {
		return err
	}
	return eval(env, "InitializeTableFromTextFileV2", op.Attrs{"key_index": 0, "value_index": 1},
		table[0], dense.Scalar("words"))
}

func addStrings(t *fuzztest.Target, wav dense.Tensor) {
	columns := []dense.Tensor{vector("?"), vector[int32](7), vector[float64]()}
	t.AddText("DecodeCSV", kernel("DecodeCSV", nil, columns...), `"a,""b",,1.5`, "x, -2 ,1e3")
	t.AddText("DecodeCSV", kernel("DecodeCSV",
		op.Attrs{"select_cols": []int{0, 2, 3}, "use_quote_delim": false, "na_value": "NA"}, columns...), `",x,NA,2,y`)
	for _, dtype := range (types{dense.Float32, dense.Int64, dense.Uint32}) {
		t.AddText("StringToNumber", kernel("StringToNumber", op.Attrs{"out_type": dtype}), " 123 ")
	}
	t.AddText("DecodeWav", kernel("DecodeWav", nil), dense.Data[string](wav)[0])
	t.AddText("DecodeWav", kernel("DecodeWav", op.Attrs{"desired_channels": 3, "desired_samples": 5}),
		dense.Data[string](wav)[0])
	t.AddText("DecodeBase64", kernel("DecodeBase64", nil), "YWJj-_8=")
	t.AddText("DecodeRaw", kernel("DecodeRaw", op.Attrs{"out_type": dense.Bool}), "\x00\x01")
	text := strings.Repeat("runnel ", 9)
	t.AddText("gzip", kernel("DecodeCompressed", op.Attrs{"compression_type": "GZIP"}), compressed(gzip.NewWriter, text))
	t.AddText("zlib", kernel("DecodeCompressed", op.Attrs{"compression_type": "ZLIB"}), compressed(zlib.NewWriter, text))
	for encoding, text := range slices.All([]string{"aé€😀", "\x00a\xd8\x3d\xde\x00", "\x00\x01\xf6\x00"}) {
		attrs := op.Attrs{"input_encoding": []string{"UTF-8", "UTF-16-BE", "UTF-32-BE"}[encoding]}
		t.AddText("UnicodeDecode", kernel("UnicodeDecodeWithOffsets", attrs), text)
	}
	t.AddText("a vocabulary", readVocabulary, "a\t1\r\nbc\t-2\n")
}

// notation returns the reader of a function that parses text.
func notation[Text string | []byte, T any](parse func(Text) (T, error)) fuzztest.Reader {
	return func(_ context.Context, data []byte) error {
		_, err := parse(Text(data))
		return err
	}
}

func addNotations(t *fuzztest.Target) {
	t.AddText("a device", notation(device.Parse), "/job:worker/replica:0/task:1/device:CPU:0", "/cpu:*")
	t.AddText("a slice", notation(bundle.ParseSlice), "4 6 0,2:-")
	t.AddText("a signature", notation(func(text string) (*op.Signature, error) {
		lines := strings.Split(text, "\n")
		return opspec.Parse(lines[:1], lines[:1], lines[1:])
	}), "x: N * T\nT: {float32, float64} = float32\nN: int >= 2\nm: {'a', 'b'} = 'a'\ns: list(int) = [1, 2]")
	t.AddText("TF_CONFIG", notation(cluster.ParseTFConfig),
		`{"cluster": {"worker": ["a:1", "b:2"], "ps": ["c:3"]}, "task": {"type": "worker", "index": 1}}`)
	job := pack([]byte("worker"), tfpb.Raw{1 << 3, 0}.With(2, []byte("a:1")))
	t.Add("a ServerDef", notation(cluster.ParseServerDef), append(pack(pack(job), []byte("worker")), 3<<3, 0))
	t.AddText("an equation", func(ctx context.Context, data []byte) error {
		return eval(op.NewEnv(ctx), "Einsum", op.Attrs{"equation": string(data)},
			optest.Counting(2, 2, 3), optest.Counting(3, 2))
	}, "...b,bc->...c", "iij,jk->ki")
	t.AddText("a pattern and its rewrite", func(ctx context.Context, data []byte) error {
		pattern, rewrite, _ := strings.Cut(string(data), " ")
		return eval(op.NewEnv(ctx), "RegexReplace", nil, vector("abcab", ""), dense.Scalar(pattern), dense.Scalar(rewrite))
	}, `(a)(b|c)* \2-\\\0`)
}

func FuzzRecords(f *testing.F) {
	var t fuzztest.Target
	addExamples(&t)
	addTensors(&t)
	addStrings(&t, optest.Run(f, "EncodeWav", nil, dense.Of([]float32{0.5, -2, 0.25, 0}, 2, 2), optest.Int(8000))[0])
	addNotations(&t)
	t.Fuzz(f, 1000)
}
