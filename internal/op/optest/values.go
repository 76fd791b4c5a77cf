package optest

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/cmplx"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

const valuesFile = "testdata/values.txt"

// Values runs the cases in testdata/values.txt of the family under test. CONTRIBUTING.md gives the file's form.
func Values(t *testing.T) { runFile(t, valuesFile) }

// AllValues runs the cases of the families in the folders below this one, and fails for each of the ops whose values
// none of them asserts.
//
// An op whose result is a handle or an effect counts once a later case asserts values that it got through that name.
func AllValues(t *testing.T, ops []string) {
	asserted := map[string]bool{}
	for _, name := range op.Must(filepath.Glob("*/" + valuesFile)) {
		maps.Copy(asserted, runFile(t, name))
	}
	for _, err := range checkAsserted(ops, asserted) {
		t.Error(err)
	}
}

func runFile(t *testing.T, name string) (asserted map[string]bool) {
	text, err := os.ReadFile(name)
	if err != nil {
		t.Error(err)
	}
	asserted, errs := runValues(t, name, string(text))
	for _, err := range errs {
		t.Error(err)
	}
	return asserted
}

func runValues(t testing.TB, file, text string) (asserted map[string]bool, errs []error) {
	s := script{env: op.NewEnv(t.Context()), names: map[string]*named{}, asserted: map[string]bool{}}
	s.env.Step, s.env.Files = new(op.Resources), Files{fstest.MapFS{}}
	for _, l := range lines(text) {
		if err := s.run(l); err != nil {
			errs = append(errs, fmt.Errorf("%s:%d: %w", file, l.number, err))
		}
	}
	return s.asserted, errs
}

func checkAsserted(ops []string, asserted map[string]bool) (errs []error) {
	for _, name := range ops {
		if !asserted[name] {
			errs = append(errs, fmt.Errorf("no case in a family's %s asserts the values of %s", valuesFile, name))
		}
	}
	return errs
}

// A script is the state that the lines of one file share.
type script struct {
	env      *op.Env
	names    map[string]*named
	asserted map[string]bool // by op
}

// named is a tensor that has a name, with the ops that made or changed it.
type named struct {
	dense.Tensor
	ops []string
}

func (s *script) run(l *line) (err error) {
	defer l.recoverSyntax(&err)
	switch first := l.next(); {
	case first == "exempt":
		for l.more() {
			s.asserted[l.next()] = true
		}
	case l.accept("="):
		s.names[first] = &named{Tensor: l.tensor()}
	default:
		for name := range strings.SplitSeq(first, ",") {
			if err := s.call(name, *l); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

// arguments reads the inputs and attributes of a call. It also returns those of the inputs that have names.
func (s *script) arguments(l *line, sig *op.Signature) (in []dense.Tensor, attrs op.Attrs, used []*named) {
	input := func() {
		if !l.atName() {
			in = append(in, l.tensor())
		} else if name := l.next(); s.names[name] != nil {
			in, used = append(in, s.names[name].Tensor), append(used, s.names[name])
		} else {
			l.fail("nothing is named %s", name)
		}
	}
	attrs = op.Attrs{}
	for _, arg := range sig.Inputs {
		if !arg.IsList() {
			input()
			continue
		}
		start := len(in)
		for l.expect("("); !l.accept(")"); {
			input()
		}
		if arg.NumberAttr != "" {
			attrs[arg.NumberAttr] = len(in) - start
		} else {
			attrs[arg.TypeListAttr] = xslices.Map(in[start:], dense.Tensor.DType)
		}
	}
	for l.more() && !l.accept("->") {
		name := l.next()
		if sig.Attr(name) == nil {
			l.fail("%s has no attribute %s", sig.Name, name)
		}
		l.expect("=")
		if def := sig.Attr(name); def.Kind == "struct" {
			attrs[name] = l.value(reflect.TypeOf(def.Default)).Interface()
		} else {
			attrs[name] = l.attr(def.Kind)
		}
	}
	return in, attrs, used
}

// call runs an op on the rest of a line.
func (s *script) call(name string, l line) error {
	sig, err := op.SignatureOf(name)
	if err != nil {
		return err
	}
	in, attrs, used := s.arguments(&l, sig)
	var before []string
	for _, v := range used {
		before = append(before, v.ops...)
	}
	before = slices.Compact(slices.Sorted(slices.Values(before)))
	out, err := op.Eval(s.env, name, attrs, in...)
	if l.accept("fails") { // which says something only of the ops before it, such as one that closed a handle
		s.assert(before...)
		if cause := l.text(l.next()); !isCausedBy(err, cause) {
			return errors.Join(fmt.Errorf("want an error with %q", cause), err)
		}
		return nil
	}
	if err != nil {
		return err
	}
	ops := slices.Concat(before, []string{name})
	if len(out) == 0 {
		for _, v := range used {
			v.ops = append(v.ops, name)
		}
	}
	for i, got := range out {
		if l.atName() {
			s.names[l.next()] = &named{got, slices.Clone(ops)}
			continue
		}
		s.assert(ops...)
		if want := l.tensor(); !matches(got, want) {
			return fmt.Errorf("output %d is %s %s, want %s %s", i, got.Type(), got, want.Type(), want)
		}
	}
	if l.more() {
		return fmt.Errorf("there are only %d outputs", len(out))
	}
	return CheckShapes(op.Must(op.Bind(name, attrs, xslices.Map(in, dense.Tensor.DType))), in, out)
}

func (s *script) assert(ops ...string) {
	for _, name := range ops {
		s.asserted[name] = true
	}
}

// matches compares floats to four digits, however small they are, and tells the two real zeros apart.
func matches(got, want dense.Tensor) bool {
	if got.Type() != want.Type() || (!want.DType().IsFloat() && !want.DType().IsComplex()) {
		return dense.Equal(got, want)
	}
	values := func(t dense.Tensor) []complex128 { return dense.Data[complex128](t.As(dense.Complex128)) }
	return slices.EqualFunc(values(got), values(want), func(g, w complex128) bool {
		switch {
		case cmplx.IsNaN(w):
			return cmplx.IsNaN(g)
		case cmplx.IsInf(w) || w == 0:
			return g == w && (want.DType().IsComplex() || math.Signbit(real(g)) == math.Signbit(real(w)))
		}
		return cmplx.Abs(g-w) <= 1e-4*cmplx.Abs(w)
	})
}

// Files is an op.Files in memory.
type Files struct{ fstest.MapFS }

// WriteFile implements op.Files.
func (f Files) WriteFile(name string, data []byte) error {
	f.MapFS[name] = &fstest.MapFile{Data: data}
	return nil
}

// Remove implements op.Remover.
func (f Files) Remove(name string) error {
	delete(f.MapFS, name)
	return nil
}
