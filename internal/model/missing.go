package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/printable"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// Missing maps each op that cannot be run to the names of the programs that need it.
type Missing map[string][]string

// FindMissing returns the ops that the programs need and that have no definition here.
func FindMissing(programs ...Program) (Missing, error) {
	missing := Missing{}
	for _, p := range programs {
		if p.Ops == nil {
			continue
		}
		ops, err := p.Ops()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.Name, err)
		}
		for _, name := range ops {
			if op.Lookup(name) == nil {
				missing[name] = append(missing[name], p.Name)
			}
		}
	}
	return missing, nil
}

// Lines describes each missing op, in order of name: what needs it and, where that is known, what to do.
func (m Missing) Lines() []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		lines = append(lines, printable.Name(name+", needed by "+strings.Join(m[name], ", "))+advice(name))
	}
	return lines
}

func advice(name string) string {
	switch _, err := op.SignatureOf(name); {
	case strings.HasPrefix(strings.ToLower(name), "stablehlo"):
		return ": it is in the StableHLO of a JAX export"
	case strings.HasPrefix(name, "CudnnRNN"):
		return ": export the model again with use_cudnn=False in its recurrent layers, or on a machine without a GPU"
	case strings.HasSuffix(name, "PyFunc") || name == "PyFuncStateless":
		return ": it calls Python code that is not in the file; rewrite that code with TensorFlow ops"
	case err != nil:
		return ": it is not an op of TensorFlow 2.19, so it comes from an add-on library or a later version"
	}
	return ""
}

// Err returns a NOT_FOUND error that lists every missing op, or nil if there is none.
func (m Missing) Err() error { return m.errorWith("load only the signatures that do not need them") }

// ErrInGraph is Err for a graph that is run by feeds and fetches.
func (m Missing) ErrInGraph() error { return m.errorWith("feed the tensors that they make") }

func (m Missing) errorWith(remedy string) error {
	if len(m) == 0 {
		return nil
	}
	return status.Errorf(status.NotFound, "the model uses ops that have no kernel here:\n\t%s\n"+
		"%s, or give the runtime a fallback from package libtf",
		strings.Join(m.Lines(), "\n\t"), remedy)
}
