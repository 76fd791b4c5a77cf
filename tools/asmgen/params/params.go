// Package params lets a generator address the fields of a Go struct that its kernels take by pointer, so that the
// struct is declared once, in the package that uses it.
package params

import (
	"go/ast"
	"go/constant"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"slices"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// File is a type-checked Go file of struct declarations, which imports nothing but unsafe.
type File struct{ pkg *types.Package }

// Read loads the file at path, and exits if it cannot.
func Read(path string) File {
	set := token.NewFileSet()
	file, err := parser.ParseFile(set, path, nil, 0)
	if err != nil {
		log.Fatal(err)
	}
	config := types.Config{Importer: importer.Default()}
	pkg, err := config.Check(file.Name.Name, set, []*ast.File{file}, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, a := range isa.All {
		a.Import(path, pkg)
	}
	return File{pkg}
}

// Struct is the argument of the function being generated.
type Struct struct {
	a       *isa.ISA
	base    isa.Int
	offsets map[string]int
}

// Func begins the function name, whose only parameter is a pointer to the struct typeName.
func (f File) Func(a *isa.ISA, name, typeName string) Struct {
	a.Begin(name, "(args *"+typeName+")")
	s := Struct{a, a.Copy(isa.Place(a.Param("args"))), map[string]int{}}
	fields := slices.Collect(f.pkg.Scope().Lookup(typeName).Type().Underlying().(*types.Struct).Fields())
	for i, offset := range types.SizesFor("gc", "amd64").Offsetsof(fields) { // the same on arm64
		s.offsets[fields[i].Name()] = int(offset)
	}
	return s
}

// At returns the address of a field.
func (s Struct) At(field string) isa.Mem {
	offset, ok := s.offsets[field]
	if !ok {
		log.Fatalf("no field %q", field)
	}
	return isa.Mem{Base: s.base, Disp: offset}
}

// Load returns a new register that holds a 64-bit field.
func (s Struct) Load(field string) isa.Int { return s.a.Copy(s.At(field)) }

// Local returns a variable that holds a copy of a 64-bit field, for a value that changes outside the inner loops.
func (s Struct) Local(field string) isa.Operand {
	variable := s.a.Variable()
	s.a.Set(variable, s.Load(field))
	return variable
}

// Const returns the value of a numeric constant of the file.
func (f File) Const(name string) float64 {
	value, _ := constant.Float64Val(f.pkg.Scope().Lookup(name).(*types.Const).Val())
	return value
}
