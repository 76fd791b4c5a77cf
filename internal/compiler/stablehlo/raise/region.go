package raise

import (
	"strings"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/bytecode"
)

// region raises the ops of r, and returns its results.
func (b *builder) region(values scope, r *bytecode.Region, args []*value) []*value {
	if len(args) != len(r.Args) {
		invalid("a region with %d arguments is given %d", len(r.Args), len(args))
	}
	if b.depth++; !limit.Nesting.Allows(b.depth) {
		panic(limit.Nesting.Exceeded("the depth of the module's calls and regions"))
	}
	outer := b.current
	for i, arg := range r.Args {
		values[arg] = args[i]
	}
	for _, o := range r.Ops {
		b.current = o
		b.spend(1 + len(o.Operands) + len(o.Results))
		s := &site{builder: b, Op: o, scope: values, in: xslices.Map(o.Operands, values.get)}
		if o.Name == "stablehlo.return" {
			b.current = outer
			b.depth--
			return s.in
		}
		for i, v := range s.raise() {
			values[o.Results[i]] = v
		}
	}
	invalid("a region does not return")
	return nil
}

// raise returns the op's results. If it cannot be run, that is noted and blanks stand in, so that the rest are found.
func (s *site) raise() (results []*value) {
	defer func(depth int) {
		p := recover()
		how, ok := p.(unsupported)
		if p != nil && !ok {
			panic(p)
		} else if ok {
			s.missing[strings.TrimSpace(s.Name+" "+string(how))], s.depth = true, depth
			results = xslices.Map(s.Results, func(v *bytecode.Value) *value { return s.blank(v.Type) })
		}
	}(s.depth)
	name := strings.TrimPrefix(s.Name, "stablehlo.")
	if name == "builtin.unrealized_conversion_cast" || name == "sdy.sharding_constraint" {
		return s.in
	}
	for _, v := range s.Results {
		if !v.Type.DType.Valid() && v.Type.Name != bytecode.Token {
			panic(unsupported("on " + v.Type.Name))
		}
	}
	if results = s.dispatch(name); len(results) != len(s.Results) {
		invalid("it has %d results, but declares %d", len(results), len(s.Results))
	}
	for i, v := range results {
		s.declare(v, s.Results[i].Type)
	}
	return results
}

func (s *site) dispatch(name string) []*value {
	if f := pointwise(name); f != nil {
		return []*value{s.pointwise(f)}
	}
	switch name {
	case "call":
		return s.region(scope{}, s.function(attr[string](s, "callee")), s.in)
	case "optimization_barrier":
		return s.in
	case "constant":
		t := attr[bytecode.Tensor](s, "value")
		if !t.Data.Valid() {
			panic(unsupported("of " + t.Type.Name))
		}
		return []*value{s.spread(s.Const(t.Data), s.Int64s(t.Type.Dims...), t.Type.Dims)}
	case "create_token", "after_all":
		return []*value{s.token(s.Results[0].Type)}
	}
	if s.onElements {
		panic(unsupported("in the region of a reduction, scatter, map or sort"))
	}
	switch name {
	case "broadcast_in_dim", "dynamic_broadcast_in_dim":
		return []*value{s.broadcast(s.in[0], s.list("broadcast_dimensions"), s.resultShape(1), s.dims())}
	case "iota", "dynamic_iota":
		shape, axis := s.resultShape(0), attr[int](s, "iota_dimension")
		steps := s.cast(s.count(s.element(shape, axis)), s.dtype())
		return []*value{s.broadcast(whole(steps), []int{axis}, shape, s.dims())}
	case "composite":
		return s.composite()
	case "custom_call":
		return s.customCall()
	case "while":
		return s.while()
	case "case", "if":
		return s.branch()
	case "reduce":
		return xslices.Map(s.reduction(), whole)
	case "reduce_window":
		return xslices.Map(s.reduceWindows(s.Regions[0], s.staticWindows()), whole)
	case "select_and_scatter":
		return []*value{whole(s.selectAndScatter())}
	case "scatter":
		return xslices.Map(s.scatter(), whole)
	case "sort":
		return xslices.Map(s.sort(s.Regions[0], s.edges(s.in), attr[int](s, "dimension")), whole)
	case "map":
		return xslices.Map(s.apply(s.Regions[0], s.edges(s.in)...), whole)
	}
	return []*value{whole(s.single(name))}
}

// single raises the ops that have one result and no regions.
func (s *site) single(name string) edge {
	switch name {
	case "get_dimension_size":
		return s.cast(s.sizeOfValue(s.in[0], attr[int](s, "dimension")), s.dtype())
	case "partition_id", "replica_id":
		return s.Number(0, s.dtype())
	case "reshape", "dynamic_reshape":
		return s.reshape(s.arg(0), s.resultShape(1))
	case "transpose":
		return s.transpose(s.arg(0), s.list("permutation"))
	case "reverse":
		return s.reverse(s.arg(0), s.list("dimensions"))
	case "concatenate":
		return s.concat(attr[int](s, "dimension"), s.edges(s.in)...)
	case "slice":
		return s.op("StridedSlice", s.arg(0), s.vector("start_indices"), s.vector("limit_indices"), s.vector("strides"))
	case "real_dynamic_slice":
		return s.realDynamicSlice()
	case "dynamic_slice":
		sizes := s.vector("slice_sizes")
		return s.op("Slice", s.arg(0), s.start(s.arg(0), s.indices(s.in[1:]), sizes), sizes)
	case "dynamic_update_slice":
		return s.updateSlice()
	case "pad":
		return s.pad(s.arg(0), s.arg(1),
			s.vector("edge_padding_low"), s.vector("edge_padding_high"), s.vector("interior_padding"))
	case "dynamic_pad":
		return s.pad(s.arg(0), s.arg(1), s.index(2), s.index(3), s.index(4))
	case "bitcast_convert":
		return s.bitcast(s.arg(0), s.dtype())
	case "gather":
		return s.gather(s.arg(0), s.arg(1), s.vector("slice_sizes"), s.gatherAxes())
	case "dynamic_gather":
		return s.gather(s.arg(0), s.arg(1), s.index(2), s.gatherAxes())
	case "dot_general":
		return s.dot()
	case "convolution", "dynamic_conv":
		return s.convolution()
	case "batch_norm_inference":
		return s.batchNorm()
	case "fft":
		return s.fft()
	case "cholesky":
		return s.cholesky()
	case "triangular_solve":
		return s.triangularSolve()
	}
	panic(unsupported(""))
}

// apply computes a region that is written for single elements on whole tensors, which have one shape.
func (b *builder) apply(r *bytecode.Region, args ...edge) []edge {
	inner := *b
	inner.onElements = true
	values := scope{}
	for _, v := range freeValues(r) {
		if v.Op == nil || v.Op.Name != "stablehlo.constant" {
			panic(unsupported("whose region uses values from outside"))
		}
		values[v] = (&site{builder: &inner, Op: v.Op}).raise()[0]
	}
	results := inner.region(values, r, xslices.Map(args, func(e edge) *value { return &value{edge: e} }))
	return xslices.Map(results, func(v *value) edge {
		if len(dims(v.edge)) == len(dims(args[0])) {
			return v.edge
		}
		return b.op("BroadcastTo", v.edge, b.shape(args[0]))
	})
}
