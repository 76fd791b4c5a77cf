// Package inputs turns the files given to the command into the tensors that a model asks for.
//
// It converts where only one reading is sensible (float64 to float32, one example to a batch of one), and fails with
// the cause where there are several.
package inputs

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/npyfile"
	"github.com/runnel-ml/runnel/internal/op"
)

// Spec describes a tensor that a model asks for.
type Spec struct {
	Name     string
	DType    dense.DType
	Shape    op.Shape
	Optional bool
}

func (s Spec) String() string { return s.Name + " " + s.DType.String() + s.Shape.String() }

// Header says whether the first row of a CSV file names the columns.
type Header int

// The values of Header.
const (
	HeaderAuto Header = iota
	HeaderYes
	HeaderNo
)

// Options settle what a file leaves open.
type Options struct {
	Header Header
	Resize bool      // scale a picture to the size that the model asks for
	Pixels []float64 // the values of black and white in a picture; nil means 0 and 255
}

// decoder makes the tensor for a spec, in any dtype and shape that Read can convert.
type decoder func(Spec) (dense.Tensor, error)

// contents is what a file holds: one array, or several by name, or for a table with a header, both.
type contents struct {
	sole  decoder
	named map[string]decoder
}

// Read returns the tensors that args give for specs. Each argument is NAME=FILE, or a FILE that either is for the sole
// input or names its arrays itself. Inputs that no argument gives are left out.
func Read(args []string, specs []Spec, opts Options) (_ map[string]dense.Tensor, err error) {
	defer status.Catch(&err) // a small file may stand for a tensor past the limits
	tensors := map[string]dense.Tensor{}
	var unused error // explains a missing input by a file that had other names
	for _, arg := range args {
		path, targets, err := parseArg(arg, specs)
		if err != nil {
			return nil, err
		}
		c, err := open(path, targets, opts)
		if err != nil {
			return nil, err
		}
		used := 0
		for _, spec := range targets {
			decode := c.find(spec.Name, len(targets) == 1)
			if decode == nil {
				continue
			}
			if used++; tensors[spec.Name].Valid() {
				return nil, status.Invalidf("input %q is given twice", spec.Name)
			}
			if tensors[spec.Name], err = fit(decode, spec); err != nil {
				return nil, fmt.Errorf("%s, for input %s: %w", path, spec, err)
			}
		}
		if used == 0 {
			return nil, c.mismatch(path, targets)
		} else if used < len(c.named) {
			unused = c.mismatch(path, targets)
		}
	}
	if unused != nil && slices.ContainsFunc(specs, func(s Spec) bool { return !s.Optional && !tensors[s.Name].Valid() }) {
		return nil, unused
	}
	return tensors, nil
}

// parseArg returns an argument's file and the inputs that it may be for.
func parseArg(arg string, specs []Spec) (path string, targets []Spec, err error) {
	for _, spec := range specs {
		if path, ok := strings.CutPrefix(arg, spec.Name+"="); ok {
			return path, []Spec{spec}, nil
		}
		if path, ok := strings.CutPrefix(arg, spec.Name+":0="); ok { // as a graph's tensors are often written
			return path, []Spec{spec}, nil
		}
	}
	if name, _, ok := strings.Cut(arg, "="); ok {
		if _, err := os.Stat(arg); err != nil {
			return "", nil, status.Invalidf("there is no input %q: the inputs are %s", name, describe(specs))
		}
	}
	return arg, specs, nil
}

func describe(specs []Spec) string {
	return cmp.Or(strings.Join(xslices.Map(specs, Spec.String), ", "), "none")
}

// find returns the array for the named input, or nil. The only input takes the only array, whatever its name.
func (c contents) find(name string, onlyInput bool) decoder {
	if decode := c.named[name]; decode != nil || !onlyInput {
		return decode
	}
	if c.sole == nil && len(c.named) == 1 {
		return slices.Collect(maps.Values(c.named))[0]
	}
	return c.sole
}

func (c contents) mismatch(path string, targets []Spec) error {
	if len(c.named) == 0 {
		return status.Invalidf("%s does not name any input, so say which it is for, with NAME=%[1]s: the inputs are %s",
			path, describe(targets))
	}
	return status.Invalidf("%s holds %q, but the inputs wanted from it are %s", path,
		slices.Sorted(maps.Keys(c.named)), describe(targets))
}

func readFile(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return data, cmp.Or(err, sniff.Stub(path, data))
}

// ReadArrays returns the arrays of a .npz file as they are, or that of a .npy file under the file's name.
func ReadArrays(path string) (arrays map[string]dense.Tensor, err error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(data, []byte(npyfile.Magic)) {
		arrays = map[string]dense.Tensor{}
		arrays[strings.TrimSuffix(filepath.Base(path), ".npy")], err = npyfile.Read(bytes.NewReader(data))
	} else {
		arrays, err = npyfile.ReadArchive(bytes.NewReader(data), int64(len(data)))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return arrays, nil
}

func open(path string, targets []Spec, opts Options) (contents, error) {
	data, err := readFile(path)
	if err != nil {
		return contents{}, err
	}
	c, err := parse(data, strings.ToLower(filepath.Ext(path)), targets, opts)
	if err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// parse goes by a file's first bytes, and by its extension only where those say nothing.
func parse(data []byte, ext string, targets []Spec, opts Options) (contents, error) {
	starts := func(magic string) bool { return bytes.HasPrefix(data, []byte(magic)) }
	switch {
	case len(data) == 0:
		return contents{}, status.Invalidf("it is empty")
	case ext == ".xlsx" || ext == ".xls" || ext == ".ods":
		return contents{}, status.Invalidf("it is a spreadsheet: save it as CSV")
	case starts("\x89PNG"), starts("\xff\xd8\xff"):
		return contents{sole: func(spec Spec) (dense.Tensor, error) { return decodePicture(data, spec, opts) }}, nil
	case starts("PK\x03\x04"), ext == ".npz" && !starts(npyfile.Magic):
		arrays, err := npyfile.ReadArchive(bytes.NewReader(data), int64(len(data)))
		c := contents{named: map[string]decoder{}}
		for name, t := range arrays {
			c.named[name] = constant(t)
		}
		return c, err
	case starts(npyfile.Magic), ext == ".npy":
		t, err := npyfile.Read(bytes.NewReader(data))
		return contents{sole: constant(t)}, err
	}
	content, err := bytes.TrimPrefix(data, []byte("\ufeff")), error(nil)
	if starts("\xff\xfe") || starts("\xfe\xff") {
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	text := unsafe.String(unsafe.SliceData(content), len(content)) // nothing writes to it, and a copy might be vast
	if err != nil || strings.ContainsRune(text, 0) || slices.Contains([]string{".png", ".jpg", ".jpeg"}, ext) {
		return contents{}, status.Invalidf("it is not a .npy, .npz, JSON, CSV, PNG or JPEG file: it starts with %.8q", data)
	}
	first := cmp.Or(strings.TrimSpace(text), " ")[0]
	if strings.HasPrefix(ext, ".json") || ext != ".csv" && ext != ".tsv" && (first == '[' || first == '{') {
		return parseJSON(content, targets)
	}
	return parseTable(text, targets, opts.Header)
}

func constant(t dense.Tensor) decoder { return func(Spec) (dense.Tensor, error) { return t, nil } }
