package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
)

// path returns the op log of one request, as a line such as "Neg async step:Neg function".
func path(t *testing.T, request string) string {
	t.Helper()
	var log, out bytes.Buffer
	logged := runnel.WithOpLog(slog.New(slog.NewJSONHandler(&log, nil)))
	if err := serve(t.Context(), strings.NewReader(request), &out, logged); err != nil ||
		strings.Contains(out.String(), "error") {
		t.Fatal(err, &out)
	}
	var words []string
	for line := range bytes.Lines(log.Bytes()) {
		var entry struct {
			Msg, Op, Node, Handler string
			Async                  bool
		}
		if err := json.Unmarshal(line, &entry); err != nil {
			t.Fatal(err)
		}
		switch {
		case entry.Msg == "function":
			entry.Op = "function"
		case entry.Node != "":
			entry.Op = "step:" + entry.Op
		}
		if words = append(words, entry.Op); entry.Async {
			words = append(words, "async")
		}
		if entry.Handler == "remote" {
			words = append(words, "remote")
		}
	}
	return strings.Join(words, " ")
}

func TestEachModeTakesItsPath(t *testing.T) {
	const (
		x        = `{"dtype":"float32","shape":[2],"data":"AACAPwAAAEA="}`
		op       = `{"kind":"op","mode":%q,"op":"Sin","inputs":[` + x + `]}`
		gradient = `{"kind":"gradient","mode":%q,"op":"Sin","inputs":[` + x + `],"wrt":[0],"cotangents":[` + x + `]}`
		model    = `{"kind":"model","mode":%q,"path":"../../testdata/models/dense","tags":["serve"],"calls":[` +
			`{"signature":"serving_default","inputs":{"features":{"dtype":"float32","shape":[1,4],` +
			`"data":"AAAAAAAAAAAAAAAAAAAAAA=="}}}]}`
	)
	for _, c := range []struct{ request, mode, has, lacks string }{
		{op, "default", "Sin", "async"},
		{op, "default", "Sin", "function"},
		{op, "async", "Sin async", "function"},
		{op, "function", "step:Sin function", "async"},
		{op, "jit", "step:Sin function", "async"},
		{op, "remote", "Sin remote", "async"},
		{gradient, "remote", "Cos remote", "async"},
		{model, "remote", "function remote", "step:"},
		{gradient, "default", "Sin Cos Mul", "function"},
		{gradient, "async", "Cos async", "function"},
		{gradient, "jit", "step:_Elementwise function", "Cos"},
		{model, "default", "step:_Dense", "async"},
		{model, "async", "function async", "step:BiasAdd"},
		{model, "plain", "step:BiasAdd", "step:_"},
	} {
		if got := path(t, fmt.Sprintf(c.request, c.mode)); !strings.Contains(got, c.has) ||
			strings.Contains(got, c.lacks) {
			t.Errorf("%.20s in mode %s ran %q; want %q and no %q", c.request, c.mode, got, c.has, c.lacks)
		}
	}
}
