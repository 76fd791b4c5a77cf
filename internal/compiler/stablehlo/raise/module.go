// Package raise turns the StableHLO in an XlaCallModule node, which is how JAX exports a function, into a graph of
// ordinary ops. Importing it defines that op.
//
// Sizes are computed by ops too, so one graph serves every value of a symbolic size; arithmetic on static sizes is
// folded as it is emitted. Calls are inlined. Failures unwind to Graph.
package raise

import (
	"errors"
	"fmt"
	"hash/crc64"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/bytecode"
	"github.com/runnel-ml/runnel/internal/op"
)

// An imported node becomes a call of its graph. The kernel serves eager execution and traces, and reports why a node
// could not be imported so.
func init() {
	graph.DefineComposite("XlaCallModule", Graph)
	op.Define("XlaCallModule", op.Def{Shape: declaredShapes, Kernel: func(n *op.Node) (op.Kernel, error) {
		g, err := Graph(n)
		if err != nil {
			return nil, err
		}
		f, err := plan.New(g, plan.Options{})
		return func(c *op.Call) error { return f.Run(c.Env, c.In, c.Out) }, err
	}})
}

func declaredShapes(s *op.Infer) error {
	if len(s.Shapes("Sout")) != s.NumOutputs() {
		return status.Invalidf("Sout has %d shapes for %d outputs", len(s.Shapes("Sout")), s.NumOutputs())
	}
	for i, shape := range s.Shapes("Sout") {
		s.SetShape(i, shape)
	}
	return nil
}

// Graph returns the function that an XlaCallModule node computes. If the module uses what cannot be run, the error
// wraps a graph.Unsupported that lists all of it.
func Graph(n *op.Node) (g *graph.Graph, err error) {
	code := []byte(n.Str("module"))
	functions, err := bytecode.Parse(code)
	if err != nil {
		return nil, fmt.Errorf("reading a JAX export: %w", err)
	}
	m := &module{
		functions: functions, missing: map[string]bool{},
		name:       fmt.Sprintf("stablehlo_%x", crc64.Checksum(n.AppendKey(nil), crc64.MakeTable(crc64.ISO))),
		assertions: !slices.Contains(n.Strs("disabled_checks"), "shape_assertions"),
	}
	defer func() {
		if p := recover(); p != nil {
			g, err = nil, m.explain(p)
		}
		if len(m.missing) > 0 {
			g, err = nil, status.Errorf(status.NotFound, "this JAX export %w",
				graph.Unsupported(slices.Sorted(maps.Keys(m.missing))))
		}
	}()
	g = m.main(n)
	g.Walk((*graph.Graph).Prune)
	g.Forget() // the facts repeat what the module declares, which a plan must not rely on
	return g, nil
}

// explain turns the result of recover into an error. Ops are not verified beforehand, so an index out of range means
// that one lacks an operand, a result or an axis.
func (m *module) explain(p any) error {
	err, bounds := status.Recovered(p), runtime.Error(nil)
	if cause, ok := p.(error); ok && errors.As(cause, &bounds) && strings.Contains(cause.Error(), "out of range") {
		err = status.Invalidf("its operands, results and attributes do not agree (%v)", cause)
	}
	if how, ok := p.(unsupported); ok { // from outside any op
		err = status.Invalidf("the module's arguments or results cannot be passed %s", how)
	}
	if m.current == nil {
		return err
	}
	return fmt.Errorf("%s in a JAX export: %w", m.current.Name, err)
}

// main raises the entry point. Ahead of the node's inputs, that takes the index of the platform if there are several,
// the sizes that dim_args_spec names, and tokens.
func (m *module) main(n *op.Node) *graph.Graph {
	b, main := m.newBuilder(), m.function("main")
	var args []*value
	platforms := n.Strs("platforms")
	cpu := slices.Index(platforms, "CPU")
	if cpu < 0 && len(platforms) > 0 && !slices.Contains(n.Strs("disabled_checks"), "platform") {
		panic(status.Errorf(status.NotFound, "this JAX export is for %v only: export it again with \"cpu\" among its "+
			"platforms, or with the platform check disabled", platforms))
	}
	if len(platforms) > 1 {
		args = append(args, whole(b.cast(b.int(max(cpu, 0)), main.Args[0].Type.DType)))
	}
	first := len(main.Args) - len(n.InTypes)
	if first < len(args)+len(n.Strs("dim_args_spec")) {
		invalid("the module's %d arguments are too few for %d inputs", len(main.Args), len(n.InTypes))
	}
	inputs := make([]*value, len(n.InTypes))
	for i, dtype := range n.InTypes {
		declared := main.Args[first+i].Type
		if !declared.DType.Valid() {
			m.missing["StableHLO arguments that are "+declared.Name] = true
			declared.DType = dtype
		}
		if dtype != declared.DType {
			invalid("input %d is %s, but the module takes %s", i, dtype, declared.DType)
		}
		in := b.AddInput(fmt.Sprint("arg", i), dtype, op.Shape{})
		inputs[i] = whole(b.with("EnsureShape", op.Attrs{"shape": op.Dims(declared.Dims...)}, in))
	}
	for _, spec := range n.Strs("dim_args_spec") {
		var i, axis int
		if _, err := fmt.Sscanf(spec, "%d.%d", &i, &axis); err != nil || i < 0 || i >= len(inputs) ||
			axis < 0 || axis >= len(inputs[i].dims) {
			invalid("%q in dim_args_spec names no axis of an input", spec)
		}
		args = append(args, whole(b.cast(b.size(inputs[i].edge, axis), main.Args[len(args)].Type.DType)))
	}
	for _, arg := range main.Args[len(args):first] {
		if arg.Type.Name != bytecode.Token && !n.Bool("has_token_input_output") {
			invalid("the module takes %d arguments, but is given %d", len(main.Args), len(args)+len(inputs))
		}
		args = append(args, b.token(arg.Type))
	}
	results := b.region(scope{}, main, append(args, inputs...))
	b.Outputs = b.edges(results[max(0, len(results)-len(n.OutTypes)):]) // tokens come first
	if got := graph.Types(b.Outputs); !slices.Equal(got, n.OutTypes) {
		invalid("the module returns %v, but Tout is %v", got, n.OutTypes)
	}
	return b.Graph
}
