// Package emit is the scaffolding of a generator whose kernels take only pointers and integers.
package emit

import (
	"fmt"
	"strings"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// A Set is the kernels of one instruction set, and the value of the package's type kernels that lists them.
type Set struct {
	*isa.ISA
	isa.Mover
	fields *strings.Builder
	labels *int
}

// Package calls describe for each instruction set, and saves the result in the folder of the package pkg.
func Package(dir, pkg string, describe func(*Set)) {
	sets := map[*isa.ISA]string{}
	for _, a := range isa.All {
		s := &Set{a, a.Machine.(isa.Mover), new(strings.Builder), new(int)}
		describe(s)
		sets[a] = s.fields.String()
	}
	isa.Write(dir, pkg)
	isa.WriteTables(dir, pkg, "kernels", sets)
}

// Of returns the same set with lanes of type t.
func (s Set) Of(t isa.Type) *Set {
	s.ISA = s.As(t)
	return &s
}

// Field sets a field of the table to a Go expression.
func (s *Set) Field(name string, value any) { fmt.Fprintf(s.fields, "%s: %v,\n", name, value) }

// Kernel emits a function, whose body is given a loader of its parameters, and returns its name.
func (s *Set) Kernel(name, signature string, body func(param func(string) isa.Int)) string {
	s.Begin(name, signature)
	body(func(name string) isa.Int { return s.Copy(isa.Place(s.Param(name))) })
	s.Return()
	return name + s.Suffix
}

// NewLabel returns a name that no label has yet.
func (s *Set) NewLabel() string {
	*s.labels++
	return fmt.Sprint("l", *s.labels)
}

// Repeat emits a loop that runs body n times, where n is positive. It counts n down.
func (s *Set) Repeat(n isa.Int, body func()) {
	top := s.NewLabel()
	s.Label(top)
	body()
	s.CountDown(n, top)
}
