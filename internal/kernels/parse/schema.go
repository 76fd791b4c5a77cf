package parse

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// group names the arguments and attributes by which the ops describe the features of one layout. A name that an op does
// not have is skipped, which is all that tells the six ops apart.
type group struct {
	layout   layout
	sequence bool
	prefix   string   // of the keys, the shapes and the defaults
	outputs  []string // after the prefix; "values" is among them
}

var (
	sparseOutputs = []string{"indices", "values", "shapes"}
	raggedOutputs = []string{"values", "row_splits"}
	groups        = []group{
		{asSparse, false, "sparse_", sparseOutputs},
		{asDense, false, "dense_", []string{"values"}},
		{asRagged, false, "ragged_", raggedOutputs},
		{asSparse, false, "context_sparse_", sparseOutputs},
		{asDense, false, "context_dense_", []string{"values"}},
		{asRagged, false, "context_ragged_", raggedOutputs},
		{asSparse, true, "feature_list_sparse_", sparseOutputs},
		{asDense, true, "feature_list_dense_", []string{"values", "lengths"}},
		{asRagged, true, "feature_list_ragged_", []string{"values", "outer_splits", "inner_splits"}},
	}
)

const optionalLists = "feature_list_dense_missing_assumed_empty"

// schema is what a node parses.
type schema struct {
	specs    []spec
	sources  []source // together, one key for each spec
	optional source   // the dense feature lists that may be missing
	names    int      // the input that names the records for error messages, or -1
}

// source is a list of strings that one op takes as an attribute, another as an input, and a third as several inputs.
type source struct {
	name       string
	attr       []string
	start, end int
	count      int
}

func sourceOf(n *op.Node, name string, count int) source {
	start, end := n.InputRange(name)
	return source{name: name, attr: n.Strs(name), start: start, end: end, count: count}
}

func (s *source) appendTo(list []string, c *op.Call) []string {
	for i := s.start; i < s.end; i++ {
		list = append(list, dense.Data[string](c.In[i])...)
	}
	return append(list, s.attr...)
}

func schemaOf(n *op.Node) (*schema, error) {
	names, _ := n.InputRange("names")
	debugName, _ := n.InputRange("debug_name")
	s := &schema{names: max(names, debugName), optional: sourceOf(n, optionalLists, 0)}
	for _, g := range groups {
		if start, _ := n.OutputRange(g.prefix + "values"); start < 0 {
			continue
		}
		specs, err := g.specs(n)
		if err != nil {
			return nil, err
		}
		s.specs = append(s.specs, specs...)
		s.sources = append(s.sources, sourceOf(n, g.prefix+"keys", len(specs)))
	}
	return s, nil
}

func (g group) specs(n *op.Node) ([]spec, error) {
	start, end := n.OutputRange(g.prefix + "values")
	specs := make([]spec, end-start)
	for i := range specs {
		specs[i] = spec{layout: g.layout, sequence: g.sequence, dtype: n.OutTypes[start+i]}
	}
	for _, name := range g.outputs {
		start, end := n.OutputRange(g.prefix + name)
		if start < 0 {
			continue
		}
		if end-start != len(specs) {
			return nil, status.Invalidf("there are %d %s%s for %d features", end-start, g.prefix, name, len(specs))
		}
		for i := range specs {
			specs[i].outputs = append(specs[i].outputs, start+i)
		}
	}
	if g.layout != asDense {
		return specs, nil
	}
	shapes := n.Shapes(g.prefix + "shapes")
	if len(shapes) != len(specs) {
		return nil, status.Invalidf("there are %d %sshapes for %d features", len(shapes), g.prefix, len(specs))
	}
	defaults, _ := n.InputRange(g.prefix + "defaults")
	for i, shape := range shapes {
		f := &specs[i]
		f.shape, f.fallback = shape.Dims, defaults+i
		if f.padded = !g.sequence && len(f.shape) > 0 && f.shape[0] == op.Unknown; f.padded {
			f.shape = f.shape[1:]
		}
		var err error
		if f.size, err = dense.CheckShape(f.dtype, f.shape); err != nil || !shape.Ranked {
			return nil, status.Invalidf("%sshapes has %s, which is too large or too little known", g.prefix, shape)
		}
	}
	return specs, nil
}
