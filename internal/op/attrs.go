package op

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Attrs holds attribute values by name. A value is an int, float32, bool, string, dense.DType, Shape, dense.Tensor or
// Func, or a slice of one of those. Bind also takes other widths of number, an empty slice of any type for any list,
// and a []int for a shape. Names that start with "_" are annotations, which no signature declares.
//
// An internal op may also take a Go struct, or a slice of them. No file can hold one.
type Attrs map[string]any

// Func is an attribute that names a function.
type Func struct {
	Name  string
	Attrs Attrs
}

// Get returns an attribute of any type, or the zero value if it is absent.
func Get[T any](a Attrs, name string) T {
	v, _ := a[name].(T)
	return v
}

// Int returns an int attribute. Like the other getters, it gives the zero value for one that is absent, so that a
// kernel can serve several versions of an op; the slices that they return are shared and must not be changed.
func (a Attrs) Int(name string) int { return Get[int](a, name) }

// Float returns a float attribute.
func (a Attrs) Float(name string) float32 { return Get[float32](a, name) }

// Bool returns a bool attribute.
func (a Attrs) Bool(name string) bool { return Get[bool](a, name) }

// Str returns a string attribute.
func (a Attrs) Str(name string) string { return Get[string](a, name) }

// Type returns a type attribute.
func (a Attrs) Type(name string) dense.DType { return Get[dense.DType](a, name) }

// Shape returns a shape attribute.
func (a Attrs) Shape(name string) Shape { return Get[Shape](a, name) }

// Tensor returns a tensor attribute.
func (a Attrs) Tensor(name string) dense.Tensor { return Get[dense.Tensor](a, name) }

// Func returns a function attribute.
func (a Attrs) Func(name string) Func { return Get[Func](a, name) }

// Ints returns a list(int) attribute.
func (a Attrs) Ints(name string) []int { return Get[[]int](a, name) }

// Floats returns a list(float) attribute.
func (a Attrs) Floats(name string) []float32 { return Get[[]float32](a, name) }

// Strs returns a list(string) attribute.
func (a Attrs) Strs(name string) []string { return Get[[]string](a, name) }

// Types returns a list(type) attribute.
func (a Attrs) Types(name string) []dense.DType { return Get[[]dense.DType](a, name) }

// Shapes returns a list(shape) attribute.
func (a Attrs) Shapes(name string) []Shape { return Get[[]Shape](a, name) }

// Funcs returns a list(func) attribute.
func (a Attrs) Funcs(name string) []Func { return Get[[]Func](a, name) }

// Only returns those of the named attributes that are present, for passing on to another op.
func (a Attrs) Only(names ...string) Attrs {
	only := make(Attrs, len(names))
	for _, name := range names {
		if v, ok := a[name]; ok {
			only[name] = v
		}
	}
	return only
}

// AppendKey appends bytes that are equal for two sets of bound attributes only if they mean the same. Tensors are
// written out in full.
func (a Attrs) AppendKey(key []byte) []byte {
	names := make([]string, 0, 8)
	for name := range a {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		key = append(appendValue(append(appendText(key, name), '='), a[name]), ';')
	}
	return key
}

func appendText(key []byte, text string) []byte {
	return append(append(strconv.AppendInt(key, int64(len(text)), 10), '"'), text...)
}

func appendValue(key []byte, value any) []byte {
	switch v := value.(type) {
	case string:
		return appendText(key, v)
	case int:
		return strconv.AppendInt(key, int64(v), 10)
	case []int:
		for _, n := range v {
			key = append(strconv.AppendInt(key, int64(n), 10), ',')
		}
		return key
	case bool:
		return strconv.AppendBool(key, v)
	case dense.DType:
		return append(key, v.String()...)
	case Func:
		return append(v.Attrs.AppendKey(append(appendValue(key, v.Name), '{')), '}')
	case dense.Tensor:
		key = append(key, v.Type()...)
		switch {
		case v.DType() == dense.String:
			return appendValue(key, dense.Data[string](v))
		case v.DType().IsBoxed():
			for _, object := range dense.Data[any](v) {
				key = fmt.Appendf(key, "%p,", object)
			}
			return key
		}
		return append(key, v.Bytes()...)
	}
	if list := reflect.ValueOf(value); list.Kind() == reflect.Slice {
		for i := range list.Len() {
			key = append(appendValue(key, list.Index(i).Interface()), ',')
		}
		return key
	}
	return fmt.Append(key, value)
}

// check returns value in the attribute's canonical Go type, or says why the attribute cannot take it.
func (a *AttrDef) check(value any) (any, error) {
	v, ok := canonical(a.Kind, value)
	if a.Kind == "struct" {
		v, ok = value, reflect.TypeOf(value) == reflect.TypeOf(a.Default)
	}
	if !ok {
		return nil, status.Invalidf("attribute %s must be of kind %s, not %T", a.Name, a.Kind, value)
	}
	var types []dense.DType
	var strs []string
	switch v := v.(type) {
	case dense.DType:
		types = []dense.DType{v}
	case []dense.DType:
		types = v
	case string:
		strs = []string{v}
	case []string:
		strs = v
	case int:
		if a.Min != nil && v < *a.Min {
			return nil, status.Invalidf("attribute %s is %d, and must be at least %d", a.Name, v, *a.Min)
		}
	}
	for _, t := range types {
		if a.Types != nil && !slices.Contains(a.Types, t) {
			return nil, status.Invalidf("attribute %s is %s, and must be one of %v", a.Name, t, a.Types)
		}
		if !t.Valid() && a.Default != any(t) {
			return nil, status.Invalidf("attribute %s is %s, which is not supported", a.Name, t)
		}
	}
	for _, s := range strs {
		if a.Strings != nil && !slices.Contains(a.Strings, s) {
			return nil, status.Invalidf("attribute %s is %q, and must be one of %q", a.Name, s, a.Strings)
		}
	}
	if _, list := listOf(a.Kind); list && a.Min != nil && reflect.ValueOf(v).Len() < *a.Min {
		return nil, status.Invalidf("attribute %s has %d values, and needs at least %d",
			a.Name, reflect.ValueOf(v).Len(), *a.Min)
	}
	return v, nil
}

func canonical(kind string, value any) (any, bool) {
	element, list := listOf(kind)
	switch element {
	case "int":
		return coerce(value, list, asInt)
	case "float":
		return coerce(value, list, asFloat)
	case "bool":
		return coerce(value, list, as[bool])
	case "string":
		return coerce(value, list, as[string])
	case "type":
		return coerce(value, list, as[dense.DType])
	case "shape":
		return coerce(value, list, asShape)
	case "tensor":
		return coerce(value, list, as[dense.Tensor])
	case "func":
		return coerce(value, list, as[Func])
	}
	return nil, false
}

func coerce[T any](value any, list bool, convert func(any) (T, bool)) (any, bool) {
	if !list {
		return convert(value)
	}
	if typed, ok := value.([]T); ok {
		return slices.Clone(typed), true
	}
	items := reflect.ValueOf(value)
	if items.Kind() != reflect.Slice {
		return nil, false
	}
	typed := make([]T, items.Len())
	for i := range typed {
		var ok bool
		if typed[i], ok = convert(items.Index(i).Interface()); !ok {
			return nil, false
		}
	}
	return typed, true
}

func as[T any](value any) (T, bool) {
	v, ok := value.(T)
	return v, ok
}

func asInt(value any) (int, bool) {
	if v := reflect.ValueOf(value); v.CanInt() {
		return int(v.Int()), true
	}
	return 0, false
}

func asFloat(value any) (float32, bool) {
	if v := reflect.ValueOf(value); v.CanFloat() {
		return float32(v.Float()), true
	}
	n, ok := asInt(value)
	return float32(n), ok
}

func asShape(value any) (Shape, bool) {
	if dims, ok := value.([]int); ok {
		return Dims(slices.Clone(dims)...), true
	}
	return as[Shape](value)
}

// Narrow returns a number of any width, or a slice of them, as an attribute holds it. Other values stay as they are.
func Narrow(value any) any {
	for _, kind := range []string{"int", "float", "list(int)", "list(float)"} {
		if v, ok := canonical(kind, value); ok {
			return v
		}
	}
	return value
}

// FormatAttr returns the value of an attribute as text. A struct is written as (name=value ...), without the fields that
// are false, empty or zero, other than ints.
func FormatAttr(value any) string {
	var parts []string
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.Struct && !v.Type().Implements(reflect.TypeFor[fmt.Stringer]()):
		for i := range v.NumField() {
			if field := v.Field(i); field.CanInt() || !field.IsZero() {
				parts = append(parts, strings.ToLower(v.Type().Field(i).Name)+"="+FormatAttr(field.Interface()))
			}
		}
		return "(" + strings.Join(parts, " ") + ")"
	case v.Kind() != reflect.Slice:
		return fmt.Sprint(value)
	case v.Type().Elem().Kind() == reflect.Float32 && v.Len() > 16:
		return fmt.Sprintf("float32[%d]", v.Len())
	default:
		for i := range v.Len() {
			parts = append(parts, FormatAttr(v.Index(i).Interface()))
		}
		return "[" + strings.Join(parts, " ") + "]"
	}
}
