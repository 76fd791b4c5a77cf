// Package bytecode reads StableHLO's portable artifacts: MLIR bytecode, of versions 0 to 6, in the versioned dialect
// VHLO. It checks the encoding, but not that the ops make sense. Its time and memory are linear in the input's size.
package bytecode

import "github.com/runnel-ml/runnel/internal/base/dense"

// Module is a set of functions, by name.
type Module map[string]*Region

// Region is the body of a function, or of an op such as a loop. Its last op returns its results.
type Region struct {
	Args []*Value
	Ops  []*Op
}

// Value is an argument of a region or a result of an op.
type Value struct {
	Type Type
	Op   *Op // nil for an argument
}

// Op is one operation.
type Op struct {
	Name     string // with its dialect and without its version, as in stablehlo.add
	Operands []*Value
	Results  []*Value
	Regions  []*Region

	properties, attrs Dict
}

// Attr returns an attribute, or nil. It is a bool, an int (enums too), a float64, a string, a Tensor, a []any, a Dict
// or, for the kinds that do not bear on an op's results, Opaque.
func (o *Op) Attr(name string) any {
	if v, ok := o.properties[name]; ok {
		return v
	}
	return o.attrs[name]
}

// Dict is an attribute that holds others by name.
type Dict map[string]any

// Opaque stands for an attribute that is not decoded.
type Opaque struct{}

// Tensor is a constant. If all its elements are equal, Data may be a scalar. Data is not valid if Type has no DType.
type Tensor struct {
	Type Type
	Data dense.Tensor
}

// Type is the type of a ranked tensor or of an element, or else it has only a Name.
type Type struct {
	DType dense.DType // invalid if TensorFlow has no such type
	Dims  []int       // -1 for a dynamic size
	Name  string      // what it is, if it has no DType
}

// Token is the Name of the type whose values only order side effects.
const Token = "token"
