package text

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() { define("DecodeCSV", csvShape, decodeCSV) }

func csvShape(s *op.Infer) error {
	for i := 1; i < s.NumInputs(); i++ {
		if shape := s.Input(i); shape.Rank() > 1 || dense.Count(shape.Dims) > 1 {
			return status.Invalidf("default %d must have at most one element, but has shape %s", i-1, shape)
		}
	}
	return op.LikeInput(0)(s)
}

type csvFormat struct {
	delimiter string
	quotes    bool
	missing   string
	columns   []int   // empty for all
	special   byteSet // what a field cannot hold unless it is quoted
}

func decodeCSV(n *op.Node) (op.Kernel, error) {
	f := &csvFormat{
		delimiter: n.Str("field_delim"), quotes: n.Bool("use_quote_delim"),
		missing: n.Str("na_value"), columns: n.Ints("select_cols"),
	}
	if f.special = setOf(f.delimiter + "\r\n"); f.quotes {
		f.special['"'] = 1
	}
	if len(f.delimiter) != 1 {
		return nil, status.Invalidf("field_delim is %q, and must be one byte", f.delimiter)
	}
	for i, column := range f.columns {
		if column < 0 || (i > 0 && column <= f.columns[i-1]) || len(f.columns) != len(n.OutTypes) {
			return nil, status.Invalidf("select_cols %v must be %d increasing columns", f.columns, len(n.OutTypes))
		}
	}
	return f.run, nil
}

func (f *csvFormat) run(c *op.Call) error {
	for i := range c.Out {
		c.Output(i)
	}
	records := strs(c.In[0])
	return spread(c, len(records), 2*costOf(records), func(lo, hi int) error { return f.decode(c, lo, hi) })
}

func (f *csvFormat) decode(c *op.Call, lo, hi int) error {
	var room [64]string
	fields, records := room[:0], strs(c.In[0])
	for r := lo; r < hi; r++ {
		checkLong(c, records[r])
		var err error
		if fields, err = f.appendFields(fields[:0], records[r]); err != nil {
			return status.Invalidf("record %d: %w", r, err)
		}
		if len(fields) != len(c.Out) {
			return status.Invalidf("record %d has %d fields, want %d", r, len(fields), len(c.Out))
		}
		for i, field := range fields {
			switch fallback := &c.In[i+1]; {
			case field != "" && field != f.missing:
				if !parse(&c.Out[i], r, field) {
					return status.Invalidf("record %d, field %d: %w", r, i, notValid(field, c.Out[i].DType()))
				}
			case fallback.Len() == 0:
				return status.Invalidf("record %d lacks field %d, which has no default", r, i)
			default:
				dense.Copy(c.Out[i], r, *fallback, 0, 1)
			}
		}
	}
	return nil
}

// appendFields appends the selected fields of a record. It does not look past the last of them.
func (f *csvFormat) appendFields(fields []string, record string) ([]string, error) {
	all, column, start := len(f.columns) == 0, 0, 0
	plain := f.delimiter != `"` && f.delimiter != "\r" && f.delimiter != "\n"
	for at := 0; plain && at < len(record); at += 64 { // the fields before the first quote or line break
		for marks := f.special.marks(record[at:]); marks != 0; marks &= marks - 1 {
			end := at + bits.TrailingZeros64(marks)
			if plain = record[end] == f.delimiter[0]; !plain {
				break
			}
			if all || f.columns[len(fields)] == column {
				if fields = append(fields, record[start:end]); len(fields) == len(f.columns) {
					return fields, nil
				}
			}
			column, start = column+1, end+1
		}
	}
	rest := record[start:]
	if plain && all && record != "" {
		return append(fields, rest), nil
	}
	for more := true; more && (all || len(fields) < len(f.columns)); column++ {
		var field string
		if rest = strings.TrimLeft(rest, "\r\n"); rest != "" {
			var err error
			if field, rest, err = f.cutField(rest); err != nil {
				return nil, err
			}
		} else if more = false; !strings.HasSuffix(record, f.delimiter) {
			break
		}
		if all || f.columns[len(fields)] == column {
			fields = append(fields, field)
		}
	}
	return fields, nil
}

func (f *csvFormat) cutField(s string) (field, rest string, err error) {
	if !f.quotes || s[0] != '"' {
		end := 0
		for end < len(s) && f.special[s[end]] == 0 {
			end++
		}
		if end < len(s) && s[end] != f.delimiter[0] {
			field, _, _ = strings.Cut(s, f.delimiter)
			return "", "", fmt.Errorf("field %s must be quoted to hold a quote or a line break", excerpt(field))
		}
		return s[:end], s[min(end+1, len(s)):], nil
	}
	for rest = s[1:]; ; rest = rest[1:] {
		var closed bool
		_, rest, closed = strings.Cut(rest, `"`)
		switch {
		case !closed:
			return "", "", fmt.Errorf("the quote that starts %s is never closed", excerpt(s))
		case rest == "" || rest[0] == f.delimiter[0]:
			return strings.ReplaceAll(s[1:len(s)-len(rest)-1], `""`, `"`), strings.TrimPrefix(rest, f.delimiter), nil
		case rest[0] != '"':
			return "", "", fmt.Errorf("a quote inside the field that starts %s must be doubled", excerpt(s))
		}
	}
}
