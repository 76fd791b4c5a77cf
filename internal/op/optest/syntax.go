package optest

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// The syntax of values.txt, which tools/opvalues/fill.py reads too.

var (
	token      = regexp.MustCompile(`"(\\.|[^"\\])*"|#.*|\w+(\[[\d,]*\])?:|[][()=]|[^][()=\s]+`)
	identifier = regexp.MustCompile(`^[a-z_]\w*$`)
	keyword    = regexp.MustCompile(`^(true|false|inf|nan)$`)
)

// A line is the tokens of a case that are yet to be read. Its methods unwind to recoverSyntax at a mistake.
type line struct {
	number int
	tokens []string
}

// lines drops comments, and joins each indented line to the one before.
func lines(text string) (all []*line) {
	for i, text := range strings.Split(text, "\n") {
		tokens := token.FindAllString(text, -1)
		if n := len(tokens); n > 0 && tokens[n-1][0] == '#' {
			tokens = tokens[:n-1]
		}
		if len(all) > 0 && strings.HasPrefix(text, " ") {
			all[len(all)-1].tokens = append(all[len(all)-1].tokens, tokens...)
		} else if len(tokens) > 0 {
			all = append(all, &line{i + 1, tokens})
		}
	}
	return all
}

type syntaxError struct{ error }

func (*line) fail(format string, args ...any) { panic(syntaxError{fmt.Errorf(format, args...)}) }

func (*line) recoverSyntax(err *error) {
	switch p := recover().(type) {
	case nil:
	case syntaxError:
		*err = p.error
	default:
		panic(p)
	}
}

func (l *line) more() bool { return len(l.tokens) > 0 }

func (l *line) peek() string {
	if !l.more() {
		l.fail("the line ends too soon")
	}
	return l.tokens[0]
}

func (l *line) next() string {
	first := l.peek()
	l.tokens = l.tokens[1:]
	return first
}

// accept reads the next token if it is the given one.
func (l *line) accept(want string) bool { return l.more() && l.peek() == want && l.next() == want }

func (l *line) expect(want string) {
	if got := l.next(); got != want {
		l.fail("got %s, want %s", got, want)
	}
}

func (l *line) atName() bool {
	return identifier.MatchString(l.peek()) && !keyword.MatchString(l.peek())
}

// nested reads an element, or a list of them nested to any depth.
func (l *line) nested() (elements []string, shape []int) {
	if !l.accept("[") {
		return []string{l.next()}, nil
	}
	rows := 0
	for ; !l.accept("]"); rows++ {
		var row []string
		row, shape = l.nested()
		elements = append(elements, row...)
	}
	return elements, append([]int{rows}, shape...)
}

// tensor reads elements, after a prefix such as "int64:" or "float32[1,2,2]:" if their spelling does not say enough.
func (l *line) tensor() dense.Tensor {
	prefix := ""
	if strings.HasSuffix(l.peek(), ":") {
		prefix = strings.TrimRight(l.next(), "]:")
	}
	elements, shape := l.nested()
	dtypeName, dims, reshaped := strings.Cut(prefix, "[")
	if reshaped {
		shape = xslices.Map(strings.Split(dims, ","), l.integer)
	}
	dtype := impliedType(elements)
	if prefix != "" {
		dtype = l.dtype(dtypeName)
	}
	if dense.Count(shape) != len(elements) {
		l.fail("%d elements do not make the shape %v", len(elements), shape)
	}
	var flat dense.Tensor
	switch {
	case dtype == dense.String:
		flat = dense.Of(xslices.Map(elements, l.text))
	case dtype == dense.Bool:
		flat = dense.Of(xslices.Map(elements, l.boolean))
	case dtype.IsFloat() || dtype.IsComplex():
		flat = dense.Of(xslices.Map(elements, l.complex))
	case dtype == dense.Uint64:
		flat = dense.Of(xslices.Map(elements, l.unsigned))
	default:
		flat = dense.OfInts(dense.Int64, xslices.Map(elements, l.integer))
	}
	return flat.As(dtype).Reshape(shape)
}

func impliedType(elements []string) dense.DType {
	switch all := strings.Join(elements, " "); {
	case strings.HasPrefix(all, `"`):
		return dense.String
	case strings.HasPrefix(all, "true") || strings.HasPrefix(all, "false"):
		return dense.Bool
	case strings.ContainsAny(all, ".en"):
		return dense.Float32
	}
	return dense.Int32
}

func (l *line) attr(kind string) any {
	if element, ok := strings.CutPrefix(kind, "list("); ok {
		var list []any
		for l.expect("["); !l.accept("]"); {
			list = append(list, l.attr(strings.TrimSuffix(element, ")")))
		}
		return list
	}
	switch kind {
	case "int":
		return l.integer(l.next())
	case "float":
		return real(l.complex(l.next()))
	case "bool":
		return l.boolean(l.next())
	case "string":
		return l.text(l.next())
	case "type":
		return l.dtype(l.next())
	case "shape":
		dims, _ := l.nested()
		return op.Dims(xslices.Map(dims, l.integer)...)
	}
	return l.tensor()
}

func (l *line) dtype(s string) dense.DType {
	dtype := dense.ParseDType(s)
	if !dtype.Valid() {
		l.fail("%s is not a dtype", s)
	}
	return dtype
}

func (l *line) integer(s string) int {
	v, err := strconv.Atoi(s)
	l.check(s, err)
	return v
}

func (l *line) unsigned(s string) uint64 {
	v, err := strconv.ParseUint(s, 10, 64)
	l.check(s, err)
	return v
}

func (l *line) complex(s string) complex128 {
	v, err := strconv.ParseComplex(s, 128)
	l.check(s, err)
	return v
}

func (l *line) boolean(s string) bool {
	v, err := strconv.ParseBool(s)
	l.check(s, err)
	return v
}

func (l *line) text(s string) string {
	v, err := strconv.Unquote(s)
	l.check(s, err)
	return v
}

func (l *line) check(s string, err error) {
	if err != nil {
		l.fail("cannot read %s: %w", s, err)
	}
}

// ParseStruct reads what op.FormatAttr writes for a value of the type of like.
func ParseStruct(like any, text string) (value any, err error) {
	l := &line{tokens: token.FindAllString(text, -1)}
	defer l.recoverSyntax(&err)
	return l.value(reflect.TypeOf(like)).Interface(), nil
}

// value reads a struct, or a part of one.
func (l *line) value(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	switch t.Kind() {
	case reflect.Struct:
		for l.expect("("); !l.accept(")"); {
			name := l.next()
			field := v.FieldByNameFunc(func(field string) bool { return strings.EqualFold(field, name) })
			if l.expect("="); !field.IsValid() {
				l.fail("%s has no field %s", t, name)
			}
			field.Set(l.value(field.Type()))
		}
	case reflect.Slice:
		for l.expect("["); !l.accept("]"); {
			v = reflect.Append(v, l.value(t.Elem()))
		}
	case reflect.Uint8: // an enumeration, by name
		for name := l.next(); fmt.Sprint(v) != name; v.SetUint(v.Uint() + 1) {
			if v.Uint() == math.MaxUint8 {
				l.fail("%s is not a %s", name, t)
			}
		}
	case reflect.String:
		v.SetString(l.next())
	default:
		v.Set(reflect.ValueOf(l.attr(strings.TrimSuffix(t.Name(), "32"))).Convert(t))
	}
	return v
}
