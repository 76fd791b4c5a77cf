package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

func TestNamesAndStringsNeverReachTheTerminalRaw(t *testing.T) {
	const odd = "größe\x1b[2J\u009b\nforged"
	t.Chdir(t.TempDir())
	must(0, savedmodel.Save(runnel.New().Scope(t.Context()), "model", savedmodel.Module{
		Signatures: map[string]savedmodel.Function{odd: {
			Inputs: map[string]runnel.Spec{odd: {DType: runnel.Float32, Shape: runnel.Shape{1}}},
			Body: func(s *runnel.Scope, in runnel.Named) runnel.Named {
				return runnel.Named{odd: ops.Neg(s, in[odd]), "text": runnel.Scalar(odd)}
			},
		}},
	}))
	must(0, os.WriteFile("good.json", []byte("[1]"), 0o666))
	must(0, os.WriteFile("bad.json", []byte("[1, 2]"), 0o666))
	for _, args := range []string{
		"show", "show --optimized", "show --graphviz", "bench --runs 1", "run", "run -i good.json", "run -i bad.json",
		"run -i good.json --json", "run -i good.json -o out.npz",
	} {
		shown, _ := exec.Command(command, append(strings.Fields(args), "model")...).CombinedOutput()
		if text := string(shown); strings.ContainsAny(text, "\x1b\u009b") || strings.Contains(text, "\nforged") ||
			!strings.Contains(text, "größe") && !strings.Contains(args, "graphviz") {
			t.Errorf("%s printed %q", args, text)
		}
	}
}
