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

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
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
	build.Package(path)
	return File{pkg}
}

// Struct is the argument of the function being generated.
type Struct struct {
	base    reg.Register
	offsets map[string]int
}

// Func begins the function name, whose only parameter is a pointer to the struct typeName.
func (f File) Func(name, typeName string) Struct {
	build.Function(name)
	build.Attributes(attr.NOSPLIT)
	build.SignatureExpr("func(args *" + typeName + ")")
	build.Pragma("noescape")

	s := Struct{build.Load(build.Param("args"), build.GP64()), map[string]int{}}
	var fields []*types.Var
	for field := range f.pkg.Scope().Lookup(typeName).Type().Underlying().(*types.Struct).Fields() {
		fields = append(fields, field)
	}
	for i, offset := range types.SizesFor("gc", "amd64").Offsetsof(fields) {
		s.offsets[fields[i].Name()] = int(offset)
	}
	return s
}

// At returns the address of a field.
func (s Struct) At(field string) operand.Mem {
	offset, ok := s.offsets[field]
	if !ok {
		log.Fatalf("no field %q", field)
	}
	return operand.Mem{Base: s.base, Disp: offset}
}

// Load returns a new register that holds a 64-bit field.
func (s Struct) Load(field string) reg.GPVirtual {
	r := build.GP64()
	build.MOVQ(s.At(field), r)
	return r
}

// Local returns a stack slot that holds a copy of a 64-bit field, for a value that changes and has no register.
func (s Struct) Local(field string) operand.Mem {
	slot := build.AllocLocal(8)
	build.MOVQ(s.Load(field), slot)
	return slot
}

// Copy returns a new register that holds the 64-bit value src.
func Copy(src operand.Op) reg.GPVirtual {
	r := build.GP64()
	build.MOVQ(src, r)
	return r
}

// Const returns the value of a numeric constant of the file.
func (f File) Const(name string) float64 {
	value, _ := constant.Float64Val(f.pkg.Scope().Lookup(name).(*types.Const).Val())
	return value
}
