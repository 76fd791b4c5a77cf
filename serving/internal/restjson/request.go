// Package restjson reads the requests and writes the replies of TensorFlow Serving's REST API.
package restjson

import (
	"cmp"
	"fmt"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/example"
	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/tensorjson"
)

// Port is an input of a signature.
type Port struct {
	Name  string
	DType dense.DType
}

// Request is the body of a POST. It keeps small buffers from one Parse to the next, and no result refers to them.
type Request struct {
	Signature string

	s                                    tensorjson.Scanner
	account                              *budget.Account
	instances, inputs, examples, context int // where the value of each starts, or 0
	columns                              []tensorjson.Column
	text                                 []byte // the last string of a feature
}

// Reset drops the body and all large buffers.
func (r *Request) Reset() {
	for i := range r.columns {
		r.columns[i].Reset(dense.Invalid)
	}
	r.s.Reset(nil, nil)
	r.Signature, r.account, r.columns, r.text = "", nil, r.columns[:0], budget.Keep(r.text)
	r.instances, r.inputs, r.examples, r.context = 0, 0, 0, 0
}

// Parse reads the outline of a body. The values come later, because the signature decides how to read them.
// The account holds all that is made of the body, and must stay open until that has been read.
func (r *Request) Parse(a *budget.Account, body []byte) error {
	r.Reset()
	s := &r.s
	s.Reset(a, body)
	r.account = a
	for key := range s.Members {
		var start *int
		switch string(key) {
		case "signature_name":
			if name := s.Text(); !s.Refused(a.Take(len(name))) {
				r.Signature = string(name)
			}
			continue
		case "instances":
			start = &r.instances
		case "inputs":
			start = &r.inputs
		case "examples":
			start = &r.examples
		case "context":
			start = &r.context
		default:
			s.Skip(1)
			continue
		}
		if *start != 0 {
			s.Fail("the key %q appears twice", key)
		}
		*start = s.Pass()
	}
	if !s.AtEnd() {
		s.Expected("nothing more")
	}
	return s.Err
}

// Rows reports whether the request has instances rather than inputs.
func (r *Request) Rows() bool { return r.instances != 0 }

// Tensors reads a predict request, and returns a tensor for each port. One that the request lacks is not Valid.
func (r *Request) Tensors(ports []Port) ([]dense.Tensor, error) {
	if (r.instances == 0) == (r.inputs == 0) {
		return nil, status.Invalidf(`the request must have either "instances" (rows) or "inputs" (columns)`)
	}
	r.columns = slices.Grow(r.columns[:0], len(ports))[:len(ports)]
	for i, p := range ports {
		r.columns[i].Reset(p.DType)
	}
	s := &r.s
	s.Pos = r.instances + r.inputs
	if len(ports) == 1 {
		r.columns[0].Reserve(s)
	}
	if r.Rows() {
		r.readRows(ports)
	} else {
		r.readEntry(ports, 0)
	}
	if s.Err != nil {
		return nil, s.Err
	}
	tensors := make([]dense.Tensor, len(ports))
	for i, p := range ports {
		if c := &r.columns[i]; !c.Empty() {
			var err error
			if tensors[i], err = c.Take(r.account); err != nil {
				return nil, fmt.Errorf("input %q: %w", p.Name, err)
			}
		}
	}
	return tensors, nil
}

func (r *Request) readRows(ports []Port) {
	rows := 0
	for ; r.s.Element(rows); rows++ {
		r.readEntry(ports, rows)
	}
	if rows == 0 {
		r.s.Fail(`"instances" is empty`)
	}
	for i, p := range ports {
		if n := r.columns[i].Rows(); n != 0 && n != rows {
			r.s.Fail("input %q is in only %d of the %d instances", p.Name, n, rows)
		}
	}
}

// readEntry reads one instance, or all the columns: values by name, or the bare value of the only input.
func (r *Request) readEntry(ports []Port, row int) {
	s := &r.s
	if len(ports) == 1 && (s.Peek() != '{' || s.AtBase64() && ports[0].Name != "b64") {
		r.readValue(ports, 0, row)
		return
	}
	if s.Peek() != '{' {
		s.Expected("an object with the inputs " + names(ports))
	}
	for key := range s.Members {
		name := unsafe.String(unsafe.SliceData(key), len(key))
		i, found := slices.BinarySearchFunc(ports, name, func(p Port, name string) int { return cmp.Compare(p.Name, name) })
		switch {
		case found:
			r.readValue(ports, i, row)
		case r.Rows():
			s.Fail("instance %d has the key %.100q, but the inputs are %s", row, key, names(ports))
		default:
			s.Skip(2)
		}
	}
}

func (r *Request) readValue(ports []Port, i, row int) {
	s, c := &r.s, &r.columns[i]
	switch {
	case s.Err != nil:
		return
	case c.Rows() > row || !r.Rows() && !c.Empty():
		s.Fail("it is given twice")
	case c.Rows() < row:
		s.Fail("instance %d lacks it", c.Rows())
	case r.Rows():
		c.ReadRow(s)
	default:
		c.Read(s)
	}
	if s.Err != nil {
		s.Err = fmt.Errorf("input %q, of dtype %s: %w", ports[i].Name, ports[i].DType, s.Err)
	}
}

func names(ports []Port) string {
	return fmt.Sprintf("%q", xslices.Map(ports, func(p Port) string { return p.Name }))
}

// Examples reads a classify or regress request, and returns its records and their context, serialized.
func (r *Request) Examples() (examples [][]byte, context []byte, err error) {
	if r.examples == 0 {
		return nil, nil, status.Invalidf(`the request has no "examples"`)
	}
	s := &r.s
	for s.Pos = r.examples; s.Element(len(examples)); {
		examples = append(examples, r.record())
	}
	if r.context != 0 && s.Err == nil {
		s.Pos = r.context
		context = r.record()
	}
	return examples, context, s.Err
}

// What reading a record takes, in bytes: for each byte of its text while it is read, and for its place in a list.
const recordFactor, recordBytes = 32, 64

func (r *Request) record() []byte {
	s := &r.s
	start := s.Pass()
	working := recordFactor * (s.Pos - start)
	if s.Err != nil || s.Refused(r.account.Take(working)) {
		return nil
	}
	defer r.account.Give(working)
	s.Pos = start
	record := example.Record{}
	for key := range s.Members {
		name := string(key)
		if record[name] = r.feature(); s.Err != nil {
			s.Err = fmt.Errorf("feature %.100q: %w", name, s.Err)
		}
	}
	encoded := []byte(record.Serialize())
	s.Refused(r.account.Hold(recordBytes + len(encoded)))
	return encoded
}

// feature reads a value, or a flat list of values of one kind.
func (r *Request) feature() example.Feature {
	s := &r.s
	var (
		texts  [][]byte
		floats []float32
		ints   []int64
	)
	list, count := s.Peek() == '[', 0
	for ; list && s.Element(count) || !list && count == 0; count++ {
		switch c := s.Peek(); {
		case c == '"' || c == '{':
			r.text = s.AppendBytes(r.text[:0])
			texts = append(texts, slices.Clone(r.text))
		case s.AcceptWord("true"):
			ints = append(ints, 1)
		case s.AcceptWord("false"):
			ints = append(ints, 0)
		default:
			if i, f, isInteger := s.Number(); isInteger {
				ints = append(ints, i)
			} else {
				floats = append(floats, f)
			}
		}
	}
	switch count {
	case 0:
	case len(texts):
		return example.Bytes(texts...)
	case len(floats):
		return example.Floats(floats...)
	case len(ints):
		return example.Ints(ints...)
	default:
		s.Fail("it mixes %d strings, %d floats and %d integers", len(texts), len(floats), len(ints))
	}
	return example.Feature{}
}
