package restjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/example"
	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/format/tensorjson"
)

var account = new(budget.Account)

func appendPrediction(dst []byte, names []string, outputs []dense.Tensor, rows bool) ([]byte, error) {
	text := bytes.NewBuffer(dst)
	w := Writer{Out: text}
	err := w.Prediction(names, outputs, rows)
	return append(text.Bytes(), w.Text...), err
}

func TestLongRepliesComeInPieces(t *testing.T) {
	text := strings.Repeat("é\x00", PieceBytes)
	var pieces bytes.Buffer
	w := Writer{Out: &pieces}
	outputs := []dense.Tensor{dense.Scalar(text), dense.Scalar(text + "!"), dense.New(dense.Int32, PieceBytes)}
	if err := w.Prediction([]string{"a", "b_bytes", "c"}, outputs, false); err != nil || cap(w.Text) > 2*PieceBytes {
		t.Fatalf("got %v, with a buffer of %d bytes", err, cap(w.Text))
	}
	var got struct {
		Outputs struct {
			A string
			B struct{ B64 []byte } `json:"b_bytes"`
			C []int
		}
	}
	err := json.Unmarshal(append(pieces.Bytes(), w.Text...), &got)
	if o := got.Outputs; err != nil || o.A != text || string(o.B.B64) != text+"!" || len(o.C) != PieceBytes {
		t.Errorf("the reply changed, or %v", err)
	}
}

// echo answers a request with its own inputs.
func echo(body string, ports ...Port) string {
	var r Request
	var tensors []dense.Tensor
	var reply []byte
	err := r.Parse(account, []byte(body))
	if err == nil {
		tensors, err = r.Tensors(ports)
	}
	var names []string
	for i, t := range tensors {
		if names = append(names, ports[i].Name); !t.Valid() {
			return "missing " + names[i]
		}
	}
	if err == nil {
		reply, err = appendPrediction(nil, names, tensors, r.Rows())
	}
	if err != nil {
		return "error: " + err.Error()
	}
	return string(reply)
}

func TestElements(t *testing.T) {
	for _, c := range []struct {
		dtype    dense.DType
		in, want string // want is in if it is empty, and part of an error if it starts with !
	}{
		{dense.Float32, "[555557.5,1.0,0.1,-0.0,1e+06,1e-07,NaN,Infinity,-Infinity,3.40282347e+38,1.4013e-45]", ""},
		{dense.Float32, "[ 1 , 16777217,\n0.10000000149011612, 2E2]", "[1.0,16777216.0,0.1,200.0]"},
		{dense.Float64, "[0.1,0.30000000000000004,9007199254740992.0,1.7976931348623157e+308]", ""},
		{dense.Float16, "[0.5,-2.0,65504.0]", ""},
		{dense.BFloat16, "[0.5,-2.0]", ""},
		{dense.Int8, "[-128,127,0]", ""}, {dense.QInt8, "[-128,127]", ""}, {dense.Int16, "[-32768,32767]", ""},
		{dense.Int32, "[[-2147483648],[2147483647]]", ""}, {dense.Uint8, "255", ""}, {dense.Uint16, "65535", ""},
		{dense.Int64, "[-9223372036854775808,9223372036854775807,9007199254740993]", ""},
		{dense.Uint32, "4294967295", ""}, {dense.Uint64, "18446744073709551615", ""},
		{dense.Bool, "[true,false]", ""},
		{dense.String, `["","a\"\\\n\u0000","é😀",{"b64":"/w=="}]`, ""},
		{dense.String, `["\ud83d\ude00\/",{ "b64" : "YQ" },{"b64":"_w"}]`, `["😀/","a",{"b64":"/w=="}]`},
		{dense.String, `{"b64":"YQ=="}`, `"a"`},
		{dense.Float32, "[[],[]]", ""}, {dense.String, "[]", ""},

		{dense.Int32, "1.0", "!not an integer"}, {dense.Int32, "NaN", "!not an integer"},
		{dense.Int8, "128", "!range of int8"}, {dense.Int8, "-129", "!range of int8"}, {dense.Uint8, "-1", "!range"},
		{dense.Uint64, "18446744073709551616", "!range"}, {dense.Int64, "9223372036854775808", "!range"},
		{dense.Float32, "1e39", "!range"}, {dense.Bool, "1", "!true or false"}, {dense.Complex64, "1", "!use gRPC"},
		{dense.Float32, "[01]", "!a number"}, {dense.Float32, "[1.]", "!a number"}, {dense.Float32, "[1e]", "!a number"},
		{dense.Float32, "[1,]", "!a number"}, {dense.Float32, `["1"]`, "!a number"}, {dense.Float32, "[1 2]", "!comma"},
		{dense.Float32, "[[1,2],[3]]", "!has 1 elements, but an earlier one has 2"},
		{dense.Float32, "[[],[1]]", "!earlier one has 0"}, {dense.Float32, "[1,[2]]", "!unevenly"},
		{dense.Float32, "[[1],2]", "!unevenly"}, {dense.Float32, "[[],[[]]]", "!unevenly"},
		{dense.String, `"\ud83d"`, "!escape"}, {dense.String, `[{"b64":"*"}]`, "!b64"},
		{dense.String, `[{"b64":"","x":1}]`, "!after the value of b64"},
		{dense.Float32, strings.Repeat("[", 1e6), "!the limit Nesting"},
	} {
		got := echo(`{"inputs":`+c.in+`}`, Port{"x", c.dtype})
		if c.want == "" {
			c.want = c.in
		}
		if part, bad := strings.CutPrefix(c.want, "!"); bad && !strings.Contains(got, part) ||
			!bad && got != `{"outputs":`+c.want+`}` {
			t.Errorf("%s %.80s: got %s, want %s", c.dtype, c.in, got, c.want)
		}
	}
}

func TestLayouts(t *testing.T) {
	for body, want := range map[string]string{
		`{"instances":[{"a":[1,2],"b_bytes":"x"},{"b_bytes":"y","a":[3,4]}]}`: `{"predictions":[` +
			`{"a":[1,2],"b_bytes":{"b64":"eA=="}},{"a":[3,4],"b_bytes":{"b64":"eQ=="}}]}`,
		`{"inputs":{"a":1,"z":[null,{}],"b_bytes":[]},"z":true}`: `{"outputs":{"a":1,"b_bytes":[]}}`,

		`{"inputs":{"a":1}}`:                           "missing b_bytes",
		`{"inputs":{"a":1,"a":1}}`:                     "twice",
		`{"inputs":[1]}`:                               `an object with the inputs ["a" "b_bytes"]`,
		`{"instances":[{"a":1,"c":2}]}`:                `the key "c"`,
		`{"instances":[{"a":1,"b_bytes":""},{"a":1}]}`: "only 1 of the 2",
		`{"instances":[{"a":1},{"a":1,"b_bytes":""}]}`: "instance 0 lacks it",
		`{"instances":[{"a":[1]},{"a":[1,2]}]}`:        "earlier one has 1",
		`{"instances":[]}`:                             "is empty",
		`{"instances":[{}],"inputs":{}}`:               "either",
		`{}`:                                           "either",
		`[]`:                                           "expected an object",
		`{"inputs":{}} x`:                              "nothing more",
		`{"inputs":{},}`:                               "expected a string",
		`{"inputs":{"a":[1`:                            "the text ends",
		`{"signature_name":1}`:                         "expected a string",
		`{"z":` + strings.Repeat(`{"z":`, 300):         "the limit Nesting",
	} {
		if got := echo(body, Port{"a", dense.Int32}, Port{"b_bytes", dense.String}); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
	for _, outputs := range [][]dense.Tensor{
		{dense.Scalar[int32](1)}, {dense.New(dense.Int32, 1), dense.New(dense.Int32, 2)}, {dense.New(dense.Int32, 1e9, 0)},
	} {
		if got, err := appendPrediction(nil, []string{"a", "b"}, outputs, true); err == nil {
			t.Errorf("the rows of %s are %.80s", dense.Types(outputs), got)
		}
	}
}

func TestExamples(t *testing.T) {
	var r Request
	const body = `{"context":{"c":"x"},"examples":[{"f":[1.0,NaN],"i":[1,true],"e":[]},{}]}`
	if err := r.Parse(account, []byte(body)); err != nil {
		t.Fatal(err)
	}
	examples, context, err := r.Examples()
	first := example.Record{"f": example.Floats(1, float32(math.NaN())), "i": example.Ints(1, 1), "e": {}}
	if err != nil || len(examples) != 2 || string(examples[0]) != first.Serialize() ||
		string(context) != (example.Record{"c": example.Bytes("x")}).Serialize() {
		t.Errorf("got %q, %q, %v", examples, context, err)
	}
	for _, body := range []string{`{}`, `{"examples":[{"f":[1,1.0]}]}`, `{"examples":[{"f":[[1]]}]}`, `{"examples":[1]}`} {
		if err := r.Parse(account, []byte(body)); err != nil {
			t.Fatal(err)
		}
		if _, _, err := r.Examples(); err == nil {
			t.Errorf("%s was accepted", body)
		}
	}
}

// Numbers half way between two floats are where rounding twice goes wrong.
func TestFloatsAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var s tensorjson.Scanner
	var c tensorjson.Column
	for range 100000 {
		f := float32(random.NormFloat64() * math.Pow(10, float64(random.IntN(12)-3)))
		halfWay := (float64(f) + float64(math.Nextafter32(f, 0))) / 2
		for _, dtype := range []dense.DType{dense.Float32, dense.Float64} {
			text := strconv.AppendFloat(nil, halfWay, 'f', random.IntN(20), 64)
			s.Reset(account, text)
			c.Reset(dtype)
			c.Read(&s)
			x, err := c.Take(account)
			if err != nil {
				t.Fatal(err)
			}
			got, bits := x.Float(0), 8*dtype.Size()
			want, _ := strconv.ParseFloat(string(text), bits)
			if back, _ := strconv.ParseFloat(string(appendFloat(nil, got, bits)), bits); got != want || back != want {
				t.Fatalf("%s as float%d: read %v and printed %v, want %v", text, bits, got, back, want)
			}
		}
	}
}

func TestAllocationsDoNotGrow(t *testing.T) {
	for dtype, element := range map[dense.DType]string{dense.Float32: "1.5e3", dense.Int64: "7", dense.String: `"a\n"`} {
		body := fmt.Appendf(nil, `{"instances":[%s[%s]]}`, strings.Repeat("["+element+"],", 5000), element)
		var r Request
		w := Writer{Out: io.Discard}
		allocations := testing.AllocsPerRun(3, func() {
			_ = r.Parse(account, body) // Tensors repeats its error
			tensors, err := r.Tensors([]Port{{"x", dtype}})
			if err != nil {
				t.Fatal(err)
			}
			w.Text = w.Text[:0]
			_ = w.Prediction([]string{"x"}, tensors, true)
		})
		if allocations > 20 { // the lists double
			t.Errorf("%s: %v allocations", dtype, allocations)
		}
	}
}
