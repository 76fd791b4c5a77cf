package raise

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/bytecode"
	"github.com/runnel-ml/runnel/internal/op"
)

// bodyFunc emits the body of a loop or a branch.
type bodyFunc func(b *builder, args []edge) []edge

// body returns a graph that takes arguments of the dtypes of like and of the given shapes.
func (b *builder) body(like []edge, shapes [][]int, build bodyFunc) *graph.Graph {
	inner, args := b.newBuilder(), make([]edge, len(like))
	for i, e := range like {
		args[i] = inner.AddInput("arg", e.DType(), op.Shape{})
		assume(args[i], shapes[i])
	}
	inner.Outputs = build(inner, args)
	return inner.Graph
}

// control appends a node that runs bodies, whose results have the given shapes.
func (b *builder) control(name string, in []edge, shapes [][]int, bodies ...*graph.Graph) []edge {
	n := b.Control(name, bodies, in...)
	if err := b.Err(); err != nil {
		panic(err)
	}
	if n.Form() == graph.Loop && bodies[0].Outputs[0].DType() != dense.Bool {
		invalid("a condition returns %s rather than bool", bodies[0].Outputs[0].DType())
	}
	for i, e := range n.Outs() {
		assume(e, shapes[i])
	}
	return n.Outs()
}

func (b *builder) loop(state []edge, shapes [][]int, test, step bodyFunc) []edge {
	return b.control("While", state, shapes, b.body(state, shapes, test), b.body(state, shapes, step))
}

// freeValues returns the values from outside that regions use.
func freeValues(regions ...*bytecode.Region) (free []*bytecode.Value) {
	seen := map[*bytecode.Value]bool{}
	var visit func([]*bytecode.Region)
	visit = func(regions []*bytecode.Region) {
		for _, r := range regions {
			for _, v := range r.Args {
				seen[v] = true
			}
			for _, o := range r.Ops {
				for _, v := range o.Operands {
					if !seen[v] {
						seen[v], free = true, append(free, v)
					}
				}
				visit(o.Regions)
				for _, v := range o.Results {
					seen[v] = true
				}
			}
		}
	}
	visit(regions)
	return free
}

// captures returns the edges that the op's regions need from outside, and a function that makes a region's scope from
// the arguments that pass them in. Constants are repeated instead.
func (s *site) captures() ([]edge, func(b *builder, args []edge) scope) {
	free := freeValues(s.Regions...)
	var passed []edge
	for _, v := range xslices.Map(free, s.scope.get) {
		for _, e := range []edge{v.edge, v.shape} {
			if e.Node != nil && e.Node.Op != "Const" {
				passed = append(passed, e)
			}
		}
	}
	return passed, func(b *builder, args []edge) scope {
		inside := func(e edge) edge {
			if e.Node == nil {
				return e
			} else if e.Node.Op == "Const" {
				return b.Const(e.Fact().Value)
			}
			e, args = args[0], args[1:]
			return e
		}
		values := scope{}
		for _, name := range free {
			v := s.scope[name]
			values[name] = &value{edge: inside(v.edge), dims: v.dims, shape: inside(v.shape)}
		}
		return values
	}
}

func (s *site) resultDims() [][]int {
	return xslices.Map(s.Results, func(v *bytecode.Value) []int { return v.Type.Dims })
}

func (s *site) while() []*value {
	n := len(s.in)
	passed, enter := s.captures()
	run := func(b *builder, r *bytecode.Region, args []edge) []edge {
		return b.edges(b.region(enter(b, args[n:]), r, xslices.Map(args[:n], whole)))
	}
	state := s.loop(append(s.edges(s.in), passed...), append(s.resultDims(), xslices.Map(passed, dims)...),
		func(b *builder, args []edge) []edge { return run(b, s.Regions[0], args) },
		func(b *builder, args []edge) []edge { return append(run(b, s.Regions[1], args), args[n:]...) })
	return xslices.Map(state[:n], whole)
}

// branch raises only the chosen region if the choice is constant, as that of a platform is: the others may well hold
// what only another platform can run.
func (s *site) branch() []*value {
	index := s.arg(0)
	if index.DType() == dense.Bool {
		index = s.cast(s.op("LogicalNot", index), dense.Int32)
	}
	if chosen, ok := staticInts(index); ok {
		if chosen[0] < 0 || chosen[0] >= len(s.Regions) {
			chosen[0] = len(s.Regions) - 1
		}
		return s.region(s.scope, s.Regions[chosen[0]], nil)
	}
	passed, enter := s.captures()
	bodies := xslices.Map(s.Regions, func(r *bytecode.Region) *graph.Graph {
		return s.body(passed, xslices.Map(passed, dims), func(b *builder, args []edge) []edge {
			return b.edges(b.region(enter(b, args), r, nil))
		})
	})
	return xslices.Map(s.control("Case", append([]edge{index}, passed...), s.resultDims(), bodies...), whole)
}
