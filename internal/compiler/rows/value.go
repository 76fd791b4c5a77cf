package rows

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
)

// Kind is how a tensor depends on the batch.
type Kind uint8

// The kinds.
const (
	Shared Kind = iota // not at all, nor on its number of rows
	Apart              // one axis has an equal block for each row, in order, which depends on no other row
	Mixed              // in some other way
	sized              // a few integers, of which some are multiples of the number of rows
	blank              // a list that nothing has been written to
)

// Value is what is known of a tensor, or of a list's elements. The zero Value is Shared.
type Value struct {
	Kind  Kind
	Axis  int         // of Apart
	Cause *graph.Node // of Mixed: where the batch was lost

	block size   // of Apart: the length of a row's block
	tiles int    // of Apart: how many copies of the batch follow each other after SpaceToBatchND, or 0
	sizes []size // of sized

	drawn   bool         // of Shared in a Fixed graph: it comes from random numbers
	doubled dense.Tensor // of the same, if it comes from the batch's shape: what twice the rows would give
}

// Input is the value of a batch itself.
var Input = Value{Kind: Apart, block: size{n: 1, exact: true}}

// InOrder reports whether joining the tensor's parts along its Axis gives the whole.
func (v Value) InOrder() bool { return v.Kind == Apart && v.tiles == 0 }

var mixed = Value{Kind: Mixed}

// Proof holds the values of a graph's edges.
type Proof struct {
	// Fixed says that the graph was made for one number of rows, so that its constants may stand for that number.
	Fixed bool
	// Miscount is the first node of a Fixed graph that takes that number for something other than a shape.
	Miscount *graph.Node

	values map[graph.Edge]Value
	check  *graph.Node // the first that may fail, branch or have an effect, and does not keep rows apart
	steps  int
}

// Of returns the value of an edge, which is Shared unless the proof has been told or has found otherwise.
func (p *Proof) Of(e graph.Edge) Value { return p.values[e] }

// Set gives an edge a value.
func (p *Proof) Set(e graph.Edge, v Value) {
	if p.values == nil {
		p.values = map[graph.Edge]Value{}
	}
	if v.Kind == Mixed && v.Cause == nil {
		v.Cause = e.Node
	}
	p.values[e] = v
}

// size is an integer in a shape: n, times the number of rows if perRow, and times a shared integer unless exact.
type size struct {
	n             int
	exact, perRow bool
}

var (
	unknown = size{n: 1}
	open    = exactly(-1) // left for an op to work out
)

func exactly(n int) size { return size{n: n, exact: true} }

// either returns what holds for a tensor that is one of two.
func (p *Proof) either(a, b Value) Value {
	switch {
	case a.Kind == Mixed, b.Kind == blank, p.Fixed && a.Kind == Apart && b.Kind == Shared && !b.drawn:
		return a
	case b.Kind == Mixed, a.Kind == blank, p.Fixed && a.Kind == Shared && b.Kind == Apart && !a.drawn:
		return b
	case a.Kind != b.Kind || a.Axis != b.Axis || a.tiles != b.tiles || !slices.Equal(a.sizes, b.sizes):
		return mixed
	case a.block != b.block:
		a.block = unknown
	}
	if a.drawn = a.drawn || b.drawn; !a.doubled.Valid() {
		a.doubled = b.doubled
	}
	return a
}
