package fuzz

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/raise"
	"github.com/runnel-ml/runnel/internal/dev/fuzz/fuzztest"
	"github.com/runnel-ml/runnel/internal/op"
)

// export is a function that JAX exported, and the arrays that it took and gave.
type export struct {
	Name               string
	Module             []byte
	Platforms, DimArgs []string
	Inputs, Outputs    []struct {
		DType string
		Shape []int
		Data  []byte
	}
}

// run parses a module in the place of e's, raises it to a graph, and optimizes and runs that.
func (e export) run(ctx context.Context, module []byte) error {
	var inputs []dense.Tensor
	var in, out []dense.DType
	for _, a := range e.Inputs {
		t := dense.New(dense.ParseDType(a.DType), a.Shape...)
		copy(t.Bytes(), a.Data)
		inputs, in = append(inputs, t), append(in, t.DType())
	}
	for _, a := range e.Outputs {
		out = append(out, dense.ParseDType(a.DType))
	}
	g, err := raise.Graph(op.Must(op.Bind("XlaCallModule", op.Attrs{
		"version": 9, "module": string(module), "platforms": e.Platforms, "dim_args_spec": e.DimArgs,
		"Tout": out, "Sout": make([]op.Shape, len(out)),
	}, in)))
	if err != nil {
		return err
	}
	if err := g.Check(); err != nil {
		return err
	}
	f, err := plan.New(g, plan.Options{})
	if err != nil {
		return err
	}
	return f.Run(op.NewEnv(ctx), inputs, make([]dense.Tensor, len(out)))
}

func FuzzStableHLO(f *testing.F) {
	var exports []export
	op.Must(0, json.Unmarshal(files("internal/compiler/stablehlo/raise/testdata/cases.json.gz")[0], &exports))
	var t fuzztest.Target
	for _, e := range exports {
		if e.Name != "unsupported" {
			t.Add(e.Name, e.run, e.Module)
		}
	}
	t.Fuzz(f, 120)
}
