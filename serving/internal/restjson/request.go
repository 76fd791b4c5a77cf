package restjson

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/example"
	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Port is an input of a signature.
type Port struct {
	Name  string
	DType dense.DType
}

// Request is the body of a POST. It keeps small buffers from one Parse to the next, and no result refers to them.
type Request struct {
	Signature string

	s                                    scanner
	instances, inputs, examples, context int // where the value of each starts, or 0
	columns                              []column
}

// Reset drops the body and all large buffers.
func (r *Request) Reset() {
	for i := range r.columns {
		r.columns[i].reset(dense.Invalid)
	}
	*r = Request{s: scanner{text: budget.Keep(r.s.text), bytes: budget.Keep(r.s.bytes)}, columns: r.columns[:0]}
}

// Parse reads the outline of a body. The values come later, because the signature decides how to read them.
// The account holds all that is made of the body, and must stay open until that has been read.
func (r *Request) Parse(a *budget.Account, body []byte) error {
	r.Reset()
	s := &r.s
	s.account, s.data = a, body
	for key := range s.members {
		var start *int
		switch string(key) {
		case "signature_name":
			if name := s.string(); !s.refused(a.Take(len(name))) {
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
			s.skip(1)
			continue
		}
		if *start != 0 {
			s.fail("the key %q appears twice", key)
		}
		*start = s.pass()
	}
	if s.peek(); s.pos < len(body) {
		s.expected("nothing more")
	}
	return s.err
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
		r.columns[i].reset(p.DType)
	}
	s := &r.s
	s.pos = r.instances + r.inputs
	if len(ports) == 1 && ports[0].DType != dense.String { // counting is quicker than a list that doubles, and smaller
		grow(s, &r.columns[0].words, bytes.Count(s.data[s.pos:], []byte(","))+1)
	}
	if r.Rows() {
		r.readRows(ports)
	} else {
		r.readEntry(ports, 0)
	}
	if s.err != nil {
		return nil, s.err
	}
	tensors := make([]dense.Tensor, len(ports))
	for i, p := range ports {
		if c := &r.columns[i]; c.ranked {
			var err error
			if tensors[i], err = c.take(s.account, p.DType); err != nil {
				return nil, fmt.Errorf("input %q: %w", p.Name, err)
			}
		}
	}
	return tensors, nil
}

func (r *Request) readRows(ports []Port) {
	rows := 0
	for ; r.s.element(rows); rows++ {
		r.readEntry(ports, rows)
	}
	if rows == 0 {
		r.s.fail(`"instances" is empty`)
	}
	for i, p := range ports {
		if n := r.columns[i].rows; n != 0 && n != rows {
			r.s.fail("input %q is in only %d of the %d instances", p.Name, n, rows)
		}
	}
}

// readEntry reads one instance, or all the columns: values by name, or the bare value of the only input.
func (r *Request) readEntry(ports []Port, row int) {
	s := &r.s
	if len(ports) == 1 && (s.peek() != '{' || s.atBase64() && ports[0].Name != "b64") {
		r.readValue(ports, 0, row)
		return
	}
	if s.peek() != '{' {
		s.expected("an object with the inputs " + names(ports))
	}
	for key := range s.members {
		i, found := slices.BinarySearchFunc(ports, view(key), func(p Port, name string) int {
			return strings.Compare(p.Name, name)
		})
		switch {
		case found:
			r.readValue(ports, i, row)
		case r.Rows():
			s.fail("instance %d has the key %.100q, but the inputs are %s", row, key, names(ports))
		default:
			s.skip(2)
		}
	}
}

func (r *Request) readValue(ports []Port, i, row int) {
	s, c := &r.s, &r.columns[i]
	switch {
	case s.err != nil:
		return
	case c.rows > row || !r.Rows() && c.ranked:
		s.fail("it is given twice")
	case c.rows < row:
		s.fail("instance %d lacks it", c.rows)
	case r.Rows():
		c.readRow(s)
	default:
		c.read(s, 0)
	}
	if s.err != nil {
		s.err = fmt.Errorf("input %q, of dtype %s: %w", ports[i].Name, ports[i].DType, s.err)
	}
}

func names(ports []Port) string {
	list := make([]string, len(ports))
	for i, p := range ports {
		list[i] = p.Name
	}
	return fmt.Sprintf("%q", list)
}

// Examples reads a classify or regress request, and returns its records and their context, serialized.
func (r *Request) Examples() (examples [][]byte, context []byte, err error) {
	if r.examples == 0 {
		return nil, nil, status.Invalidf(`the request has no "examples"`)
	}
	s := &r.s
	for s.pos = r.examples; s.element(len(examples)); {
		examples = append(examples, s.record())
	}
	if r.context != 0 && s.err == nil {
		s.pos = r.context
		context = s.record()
	}
	return examples, context, s.err
}

// What reading a record takes, in bytes: for each byte of its text while it is read, and for its place in a list.
const recordFactor, recordBytes = 32, 64

func (s *scanner) record() []byte {
	start := s.pass()
	working := recordFactor * (s.pos - start)
	if s.err != nil || s.refused(s.account.Take(working)) {
		return nil
	}
	defer s.account.Give(working)
	s.pos = start
	record := example.Record{}
	for key := range s.members {
		name := string(key)
		if record[name] = s.feature(); s.err != nil {
			s.err = fmt.Errorf("feature %.100q: %w", name, s.err)
		}
	}
	encoded := []byte(record.Serialize())
	s.refused(s.account.Hold(recordBytes + len(encoded)))
	return encoded
}

// feature reads a value, or a flat list of values of one kind.
func (s *scanner) feature() example.Feature {
	var (
		texts  [][]byte
		floats []float32
		ints   []int64
	)
	list, count := s.peek() == '[', 0
	for ; list && s.element(count) || !list && count == 0; count++ {
		switch c := s.peek(); {
		case c == '"' || c == '{':
			s.bytes = s.appendBytes(s.bytes[:0])
			texts = append(texts, slices.Clone(s.bytes))
		case s.acceptWord("true"):
			ints = append(ints, 1)
		case s.acceptWord("false"):
			ints = append(ints, 0)
		default:
			if n := s.number(); n.integer {
				ints = append(ints, int64(s.integer(&n, 64, true)))
			} else {
				floats = append(floats, float32(s.float(&n, 32)))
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
		s.fail("it mixes %d strings, %d floats and %d integers", len(texts), len(floats), len(ints))
	}
	return example.Feature{}
}
