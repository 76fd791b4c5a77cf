package op

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
)

// Signature is an op's arguments and attributes: TensorFlow's OpDef without its prose. It is immutable.
type Signature struct {
	Name        string    `json:"-"`
	Inputs      []Arg     `json:"in"`
	Outputs     []Arg     `json:"out"`
	Attrs       []AttrDef `json:"attrs"`
	Stateful    bool      `json:"stateful"`
	Commutative bool      `json:"commutative"`
}

// Arg is one input or output, which may stand for a list of tensors. One of Type, TypeAttr and TypeListAttr is set.
type Arg struct {
	Name         string      `json:"n"`
	Type         dense.DType `json:"t"`
	TypeAttr     string      `json:"ta"`
	NumberAttr   string      `json:"na"` // the attribute that holds the length of a list of one dtype
	TypeListAttr string      `json:"la"`
	Ref          bool        `json:"ref"` // a TensorFlow 1 reference
}

// IsList reports whether the argument stands for any number of tensors.
func (a Arg) IsList() bool { return a.NumberAttr != "" || a.TypeListAttr != "" }

// AttrDef declares an attribute.
type AttrDef struct {
	Name    string        `json:"n"`
	Kind    string        `json:"k"` // int, float, bool, string, type, shape, tensor, func, list(one of those), or struct
	Default any           `json:"-"` // nil if the attribute is required; a struct has one, which gives its type
	Types   []dense.DType `json:"-"` // the allowed dtypes, if restricted
	Strings []string      `json:"strings"`
	Min     *int          `json:"min"` // the least value of an int, or length of a list
}

// Attr returns the declaration of an attribute, or nil.
func (s *Signature) Attr(name string) *AttrDef {
	for i := range s.Attrs {
		if s.Attrs[i].Name == name {
			return &s.Attrs[i]
		}
	}
	return nil
}

// signatureTable is written by tools/signatures. Lines are decoded on first use, so that it costs nothing at start-up.
//
//go:embed signatures.txt
var signatureTable string

var (
	signatureLines = sync.OnceValue(func() []string { return strings.Split(strings.TrimSpace(signatureTable), "\n") })
	signatures     sync.Map // by name
)

// SignatureOf returns the signature of a defined op or of any op of TensorFlow's, or a NOT_FOUND error.
func SignatureOf(name string) (*Signature, error) {
	if def := Lookup(name); def != nil && def.Signature != nil {
		return def.Signature, nil
	}
	if sig, ok := signatures.Load(name); ok {
		return sig.(*Signature), nil
	}
	lines := signatureLines()
	if i, _ := slices.BinarySearch(lines, name+"\t"); i < len(lines) {
		if text, ok := strings.CutPrefix(lines[i], name+"\t"); ok {
			sig := &Signature{Name: name}
			if err := json.Unmarshal([]byte(text), sig); err != nil {
				return nil, status.Errorf(status.Internal, "signature of %s: %w", name, err)
			}
			stored, _ := signatures.LoadOrStore(name, sig)
			return stored.(*Signature), nil
		}
	}
	return nil, status.Errorf(status.NotFound, "there is no op named %q", name)
}

// TensorFlowOps returns the name of every op in TensorFlow's registry, defined here or not, sorted.
func TensorFlowOps() []string {
	names := slices.Clone(signatureLines())
	for i, line := range names {
		names[i], _, _ = strings.Cut(line, "\t")
	}
	return names
}

// UnmarshalJSON reads an attribute as tools/signatures writes it.
func (a *AttrDef) UnmarshalJSON(text []byte) error {
	type plain AttrDef
	entry := struct {
		*plain
		Default json.RawMessage `json:"d"`
		Types   []int           `json:"types"`
	}{plain: (*plain)(a)}
	err := json.Unmarshal(text, &entry)
	for _, t := range entry.Types {
		a.Types = append(a.Types, dense.DType(t))
	}
	if err == nil && entry.Default != nil {
		a.Default, err = decodeDefault(a.Kind, entry.Default)
	}
	return err
}

func decodeDefault(kind string, text []byte) (any, error) {
	float := func(s string) float32 {
		f, _ := strconv.ParseFloat(s, 32) // the generator wrote it
		return float32(f)
	}
	element, list := listOf(kind)
	switch element {
	case "int":
		return decodeValues(text, list, same[int])
	case "float":
		return decodeValues(text, list, float)
	case "bool":
		return decodeValues(text, list, same[bool])
	case "string":
		return decodeValues(text, list, same[string])
	case "type":
		return decodeValues(text, list, func(n int) dense.DType { return dense.DType(n) })
	case "shape":
		return decodeValues(text, list, same[Shape])
	case "tensor":
		return decodeValues(text, list, same[dense.Tensor])
	case "func":
		return decodeValues(text, list, same[Func])
	}
	return nil, fmt.Errorf("unknown kind %q", kind)
}

func decodeValues[J, V any](text []byte, list bool, convert func(J) V) (any, error) {
	if !list {
		var one J
		err := json.Unmarshal(text, &one)
		return convert(one), err
	}
	var many []J
	err := json.Unmarshal(text, &many)
	return xslices.Map(many, convert), err
}

func same[T any](v T) T { return v }

// listOf splits a kind such as list(int).
func listOf(kind string) (element string, list bool) {
	element, list = strings.CutPrefix(kind, "list(")
	return strings.TrimSuffix(element, ")"), list
}
