package runnel_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/runnel-ml/runnel"
)

func TestVerbsApplyToEachElement(t *testing.T) {
	x := runnel.FromSlice([]float32{1, 2.125}, 1, 2)
	for _, c := range []struct {
		format string
		value  tensor
		want   string
	}{
		{"%v", x, "[[1 2.125]]"},
		{"%12s", x, " [[1 2.125]]"},
		{"%#v", x, "float32[1,2] [[1 2.125]]"},
		{"%.1f", x, "[[1.0 2.1]]"},
		{"%.2f", runnel.Scalar(runnel.ToBF16(0.5)), "0.50"},
		{"%03d", runnel.FromSlice([]uint8{7, 12}), "[007 012]"},
		{"%.2f", runnel.Poison(errors.New("spoilt")), "<error: spoilt>"},
		{"%d", nil, "<error: the tensor is nil>"},
	} {
		if got := fmt.Sprintf(c.format, c.value); got != c.want {
			t.Errorf("%s gave %s, want %s", c.format, got, c.want)
		}
	}
}

func TestJSON(t *testing.T) {
	const want = `{"bytes":[[1],[2]],"empty":[[],[]],"floats":[0.5,"NaN"],"text":"a"}`
	got, err := json.Marshal(runnel.Named{
		"bytes": runnel.FromSlice([]uint8{1, 2}, 2, 1), "empty": runnel.Zeros(runnel.Bool, 2, 0),
		"floats": vector(0.5, math.NaN()), "text": runnel.Scalar("a"),
	})
	if string(got) != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
	_, err = json.Marshal(runnel.Poison(&runnel.Error{Code: runnel.Aborted}))
	fails(t, err, runnel.Aborted)
	_, err = json.Marshal(runnel.Zeros(runnel.Bool, 1<<40, 0))
	fails(t, err, runnel.ResourceExhausted)

	var spec runnel.Spec
	ok(t, json.Unmarshal([]byte(`{"DType": "bfloat16", "Shape": [-1]}`), &spec))
	if got := string(must(json.Marshal(spec))); got != `{"DType":"bfloat16","Shape":[-1]}` {
		t.Errorf("the spec came back as %s", got)
	}
	fails(t, json.Unmarshal([]byte(`"float"`), &spec.DType), runnel.InvalidArgument, `"float"`)
}
