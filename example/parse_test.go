package example_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/example"
	"github.com/runnel-ml/runnel/ops/raw"
	"github.com/runnel-ml/runnel/savedmodel"
)

func TestASignatureParsesRecordsAndNamesAMissingKey(t *testing.T) {
	parse := func(s *runnel.Scope, in runnel.Named) runnel.Named {
		none, keys := runnel.Zeros(runnel.String, 0), runnel.FromSlice([]string{"age", "visits", "city"})
		required := []*runnel.Tensor{runnel.Zeros(runnel.Float32, 0), runnel.Zeros(runnel.Int64, 0), none}
		_, _, _, values, _, _ := raw.ParseExampleV2(s, in["records"], none, none, keys, none, required, 0,
			nil, nil, nil, []runnel.Shape{{}, {2}, {}})
		return runnel.Named{"age": values[0], "visits": values[1], "city": values[2]}
	}
	dir, inputs := t.TempDir(), map[string]runnel.Spec{"records": {DType: runnel.String, Shape: runnel.Shape{runnel.Open}}}
	module := savedmodel.Module{Signatures: map[string]savedmodel.Function{"parse": {Inputs: inputs, Body: parse}}}
	if err := savedmodel.Save(runnel.New().Scope(t.Context()), dir, module); err != nil {
		t.Fatal(err)
	}
	model, err := savedmodel.Load(t.Context(), os.DirFS(dir))
	if err != nil {
		t.Fatal(err)
	}
	record := example.Record{"age": example.Floats(37.5), "visits": example.Ints(3, -5), "city": example.Bytes("Oslo")}
	run := func() (runnel.Named, error) {
		records := runnel.FromSlice([]string{record.Serialize()})
		return model.Signature("parse").Run(t.Context(), runnel.Named{"records": records})
	}
	if got, err := run(); fmt.Sprint(got) != `map[age:[37.5] city:["Oslo"] visits:[[3 -5]]]` {
		t.Errorf("got %v and %v", got, err)
	}
	delete(record, "visits")
	if _, err := run(); runnel.CodeOf(err) != runnel.InvalidArgument || !strings.Contains(err.Error(), "visits") {
		t.Errorf("without visits, got %v", err)
	}
}
