package project

import (
	"fmt"
	"go/types"
	"io/fs"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/dev/project/apitest"
)

func TestGoAPIIsOnRecord(t *testing.T) {
	c, lines := packages(t), map[string][]string{}
	recorded, _ := fs.Glob(root, "api/go/*.txt")
	for _, file := range recorded { // a package that is gone has no lines
		lines["go/"+path.Base(file)] = nil
	}
	for _, importPath := range c.public {
		pkg, err := c.Import(importPath)
		if err != nil {
			t.Fatal(err)
		}
		s := surface{t: t, pkg: pkg}
		s.addPackage()
		lines["go/"+pkg.Name()+".txt"] = s.lines
	}
	for record := range lines {
		apitest.Check(t, record, lines[record])
	}
}

// The signatures of these symbols are fixed by TensorFlow's headers. The script .ci/acceptance/capi compares the same
// record with a library that is built.
func TestCSymbolsAreOnRecord(t *testing.T) {
	definitions := map[string]*regexp.Regexp{
		".go": regexp.MustCompile(`(?m)^//export (TFE?_\w+)$`),
		".c":  regexp.MustCompile(`(?m)^\w[\w *]* (TFE?_\w+)\([^;{]*\{|"(_ZN10tensorflow\w+)"`),
	}
	var symbols []string
	for suffix, definition := range definitions {
		eachFile(t, suffix, func(name string, text []byte) {
			if path.Dir(name) == "cmd/libtensorflow" {
				for _, match := range definition.FindAllStringSubmatch(string(text), -1) {
					symbols = append(symbols, strings.Join(match[1:], ""))
				}
			}
		})
	}
	apitest.Check(t, "c.txt", symbols)
}

// surface lists what another module can rely on in a package. Whatever may be added to without breaking a user, such as
// a struct's fields, has a line for each part; whatever may not, such as an interface's methods, is one line.
type surface struct {
	t     *testing.T
	pkg   *types.Package
	lines []string
}

func (s *surface) add(format string, args ...any) {
	s.lines = append(s.lines, fmt.Sprintf(format, args...))
}

func (s *surface) addPackage() {
	s.add("package %s", s.pkg.Path())
	for _, name := range s.pkg.Scope().Names() {
		if !s.pkg.Scope().Lookup(name).Exported() {
			continue
		}
		switch o := s.pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			s.add("const %s %s = %s", name, s.text(o.Type()), o.Val().ExactString())
		case *types.Var:
			s.add("var %s %s", name, s.text(o.Type()))
		case *types.Func:
			s.add("func %s%s%s", name, s.typeParams(o.Signature().TypeParams()), s.signature(o.Signature()))
		case *types.TypeName:
			if named, ok := types.Unalias(o.Type()).(*types.Named); ok && s.declares(named) {
				s.addType(named)
			} else {
				s.add("type %s = %s", name, s.text(types.Unalias(o.Type())))
			}
		}
	}
}

// declares reports whether the package has a type under that type's own name, if only as an alias.
func (s *surface) declares(named *types.Named) bool {
	o, ok := s.pkg.Scope().Lookup(named.Obj().Name()).(*types.TypeName)
	return ok && types.Identical(types.Unalias(o.Type()), named)
}

func (s *surface) addType(named *types.Named) {
	name := named.Obj().Name()
	head := "type " + name + s.typeParams(named.TypeParams())
	switch u := named.Underlying().(type) {
	case *types.Interface:
		s.addInterface(head, u)
		return
	case *types.Struct:
		s.add("%s struct", head)
		if open := s.addFields(head, u); open && types.Comparable(named) {
			s.add("%s is comparable", head)
		}
	case *types.Signature:
		if u.Params().Len() == 1 && private(u.Params().At(0).Type()) {
			s.add("%s is an option", head)
		} else {
			s.add("%s %s", head, s.text(u))
		}
	default:
		s.add("%s %s", head, s.text(u))
	}
	for selection := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		if method := selection.Obj().(*types.Func); method.Exported() {
			receiver := name
			if types.NewMethodSet(named).Lookup(nil, method.Name()) == nil {
				receiver = "*" + name
			}
			s.add("method (%s) %s%s", receiver, method.Name(), s.signature(method.Signature()))
		}
	}
}

// addFields reports whether all the fields are exported.
func (s *surface) addFields(head string, u *types.Struct) (open bool) {
	open = true
	for i := range u.NumFields() {
		switch f := u.Field(i); {
		case f.Exported() && f.Embedded():
			s.add("%s embeds %s", head, s.text(f.Type()))
		case f.Exported():
			onWire := reflect.StructTag(u.Tag(i)).Get("protobuf")
			s.add("%s", strings.TrimSpace(fmt.Sprintln(head, "field", f.Name(), s.text(f.Type()), onWire)))
		default:
			open = false
			if inner, ok := pointee(f.Type()).Underlying().(*types.Struct); ok && f.Embedded() {
				s.addFields(head, inner)
			}
		}
	}
	return open
}

func (s *surface) addInterface(head string, u *types.Interface) {
	methods := slices.Collect(u.Methods())
	switch {
	case !u.IsMethodSet():
		for term := range u.EmbeddedType(0).(*types.Union).Terms() {
			s.add("%s allows %s", head, s.term(term))
		}
	case slices.ContainsFunc(methods, func(m *types.Func) bool { return !m.Exported() }):
		for _, name := range s.pkg.Scope().Names() {
			if o, ok := s.pkg.Scope().Lookup(name).(*types.TypeName); ok && o.Exported() && holds(u, o.Type()) {
				s.add("%s is sealed, and holds %s", head, name)
			}
		}
	default:
		s.add("%s interface{ %s }", head, strings.Join(xslices.Map(methods, func(m *types.Func) string {
			return m.Name() + s.signature(m.Signature())
		}), "; "))
	}
}

func (s *surface) term(term *types.Term) string {
	if term.Tilde() {
		return "~" + s.text(term.Type())
	}
	return s.text(term.Type())
}

// text prints a type without the names of parameters, which are free to change.
func (s *surface) text(t types.Type) string {
	switch t := t.(type) {
	case *types.Signature:
		return "func" + s.signature(t)
	case *types.Named:
		if s.declares(t) {
			return t.Obj().Name()
		}
	case *types.Pointer:
		return "*" + s.text(t.Elem())
	case *types.Slice:
		return "[]" + s.text(t.Elem())
	case *types.Map:
		return "map[" + s.text(t.Key()) + "]" + s.text(t.Elem())
	}
	return types.TypeString(t, func(other *types.Package) string {
		if strings.Contains(other.Path(), "/internal/") {
			s.t.Errorf("the API of %s shows the internal type %s", s.pkg.Name(), t)
		}
		if other == s.pkg {
			return ""
		}
		return other.Name()
	})
}

func (s *surface) signature(f *types.Signature) string {
	list := func(tuple *types.Tuple) []string {
		return xslices.Map(slices.Collect(tuple.Variables()), func(v *types.Var) string { return s.text(v.Type()) })
	}
	params, results := list(f.Params()), strings.Join(list(f.Results()), ", ")
	if last := len(params) - 1; f.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	if f.Results().Len() > 1 {
		results = "(" + results + ")"
	}
	return strings.TrimSpace("(" + strings.Join(params, ", ") + ") " + results)
}

func (s *surface) typeParams(list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	return "[" + strings.Join(xslices.Map(slices.Collect(list.TypeParams()), func(p *types.TypeParam) string {
		return p.Obj().Name() + " " + s.text(p.Constraint())
	}), ", ") + "]"
}

func pointee(t types.Type) types.Type {
	if pointer, ok := t.(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

// private reports whether t, or what it points to, has a name that other packages cannot use.
func private(t types.Type) bool {
	named, ok := pointee(t).(interface{ Obj() *types.TypeName })
	return ok && !named.Obj().Exported() && named.Obj().Pkg() != nil
}

func holds(i *types.Interface, t types.Type) bool {
	return !types.IsInterface(t) && types.Implements(t, i)
}
