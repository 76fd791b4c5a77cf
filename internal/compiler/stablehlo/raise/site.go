package raise

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/bytecode"
	"github.com/runnel-ml/runnel/internal/op"
)

// scope holds what the values of one function have become.
type scope map[*bytecode.Value]*value

func (s scope) get(v *bytecode.Value) *value {
	if s[v] == nil {
		invalid("it uses a value from outside its function")
	}
	return s[v]
}

// site is one op while it is being raised.
type site struct {
	*builder
	*bytecode.Op
	scope scope
	in    []*value
}

// attr returns an attribute that must be present.
func attr[T any](s *site, name string) T {
	v, ok := s.Attr(name).(T)
	if !ok {
		invalid("its attribute %s is missing, or is not a %T", name, v)
	}
	return v
}

// list returns an attribute that holds a few integers or bools, or nil if it is absent.
func (s *site) list(name string) []int {
	t, ok := s.Attr(name).(bytecode.Tensor)
	if !ok {
		return nil
	}
	n, err := dense.CheckShape(dense.Int64, t.Type.Dims)
	if err != nil || n > 2*dense.MaxRank || !t.Data.Valid() {
		invalid("its attribute %s is not a short list of numbers", name)
	}
	numbers, list := t.Data.As(dense.Int64), make([]int, n)
	for i := range list {
		list[i] = numbers.Int(i % numbers.Len())
	}
	return list
}

func (s *site) vector(name string) edge { return s.Int64s(s.list(name)...) }

// arg returns an operand in full.
func (s *site) arg(i int) edge { return s.full(s.in[i]) }

// index returns an operand that holds sizes or positions.
func (s *site) index(i int) edge { return s.cast(s.arg(i), dense.Int64) }

// dtype and dims describe the first result.
func (s *site) dtype() dense.DType { return s.Results[0].Type.DType }

func (s *site) dims() []int { return s.Results[0].Type.Dims }

// resultShape returns the sizes of the result: as declared or, for an op of dynamic shape, as operand i gives them.
func (s *site) resultShape(i int) edge {
	if op.Dims(s.dims()...).Known() {
		return s.Int64s(s.dims()...)
	}
	return s.index(i)
}

// pointwise raises an op that works on each element by itself, with no need to broadcast its operands first.
func (s *site) pointwise(f func(*site, ...edge) edge) *value {
	in, rank := slices.Clone(s.in), len(s.dims())
	y := f(s, xslices.Map(in, func(v *value) edge { return v.edge })...)
	if s.onElements {
		return &value{edge: y}
	}
	like := slices.IndexFunc(in, func(v *value) bool { return len(v.dims) == rank && !v.deferred() })
	switch {
	case like < 0:
		v := in[slices.IndexFunc(in, func(v *value) bool { return v.deferred() })]
		return s.spread(y, v.shape, v.dims)
	case !slices.Equal(dims(y), in[like].dims) && (len(dims(y)) < rank || slices.Contains(dims(y), 1)):
		return s.spread(y, s.shape(in[like].edge), in[like].dims) // f had no use for that operand
	}
	return whole(y)
}

// called returns the function that a custom call uses as its region.
func (s *site) called() *bytecode.Region {
	name, _ := attr[[]any](s, "called_computations")[0].(string)
	return s.function(name)
}
