package profile_test

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

func TestProfile(t *testing.T) {
	var p runnel.Profile
	s := newScope(t, runnel.WithCPUs(2)).WithProfile(&p)
	runnel.Trace(func(s scope, x tensor) tensor {
		return ops.Sum(s.On("CPU:1"), ops.Mul(s, ops.Exp(s, x), ops.Add(s, 1.0, 2.0)))
	}).Call(s, vector(1, 2))
	f := must(p.Functions())[0]
	if !strings.Contains(f.Before, "AddV2") || strings.Contains(f.After, "AddV2") ||
		!slices.Equal(slices.Sorted(maps.Keys(f.Partitions)), s.Runtime().Devices()) {
		t.Errorf("got %+v", f)
	}
	if metadata := must(p.RunMetadata()); bytes.Count(metadata, []byte("\x12\x03Sum")) != 3 {
		t.Errorf("want the op Sum before, after and in one partition, but got %q", metadata)
	}
	var text bytes.Buffer
	var timeline struct{ TraceEvents []struct{ Name, Ph string } }
	ok(t, p.WriteTimeline(&text))
	ok(t, json.Unmarshal(text.Bytes(), &timeline))
	if !slices.Contains(timeline.TraceEvents, struct{ Name, Ph string }{"Sum", "X"}) {
		t.Errorf("got the timeline %s", &text)
	}
}

var defineLabels = sync.OnceValue(func() error {
	return runnel.DefineOp(runnel.OpDef{
		Name: "TestLabels", Outputs: []string{"goroutines: string"}, Stateful: true,
		Kernel: func(context.Context, runnel.Attrs, tensors) (tensors, error) {
			var text strings.Builder
			err := pprof.Lookup("goroutine").WriteTo(&text, 1)
			return tensors{runnel.Scalar(text.String())}, err
		},
	})
})

func TestPprofLabels(t *testing.T) {
	ok(t, defineLabels())
	text := must(runnel.Item[string](must(newScope(t, runnel.WithPprofLabels()).Execute("TestLabels", nil))[0]))
	if !strings.Contains(text, `"op":"TestLabels"`) {
		t.Errorf("no goroutine has the label:\n%s", text)
	}
}
