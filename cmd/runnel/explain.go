package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/printable"
	"github.com/runnel-ml/runnel/internal/base/xslices"
)

// explain prints the steps that run for one example.
func (f *modelFlags) explain(cmd *cobra.Command, path string, graphviz bool) error {
	e, err := f.load(cmd.Context(), path)
	if err != nil {
		return err
	}
	function, err := e.function()
	if err != nil {
		return err
	}
	shapes := make([]runnel.Shape, len(e.inputs))
	for i, spec := range e.inputs {
		if spec.Shape.Ranked {
			shapes[i] = runnel.Shape{}
		}
		for _, size := range spec.Shape.Dims {
			if size == runnel.Open {
				size = 1
			}
			shapes[i] = append(shapes[i], size)
		}
	}
	explanation, err := function.Explain(e.runtime.Scope(cmd.Context()), shapes...)
	switch {
	case err != nil:
		return err
	case graphviz:
		return printText(cmd, explanation.Graphviz)
	case len(explanation.Declined) > 0:
		declined := xslices.Map(explanation.Declined, printable.Name)
		explanation.Text += "\nrewrites that were not made:\n  " + strings.Join(declined, "\n  ") + "\n"
	}
	return printText(cmd, explanation.Text)
}
