package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cmd/runnel/internal/inputs"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/printable"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/model/saved"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/session"
)

// isGraphFile reports whether a path names a GraphDef, rather than a SavedModel.
func isGraphFile(path string) bool {
	info, err := os.Stat(path)
	return (err != nil || !info.IsDir()) && slices.Contains([]string{".pb", ".pbtxt", ".meta"}, filepath.Ext(path)) &&
		!strings.HasPrefix(filepath.Base(path), savedfs.BinaryName)
}

// byTensors reports whether the model is to be used by the names of its tensors, and not through a signature.
func (f *modelFlags) byTensors(path string) (bool, error) {
	named := isGraphFile(path) || f.fetch != nil
	switch {
	case named && f.signature != "" || isGraphFile(path) && f.tags != nil:
		return false, usagef("--signature cannot go with --fetch, and a GraphDef has neither signatures nor tags")
	case !named && f.feed != nil || !named && f.init != nil:
		return false, usagef("--feed and --init need a GraphDef, or --fetch")
	}
	return named, nil
}

// openSession gives a graph's ops the files beside it to read.
func (f *modelFlags) openSession(ctx context.Context, path string, rt *runnel.Runtime) (*session.Session, error) {
	if !isGraphFile(path) {
		s, _, err := session.LoadSavedModel(ctx, os.DirFS(savedfs.Folder(path)), f.tags, session.WithRuntime(rt))
		return s, err
	}
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	folder := os.DirFS(filepath.Dir(path))
	g, err := session.Load(folder, filepath.Base(path))
	if err != nil {
		return nil, err
	}
	return session.New(g, session.WithRuntime(rt), session.WithFiles(runnel.ReadOnly(folder))), nil
}

// ends returns the tensors that nothing uses, which in a frozen graph are its results.
func ends(g *session.Graph) (tensors []string) {
	used, nodes := map[string]bool{}, g.Nodes()
	for _, n := range nodes {
		for _, name := range slices.Concat(n.Inputs(), n.After()) {
			name, _, _ = strings.Cut(name, ":")
			used[name] = true
		}
	}
	for _, n := range nodes {
		if used[n.Name()] || n.Op() == "Const" || n.Op() == "Placeholder" || strings.HasPrefix(n.Op(), "Assign") {
			continue
		}
		if outputs, err := n.Outputs(); err != nil || len(outputs) > 0 {
			tensors = append(tensors, n.Name())
		}
	}
	return tensors
}

func specOf(g *session.Graph, tensor string) (inputs.Spec, error) {
	spec, err := g.Spec(tensor)
	shape := op.Shape{Ranked: spec.Shape != nil, Dims: spec.Shape}
	return inputs.Spec{Name: tensor, DType: dense.DType(spec.DType), Shape: shape}, err
}

// feeds returns the tensors of --feed, and the placeholders that the fetches need besides.
func (f *modelFlags) feeds(g *session.Graph, fetches []string) (specs []inputs.Spec, err error) {
	placeholders, err := g.Placeholders(fetches, f.feed...)
	if err != nil {
		return nil, err
	}
	for i, name := range slices.Concat(f.feed, xslices.Map(placeholders, (*session.Node).Name)) {
		spec, err := specOf(g, name)
		if err != nil {
			return nil, err
		}
		spec.Optional = i >= len(f.feed) && g.Node(name).Op() == "PlaceholderWithDefault"
		specs = append(specs, spec)
	}
	return specs, nil
}

func (f *modelFlags) loadGraph(ctx context.Context, path string) (*entry, error) {
	e, fetches := &entry{runtime: f.newRuntime()}, f.fetch
	s, err := f.openSession(ctx, path, e.runtime)
	if err != nil {
		return nil, err
	}
	if fetches == nil {
		if fetches = ends(s.Graph()); len(fetches) != 1 {
			return nil, usagef("name the tensors to compute with --fetch: %s ends in %s", path, listSome(fetches))
		}
	}
	if e.inputs, err = f.feeds(s.Graph(), fetches); err == nil && f.init != nil {
		_, err = s.Run(ctx, nil, nil, f.init...)
	}
	e.call = func(scope *runnel.Scope, feeds runnel.Named) (runnel.Named, error) {
		results, err := s.Call(scope, feeds, fetches)
		named := make(runnel.Named, len(results))
		for i, t := range results {
			named[fetches[i]] = t
		}
		return named, err
	}
	e.function = func() (*runnel.Function, error) {
		return s.Function(xslices.Map(e.inputs, func(spec inputs.Spec) string { return spec.Name }), fetches)
	}
	return e, err
}

// maxListed bounds the names in one line of text.
const maxListed = 12

func listSome(names []string) string {
	if len(names) > maxListed {
		return fmt.Sprintf("%q and %d more", names[:maxListed], len(names)-maxListed)
	}
	return fmt.Sprintf("%q", names)
}

func (f *modelFlags) describeGraph(ctx context.Context, path string) (string, error) {
	s, err := f.openSession(ctx, path, runnel.New())
	if err != nil {
		return "", err
	}
	g, fetches := s.Graph(), f.fetch
	if fetches == nil {
		fetches = ends(g)
	}
	feeds, err := f.feeds(g, fetches)
	if err != nil {
		return "", err
	}
	var rows string
	for _, spec := range feeds {
		rows += fmt.Sprintf("  input\t%s\t%s\t%s", printable.Name(spec.Name), spec.DType, spec.Shape)
		if spec.Optional {
			rows += " (optional)"
		}
		rows += "\n"
	}
	for _, name := range fetches {
		if spec, err := specOf(g, name); err == nil {
			rows += fmt.Sprintf("  output\t%s\t%s\t%s\n", printable.Name(name), spec.DType, spec.Shape)
		} else if f.fetch != nil && runnel.CodeOf(err) == runnel.OutOfRange {
			return "", err
		} else {
			rows += fmt.Sprintf("  output\t%s\t?\t?\n", printable.Name(name))
		}
	}
	text := fmt.Sprintf("Graph of %d nodes\n\n%s\n", len(g.Nodes()), columns(rows))
	if names := g.Initializers(); len(names) > 0 && isGraphFile(path) {
		text += "initializers, for --init: " + listSome(names) + "\n"
	}
	source, err := graphdef.NewSource(g.GraphDef(), nil)
	if err != nil {
		return "", err
	}
	cut := graphdef.Cut{Name: "the outputs", Feeds: f.feed, Fetches: fetches}
	missing, err := model.FindMissing(saved.Program(source, cut))
	return text + describeMissing(missing), err
}
