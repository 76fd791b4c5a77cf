package op

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Fact is what is known of a tensor before it is computed.
type Fact struct {
	Shape Shape
	Value dense.Tensor // valid if the tensor is a constant
	Ints  []int        // for a small integer tensor that is partly known, as shapes often are: Unknown for the rest
	Held  Shape        // for a variable's handle, the shape of its value; for a list, that of its elements
	Blank bool         // a list to which nothing has been written yet, so that Held will be whatever is
}

// FactOf returns the fact that says everything about t.
func FactOf(t dense.Tensor) Fact { return Fact{Shape: Dims(t.Shape()...), Value: t} }

// Infer is what a shape function works with. Dimensions may be Unknown, and arithmetic on them must keep them so.
//
// Anything else that is unknown needs no care. Asking for the dimensions of an input of unknown rank, or for the value
// of one that is not constant, ends the function early, and the outputs keep what has been set so far. So set what can
// be known first (an output's rank, say), and use HasRank and HasValue only where there is more to gain. Before a
// kernel, everything is known, and the function runs to its end. Outputs whose shapes depend on the data are simply
// left with Unknown dimensions, or unset. The answer must follow from the node and the inputs alone: it is remembered.
type Infer struct {
	*Node
	in      []Fact
	out     []Shape
	valued  uint64 // bit i says that it asked for the value of input i
	guessed bool   // the function asked for something that was not known
}

// tooLittleKnown is the panic that ends a shape function early.
type tooLittleKnown struct{}

// InferShapes runs the node's shape function. It also reports whether that saw all it would see at run time, in which
// case it need not run again.
func (n *Node) InferShapes(in []Fact) (out []Shape, final bool, err error) {
	s := &Infer{Node: n, in: in, out: make([]Shape, len(n.OutTypes))}
	if n.Def == nil || n.Def.Shape == nil {
		return s.out, false, nil
	}
	defer func() {
		switch p := recover(); p.(type) {
		case nil:
		case tooLittleKnown:
			out, final = s.out, false
		default:
			err = status.Recovered(p)
		}
	}()
	if err := n.Def.Shape(s); err != nil {
		return nil, false, err
	}
	return s.out, !s.guessed && !slices.ContainsFunc(in, func(f Fact) bool { return !f.Shape.Known() }), nil
}

// NumInputs returns the number of input tensors.
func (s *Infer) NumInputs() int { return len(s.in) }

// NumOutputs returns the number of output tensors.
func (s *Infer) NumOutputs() int { return len(s.out) }

// Input returns the shape of input i, whatever is known of it.
func (s *Infer) Input(i int) Shape { return s.in[i].Shape }

// HasRank reports whether the rank of input i is known.
func (s *Infer) HasRank(i int) bool { return s.in[i].Shape.Ranked }

// Dims returns the dimensions of input i, which must not be changed.
func (s *Infer) Dims(i int) []int {
	if !s.HasRank(i) {
		panic(tooLittleKnown{})
	}
	return slices.Clip(s.in[i].Shape.Dims)
}

// WithRank returns the dimensions of input i, and fails unless it has the given rank.
func (s *Infer) WithRank(i, rank int) []int {
	if !s.HasRank(i) {
		return UnknownDims(rank)
	}
	dims := s.Dims(i)
	if len(dims) != rank {
		Failf("%s must have rank %d, but has shape %s", s.InputName(i), rank, s.Input(i))
	}
	return dims
}

// AtLeastRank returns the dimensions of input i, and fails if it has fewer than rank.
func (s *Infer) AtLeastRank(i, rank int) []int {
	dims := s.Dims(i)
	if len(dims) < rank {
		Failf("%s must have rank %d or more, but has shape %s", s.InputName(i), rank, s.Input(i))
	}
	return dims
}

// Scalars fails unless each of the given inputs has rank 0.
func (s *Infer) Scalars(inputs ...int) {
	for _, i := range inputs {
		s.WithRank(i, 0)
	}
}

// HasValue reports whether the value of input i is known.
func (s *Infer) HasValue(i int) bool {
	known := s.in[i].Value.Valid()
	s.guessed, s.valued = s.guessed || !known, s.valued|1<<i
	return known
}

// Value returns the value of input i.
func (s *Infer) Value(i int) dense.Tensor {
	if !s.HasValue(i) {
		panic(tooLittleKnown{})
	}
	return s.in[i].Value
}

// IntValues returns a copy of the elements of integer input i.
func (s *Infer) IntValues(i int) []int { return s.Value(i).Ints() }

// IntValue returns the value of integer input i, and fails unless it has exactly one element.
func (s *Infer) IntValue(i int) int {
	t := s.Value(i)
	if t.Len() != 1 {
		Failf("%s must be one number, but has shape %s", s.InputName(i), s.Input(i))
	}
	return t.Int(0)
}

// PartialInts returns a copy of the elements of integer input i, with Unknown for those that are not known. Unless
// HasValue, a -1 may thus be either unknown or really -1.
func (s *Infer) PartialInts(i int) []int {
	if s.HasValue(i) {
		return s.IntValues(i)
	}
	if s.in[i].Ints != nil {
		return slices.Clone(s.in[i].Ints)
	}
	n := dense.Count(s.Dims(i))
	if n < 0 || n > 2*dense.MaxRank {
		panic(tooLittleKnown{})
	}
	return UnknownDims(n)
}

// ShapeValue returns the dimensions that integer input i spells out, and fails if one is negative.
func (s *Infer) ShapeValue(i int) []int {
	dims, known := s.PartialInts(i), s.HasValue(i)
	for _, d := range dims {
		if d < 0 && (known || d != Unknown) {
			Failf("%s is %v, but a size cannot be negative", s.InputName(i), dims)
		}
	}
	return dims
}

// Same returns the better known of two sizes, and fails if they differ. What names them in the plural.
func (s *Infer) Same(what string, a, b int) int {
	if !CompatibleDims(a, b) {
		Failf("%s differ: %d and %d", what, a, b)
	}
	return max(a, b)
}

// SameShape returns the shape that the given inputs share, and fails if they differ.
func (s *Infer) SameShape(first int, others ...int) Shape {
	shape := s.Input(first)
	for _, i := range others {
		if !shape.Compatible(s.Input(i)) {
			Failf("%s and %s must have the same shape, but have %s and %s",
				s.InputName(first), s.InputName(i), shape, s.Input(i))
		}
		shape = shape.Merge(s.Input(i))
	}
	return shape
}

// Broadcast returns the shape that a and b broadcast to, and fails if they do not.
func (s *Infer) Broadcast(a, b []int) []int { return Must(Broadcast(nil, a, b)) }

// Axis returns axis as an index into rank dimensions, and fails if it is out of range.
func (s *Infer) Axis(axis, rank int) int { return Must(Axis(axis, rank)) }

// Must returns v, or ends the running shape function, kernel or gradient with err.
func Must[T any](v T, err error) T {
	if err != nil {
		Fail(err)
	}
	return v
}

// Fail ends the running shape function, kernel or gradient with err.
func Fail(err error) { panic(status.At(err, "", "", "")) }

// Failf is Fail with an INVALID_ARGUMENT error.
func Failf(format string, args ...any) { Fail(status.Invalidf(format, args...)) }

// Set sets the dimensions of output i, and keeps the slice.
func (s *Infer) Set(i int, dims ...int) { s.out[i] = Dims(dims...) }

// SetAll is Set for every output.
func (s *Infer) SetAll(dims ...int) {
	for i := range s.out {
		s.Set(i, dims...)
	}
}

// SetShape sets the shape of output i.
func (s *Infer) SetShape(i int, shape Shape) { s.out[i] = shape }

// LikeInput is the shape function of an op whose outputs all have the shape of input i.
func LikeInput(i int) func(*Infer) error {
	return func(s *Infer) error {
		for o := range s.out {
			s.out[o] = s.Input(i)
		}
		return nil
	}
}

// ScalarOutputs is the shape function of an op whose outputs, if it has any, are scalars.
func ScalarOutputs(s *Infer) error {
	s.SetAll()
	return nil
}

// Broadcasting is the shape function of an op whose one output has the shape that all inputs broadcast to.
func Broadcasting(s *Infer) error {
	dims := s.Dims(0)
	for i := 1; i < len(s.in); i++ {
		dims = s.Broadcast(dims, s.Dims(i))
	}
	s.Set(0, dims...)
	return nil
}
