package runnel_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
)

func firstOutput(s *runnel.Scope, name string, inputs ...*runnel.Tensor) *runnel.Tensor {
	out, _ := s.Execute(name, nil, inputs...)
	return out[0]
}

func negatedSine(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
	return firstOutput(s, "Neg", firstOutput(s, "Sin", x))
}

func ExampleWithGraphPass() {
	cosines := func(graphDef []byte, _ []string) ([]byte, error) {
		return bytes.ReplaceAll(graphDef, []byte("Sin"), []byte("Cos")), nil // a real pass would decode the graph
	}
	s := runnel.New(runnel.WithGraphPass("CPU", cosines)).Scope(context.Background())
	fmt.Println(runnel.Trace(negatedSine).Call(s, runnel.Scalar(0.0)))
	// Output: -1
}

func TestAPassThatBreaksTheGraphIsAnError(t *testing.T) {
	broken := func([]byte, []string) ([]byte, error) { return nil, nil }
	s := runnel.New(runnel.WithGraphPass("cpu", broken)).Scope(t.Context())
	y := runnel.Trace(negatedSine).Call(s, runnel.Scalar(float32(0)))
	if err := y.Err(); !strings.Contains(fmt.Sprint(err), "bad graph") {
		t.Errorf("got %v", err)
	}
}

func TestPassesSwitchForOneCall(t *testing.T) {
	var log bytes.Buffer
	s := runnel.New(runnel.WithOpLog(slog.New(slog.NewTextHandler(&log, nil)))).Scope(t.Context())
	f := runnel.Trace(negatedSine)
	for _, disable := range []runnel.Pass{0, runnel.PassJIT, 0, runnel.AllPasses} {
		log.Reset()
		y := f.Call(s.WithOptimizer(runnel.OptimizerOptions{Disable: disable}), runnel.Scalar(float32(1)))
		if err := y.Err(); err != nil {
			t.Fatal(err)
		}
		if fused := strings.Contains(log.String(), "_Elementwise"); fused != (disable == 0) {
			t.Errorf("with %q off, the log is\n%s", disable, &log)
		}
	}
}

func TestATruncatedConfigProtoIsRefused(t *testing.T) {
	_, err := runnel.OptimizerOptions{}.WithConfigProto([]byte("\x52\x09short"))
	if runnel.CodeOf(err) != runnel.InvalidArgument {
		t.Errorf("got %v", err)
	}
}
