package main

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/printable"
	"github.com/runnel-ml/runnel/internal/model"
)

func showCommand() *cobra.Command {
	var f modelFlags
	var optimized, graphviz bool
	cmd := &cobra.Command{
		Use:   "show MODEL",
		Short: "Print a model's signatures, its size, and any ops that Runnel lacks",
		Long: "Print a model's signatures with their dtypes and shapes, its parameter count, and every op that Runnel " +
			"lacks.\nWithout --optimized, it reads only saved_model.pb. For a GraphDef it prints the placeholders, " +
			"and the tensors that nothing uses.",
		Example: "  runnel show mobilenet\n  runnel show mobilenet --optimized --graphviz | dot -Tsvg > plan.svg",
		Args:    oneModel,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if optimized || graphviz {
				return f.explain(cmd, args[0], graphviz)
			}
			text, err := f.describe(cmd.Context(), args[0])
			if err != nil {
				return fmt.Errorf("reading %s: %w", args[0], err)
			}
			return printText(cmd, text)
		}),
	}
	f.register(cmd.Flags())
	cmd.Flags().Lookup("signature").Usage = "show only the signature with this `NAME`"
	cmd.Flags().BoolVar(&optimized, "optimized", false, "print a signature's steps after optimization instead, "+
		"with open sizes taken as 1")
	cmd.Flags().BoolVar(&graphviz, "graphviz", false, "print those steps in Graphviz's DOT language")
	return cmd
}

func (f *modelFlags) describe(ctx context.Context, path string) (string, error) {
	if named, err := f.byTensors(path); err != nil {
		return "", err
	} else if named {
		return f.describeGraph(ctx, path)
	}
	options := model.Options{Tags: f.tags}
	if f.signature != "" {
		options.Signatures = []string{f.signature}
	}
	fsys, name := model.Locate(path)
	m, err := model.Read(fsys, name, &options)
	if err != nil {
		return "", err
	}
	defer m.Close()
	var b strings.Builder
	for _, line := range m.About {
		fmt.Fprintln(&b, printable.Name(line))
	}
	if len(m.Signatures) == 0 {
		fmt.Fprintf(&b, "\n%v\n", model.NoSignature("", nil))
	}
	for _, s := range m.Signatures {
		fmt.Fprintf(&b, "\nsignature %s\n%s", printable.Name(s.Name),
			columns(portRows("input", s.Inputs)+portRows("output", s.Outputs)))
	}
	missing, err := model.FindMissing(m.Programs()...)
	fmt.Fprintf(&b, "\n%s\n%s", describeSize(m.Variables), describeMissing(missing))
	return b.String(), err
}

func portRows(kind string, ports []model.Port) (rows string) {
	for _, p := range ports {
		rows += fmt.Sprintf("  %s\t%s\t%s\t%s", kind, printable.Name(p.Name), p.DType, p.Shape)
		if p.Default.Valid() {
			rows += " = " + p.Default.String()
		}
		rows += "\n"
	}
	return rows
}

func describeSize(all []model.Variable) string {
	var variables, parameters, bytes int
	for _, variable := range all {
		v := variable.Resource
		if n := dense.Count(v.Shape.Dims); v.Shape.Known() && !v.DType.IsBoxed() {
			variables, parameters, bytes = variables+1, parameters+n, bytes+n*v.DType.Size()
		}
	}
	return fmt.Sprintf("parameters: %d in %d variables (%.2f MB)", parameters, variables, float64(bytes)/1e6)
}

func describeMissing(missing model.Missing) string {
	if len(missing) == 0 {
		return "missing ops: none\n"
	}
	return "missing ops:\n  " + strings.Join(missing.Lines(), "\n  ") + "\n"
}

// columns aligns the tab-separated cells of some lines.
func columns(rows string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	_, _ = w.Write([]byte(rows)) // a Builder never fails
	_ = w.Flush()
	return b.String()
}
