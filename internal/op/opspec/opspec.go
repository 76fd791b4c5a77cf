// Package opspec reads an op's signature from the notation of TensorFlow's REGISTER_OP.
package opspec

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

var (
	argPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^\s*([A-Za-z]\w*)\s*:\s*(?:(\w+)\s*\*\s*)?(\w+)\s*$`)
	})
	attrPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(
			`^\s*([A-Za-z]\w*)\s*:\s*(list\()?\s*(\w+|\{[^}]*\})\s*(\))?\s*(?:>=\s*(-?\d{1,9}))?\s*(?:=\s*(.+?))?\s*$`)
	})
)

// Parse returns the signature with the given arguments, such as "x: T" or "values: N * float32", and attributes, such
// as "T: {float32, float64}", "N: int >= 2", "mode: {'a', 'b'} = 'a'" or "sizes: list(int) = [1, 2]".
func Parse(inputs, outputs, attrs []string) (sig *op.Signature, err error) {
	sig = new(op.Signature)
	for _, spec := range attrs {
		def, ok := parseAttr(spec)
		if !ok || sig.Attr(def.Name) != nil {
			return nil, status.Invalidf("cannot declare the attribute %q", spec)
		}
		sig.Attrs = append(sig.Attrs, def)
	}
	if sig.Inputs, err = parseArgs(sig, inputs); err != nil {
		return nil, err
	}
	if sig.Outputs, err = parseArgs(sig, outputs); err != nil {
		return nil, err
	}
	return sig, nil
}

func parseArgs(sig *op.Signature, specs []string) ([]op.Arg, error) {
	kindOf := func(name string) string {
		if def := sig.Attr(name); def != nil {
			return def.Kind
		}
		return ""
	}
	args := make([]op.Arg, len(specs))
	for i, spec := range specs {
		m := argPattern().FindStringSubmatch(spec)
		if m == nil {
			return nil, status.Invalidf(`cannot read the argument %q: want "name: type" or "name: N * type"`, spec)
		}
		arg, kind := &args[i], kindOf(m[3])
		switch arg.Name, arg.NumberAttr = m[1], m[2]; {
		case m[2] != "" && kindOf(m[2]) != "int":
			return nil, status.Invalidf("in the argument %q, %s is not an int attribute", spec, m[2])
		case kind == "type":
			arg.TypeAttr = m[3]
		case kind == "list(type)" && m[2] == "":
			arg.TypeListAttr = m[3]
		case dtypeOf(m[3]).Valid():
			arg.Type = dtypeOf(m[3])
		default:
			return nil, status.Invalidf("in the argument %q, %s is neither a dtype nor a type attribute", spec, m[3])
		}
	}
	return args, nil
}

// dtypeOf also takes the names that TensorFlow's C++ uses.
func dtypeOf(name string) dense.DType {
	aliases := map[string]string{"float": "float32", "double": "float64", "half": "float16"}
	name = strings.ToLower(strings.TrimPrefix(name, "DT_"))
	return dense.ParseDType(cmp.Or(aliases[name], name))
}

func parseAttr(spec string) (def op.AttrDef, ok bool) {
	m := attrPattern().FindStringSubmatch(spec)
	if m == nil || (m[2] == "") != (m[4] == "") {
		return def, false
	}
	def.Name, def.Kind = m[1], m[3]
	if strings.HasPrefix(def.Kind, "{") {
		if def.Strings, ok = parseList(def.Kind, "{}", parseString); ok {
			def.Kind = "string"
		} else if def.Types, ok = parseList(def.Kind, "{}", parseType); ok {
			def.Kind = "type"
		}
	}
	parse, known := defaults[def.Kind]
	if !known {
		return def, false
	}
	if m[2] != "" {
		def.Kind = "list(" + def.Kind + ")"
	}
	if least, ok := parseInt(m[5]); ok {
		def.Min = &least
	}
	if m[6] == "" {
		return def, true
	}
	if parse == nil {
		return def, false
	}
	def.Default, ok = parse(m[6], m[2] != "")
	return def, ok
}

// defaults reads a default value of each kind that can have one.
var defaults = map[string]func(text string, list bool) (any, bool){
	"int": oneOrList(parseInt), "float": oneOrList(parseFloat), "bool": oneOrList(parseBool),
	"string": oneOrList(parseString), "type": oneOrList(parseType),
	"shape": nil, "tensor": nil, "func": nil,
}

func oneOrList[T any](parse func(string) (T, bool)) func(string, bool) (any, bool) {
	return func(text string, list bool) (any, bool) {
		if list {
			return parseList(text, "[]", parse)
		}
		return parse(text)
	}
}

func parseList[T any](text, brackets string, parse func(string) (T, bool)) ([]T, bool) {
	text, opened := strings.CutPrefix(text, brackets[:1])
	text, closed := strings.CutSuffix(text, brackets[1:])
	values := []T{}
	for item := range strings.FieldsFuncSeq(strings.TrimSpace(text), func(c rune) bool { return c == ',' }) {
		v, ok := parse(strings.TrimSpace(item))
		if !ok {
			return nil, false
		}
		values = append(values, v)
	}
	return values, opened && closed
}

func parseInt(text string) (int, bool) {
	v, err := strconv.Atoi(text)
	return v, err == nil
}

func parseFloat(text string) (float32, bool) {
	v, err := strconv.ParseFloat(text, 32)
	return float32(v), err == nil
}

func parseBool(text string) (bool, bool) { return text == "true", text == "true" || text == "false" }

func parseString(text string) (string, bool) {
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '\'' || text[0] == '"') {
		return text[1 : n-1], true
	}
	return "", false
}

func parseType(text string) (dense.DType, bool) { return dtypeOf(text), dtypeOf(text).Valid() }
