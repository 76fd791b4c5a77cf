package fuzz

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// Seeds and findings are written as
//
//	ConcatV2(<float32[2 3] float32[1 3]> int32[]{0})
//	ReadVariableOp(AssignVariableOp(VarHandleOp(dtype=int8 shape=[2])#0 int8[2]{5 7})#-1 dtype=int8)
//
// with a list of inputs in angle brackets, ? for a shape of unknown rank, and a struct in quotes.

func (c *call) String() string {
	var parts []string
	for i, arg := range c.args {
		text := join(arg)
		if c.sig.Inputs[i].IsList() {
			text = "<" + text + ">"
		}
		parts = append(parts, text)
	}
	implied := c.implied()
	for _, name := range slices.Sorted(maps.Keys(c.attrs)) {
		if implied[name] == nil && !reflect.DeepEqual(c.attrs[name], c.sig.Attr(name).Default) {
			value := c.attrs[name]
			if c.sig.Attr(name).Kind == "struct" {
				value = op.FormatAttr(value)
			}
			parts = append(parts, name+"="+format(value))
		}
	}
	return c.sig.Name + "(" + strings.Join(parts, " ") + ")"
}

func (in *input) String() string {
	switch {
	case in.from != nil:
		return fmt.Sprintf("%s#%d", in.from, in.output)
	case len(in.values) > 0:
		return in.dtype.String() + format(in.shape) + "{" + join(in.values) + "}"
	}
	return in.dtype.String() + format(in.shape)
}

func join[T any](items []T) string {
	return strings.Join(xslices.Map(items, func(item T) string { return format(item) }), " ")
}

func format(value any) string {
	switch v := value.(type) {
	case string:
		return strconv.QuoteToASCII(v)
	case op.Func:
		return format(v.Name)
	case dense.Tensor:
		return literal(v).String()
	case op.Shape:
		if !v.Ranked {
			return "?"
		}
		return format(v.Dims)
	}
	if items, ok := itemsOf(value); ok {
		return "[" + join(items) + "]"
	}
	return fmt.Sprint(value)
}

func itemsOf(value any) (items []any, isList bool) {
	list := reflect.ValueOf(value)
	if list.Kind() != reflect.Slice {
		return nil, false
	}
	for i := range list.Len() {
		items = append(items, list.Index(i).Interface())
	}
	return items, true
}

var token = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[\w.+-]+|\S`)

// parser holds the tokens that are left. It panics on text that is malformed.
type parser []string

func parse(text string) (c *call, err error) {
	defer status.Catch(&err)
	p := parser(token.FindAllString(text, -1))
	return p.call(), nil
}

func (p *parser) next() string {
	first := (*p)[0]
	*p = (*p)[1:]
	return first
}

func (p *parser) accept(want string) bool {
	if len(*p) == 0 || (*p)[0] != want {
		return false
	}
	return p.next() == want
}

func enclosed[T any](p *parser, open, closing string, item func() T) (items []T) {
	if p.accept(open) {
		for !p.accept(closing) {
			items = append(items, item())
		}
	}
	return items
}

func (p *parser) int() int { return op.Must(strconv.Atoi(p.next())) }

func (p *parser) call() *call {
	c := &call{sig: op.Must(op.SignatureOf(p.next())), attrs: op.Attrs{}}
	p.accept("(")
	for _, arg := range c.sig.Inputs {
		if arg.IsList() {
			c.args = append(c.args, enclosed(p, "<", ">", p.input))
		} else {
			c.args = append(c.args, []*input{p.input()})
		}
	}
	for !p.accept(")") {
		name := p.next()
		p.accept("=")
		if def := c.sig.Attr(name); def.Kind == "struct" {
			c.attrs[name] = op.Must(optest.ParseStruct(def.Default, p.element().(string)))
		} else {
			c.attrs[name] = p.value(def.Kind)
		}
	}
	maps.Copy(c.attrs, c.implied())
	return c
}

func (p *parser) input() *input {
	if (*p)[1] == "(" {
		from := p.call()
		p.accept("#")
		in := &input{from: from, output: p.int()}
		if in.output == firstInput {
			in.dtype = from.args[0][0].dtype
		} else {
			in.dtype = op.Must(from.bind()).OutTypes[in.output]
		}
		return in
	}
	in := &input{dtype: dense.ParseDType(p.next()), shape: enclosed(p, "[", "]", p.int)}
	in.values = enclosed(p, "{", "}", p.element)
	return in
}

func (p *parser) element() any {
	text := p.next()
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	if s, err := strconv.Unquote(text); err == nil {
		return s
	}
	return op.Must(strconv.ParseFloat(text, 64))
}

func (p *parser) value(kind string) any {
	switch kind {
	case "int", "string":
		return p.element()
	case "float":
		return float32(op.Must(strconv.ParseFloat(p.next(), 32)))
	case "bool":
		return p.next() == "true"
	case "type":
		return dense.ParseDType(p.next())
	case "func":
		return op.Func{Name: p.element().(string)}
	case "tensor":
		t, _ := p.input().tensor()
		return t
	case "shape":
		if p.accept("?") {
			return op.Shape{}
		}
		return op.Dims(enclosed(p, "[", "]", p.int)...)
	}
	return enclosed(p, "[", "]", func() any { return p.value(elementKind(kind)) })
}

func elementKind(kind string) string {
	return strings.TrimSuffix(strings.TrimPrefix(kind, "list("), ")")
}
